// A port of a device: its own address, and the ways from it to others. Any thread may use it.
#pragma once

#include <map>
#include <mutex>

#include "ucs/config/settings.h"
#include "uct/verbs/common/device.h"
#include "uct/verbs/common/path.h"

namespace weft::uct::verbs {

// How likely it is that a port reaches another, best first.
enum class Nearness { kSamePort, kSameSubnet, kRouted, kUnrouted };

class Port {
 public:
  // Fails, with the reason in a few words, unless it is up and has an address.
  static Result<std::unique_ptr<Port>> open(Device& device, uint8_t number, const ucs::Settings& settings);

  // Fails, with the reason in a few words, if it cannot reach that port at all.
  Result<Nearness> nearness_of(const Location& peer) const;

  [[nodiscard]] ibv_ah_attr route_to(const Location& peer) const;

  // One for each remote port, kept as long as this one. On RoCE, making it waits for the kernel to find the neighbour.
  Result<ibv_ah*> handle_for(const Location& peer);

  // A sentence to add to another, with the full stop before it, if the port or its device is out of order.
  [[nodiscard]] std::string trouble() const;

  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] uint8_t number() const { return number_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Location& location() const { return location_; }
  [[nodiscard]] uint16_t partition_index() const { return partition_index_; }
  [[nodiscard]] size_t longest_message() const { return attributes_.max_msg_sz; }
  [[nodiscard]] double bandwidth() const;
  [[nodiscard]] std::string describe() const;

 private:
  Port(Device& device, uint8_t number, const ucs::Settings& settings);

  Status find_lid(uint16_t wanted_partition);
  Status find_partition(uint16_t wanted);
  Status choose_gid(ucs::NumberRange allowed);

  Device& device_;
  uint8_t number_;
  std::string name_;
  uint8_t service_level_;
  uint8_t traffic_class_;
  ibv_port_attr attributes_{};
  Location location_;
  uint8_t gid_index_ = 0;
  uint16_t partition_index_ = 0;
  uint16_t partition_ = 0;
  std::optional<ucs::IpAddress> netmask_;

  std::mutex mutex_;
  std::map<std::pair<uint16_t, std::array<uint8_t, sizeof(ibv_gid)>>, Owned<ibv_ah>> handles_;
};

}  // namespace weft::uct::verbs
