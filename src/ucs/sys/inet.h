// IP addresses, and the network devices that have them.
#pragma once

#include <netinet/in.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ucs/sys/bytes.h"
#include "ucs/sys/descriptor.h"

namespace weft::ucs {

struct SocketAddress {
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage;
  socklen_t length;
};

class IpAddress {
 public:
  // Nothing unless it is IPv4 or IPv6. An IPv4 address that is mapped into IPv6 comes out as IPv4.
  static std::optional<IpAddress> from_bytes(Bytes bytes);
  static std::optional<IpAddress> from_sockaddr(const sockaddr* address);
  static std::optional<IpAddress> local_end_of(const Descriptor& socket);
  static IpAddress any(int family);
  static IpAddress loopback(int family);

  [[nodiscard]] int family() const { return size_ == 4 ? AF_INET : AF_INET6; }
  [[nodiscard]] Bytes bytes() const { return Bytes(bytes_).first(size_); }
  [[nodiscard]] SocketAddress with_port(uint16_t port) const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string text(uint16_t port) const;

  [[nodiscard]] bool is_link_local_v6() const;
  [[nodiscard]] bool shares_subnet(const IpAddress& other, const IpAddress& mask) const;

  // The address that this machine would send from; it sends nothing to find out. kUnreachable if there is no route.
  [[nodiscard]] Result<IpAddress> source_for() const;

  bool operator==(const IpAddress&) const = default;

 private:
  std::array<std::byte, 16> bytes_{};
  uint8_t size_ = 4;
};

struct NetworkDevice {
  struct Subnet {
    IpAddress address;
    IpAddress mask;
  };

  std::string name;
  bool is_loopback = false;
  bool is_up = false;
  double bytes_per_second = 0;  // zero if the driver does not say
  std::vector<Subnet> subnets;  // IPv4 first; none is link-local IPv6, which means nothing on another host
};

Result<std::vector<NetworkDevice>> list_network_devices();

// The same in all processes that share a network namespace, and so a loopback device. Nothing if /proc does not say.
std::optional<uint64_t> network_namespace_id();

}  // namespace weft::ucs
