// What WEFT_TLS and WEFT_NET_DEVICES allow, and what to say when the machine lacks what they ask for.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ucs/config/settings.h"
#include "ucs/sys/log.h"
#include "uct/base/transport.h"

namespace weft::uct {

struct DeviceInfo {
  const char* transport;
  std::string device;
  std::string unusable = {};  // the reason; empty if it is used
  const char* carrier = nullptr;
  bool network = false;  // subject to WEFT_NET_DEVICES
  std::string detail = {};
  bool reaches_peers = true;
};

// Whether a name as a user gives it, in lower case, stands for a device. Without a port, it stands for all its ports.
bool is_device(std::string_view name, std::string_view device);

class Selection {
 public:
  Selection() = default;
  static Result<Selection> read(const ucs::Settings& settings, const Catalog& catalog);

  // Each is empty if the settings allow it, and otherwise names the setting that does not.
  [[nodiscard]] std::string transport_objection(std::string_view transport) const;
  [[nodiscard]] std::string device_objection(std::string_view device) const;

  // Whether WEFT_TLS asks for it by name. Trouble with it is then an error, and not a reason to go another way.
  [[nodiscard]] bool insists_on(std::string_view transport) const;

  // Whether WEFT_TLS leaves it out by name.
  [[nodiscard]] bool denies(std::string_view transport) const;

  // One warning for all that was asked for by name and is missing; an error if nothing that was asked for is left.
  Status review(std::span<const DeviceInfo> found, const ucs::Log& log) const;

 private:
  struct Choice {
    ucs::NameList list;
    std::string assignment;  // as the user wrote it
  };

  [[nodiscard]] std::vector<std::string> missing_devices(std::span<const DeviceInfo> found) const;

  Choice transports_;  // with aliases resolved
  Choice devices_;
};

}  // namespace weft::uct
