// This machine's side of the network: the devices in use, and the routes from them to a peer.
#pragma once

#include <optional>
#include <vector>

#include "ucs/sys/inet.h"
#include "uct/base/context.h"
#include "uct/tcp/wire.h"

namespace weft::uct::tcp {

struct Route {
  ucs::IpAddress address;
  uint16_t port;
  size_t device;  // an index into Network::devices
};

class Network {
 public:
  // Reports each device to the context.
  static Result<Network> discover(Context& context);

  // Best first.
  [[nodiscard]] const std::vector<ucs::NetworkDevice>& devices() const { return devices_; }
  [[nodiscard]] std::optional<size_t> device_with(const ucs::IpAddress& address) const;

  // A socket that listens on every device in use.
  struct Listener {
    ucs::Descriptor socket;
    uint16_t port;
  };
  [[nodiscard]] Result<Listener> listen() const;

  void add_paths(uint16_t port, PathList& paths) const;

  // Best first, and never empty: otherwise the message says what is wrong with each of the peer's addresses.
  [[nodiscard]] Result<std::vector<Route>> routes_to(const Address& peer, std::optional<size_t> only_device) const;

  [[nodiscard]] Result<ucs::Descriptor> make_socket(int family) const;
  void adapt(const ucs::Descriptor& socket, size_t device) const;  // once its device is known

  // Fails once the other host has left several packets unanswered, and been silent for WEFT_KEEPALIVE_TIMEOUT. A
  // process that is stopped, or does not read, passes: its kernel still answers.
  Status check_answering(const ucs::Descriptor& socket) const;

 private:
  [[nodiscard]] bool has_loopback(int family) const;
  [[nodiscard]] Result<Route> route_to(const ucs::IpAddress& address, uint16_t port, bool is_neighbour) const;
  [[nodiscard]] Result<Listener> listen_on(const ucs::IpAddress& address) const;

  std::vector<ucs::NetworkDevice> devices_;
  std::vector<ucs::IpAddress> own_addresses_;  // those of devices that are not in use too
  uint64_t namespace_id_ = 0;
  ucs::NumberRange ports_{};
  int socket_buffer_ = 0;
  Duration keepalive_{};
};

// An estimate, for ranking.
double bandwidth_of(const ucs::NetworkDevice& device);

}  // namespace weft::uct::tcp
