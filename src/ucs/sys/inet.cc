// IP addresses, and the network devices that have them.
#include "ucs/sys/inet.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "ucs/sys/checksum.h"
#include "ucs/sys/kernel_file.h"

namespace weft::ucs {
namespace {

// IFF_LOWER_UP, which <net/if.h> lacks. It is set with the carrier, up to a second before IFF_RUNNING is.
constexpr unsigned kLowerUp = 1 << 16;

// By ioctl, as /sys may show another namespace's devices.
double link_speed(const std::string& name) {
  const Descriptor any_socket(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ethtool_cmd settings{};
  settings.cmd = ETHTOOL_GSET;
  ifreq request{};
  name.copy(request.ifr_name, sizeof request.ifr_name - 1);
  request.ifr_data = reinterpret_cast<char*>(&settings);
  if (ioctl(any_socket.get(), SIOCETHTOOL, &request) != 0) return 0;
  const uint32_t megabits = uint32_t{settings.speed_hi} << 16 | settings.speed;
  return megabits == uint32_t(SPEED_UNKNOWN) ? 0 : megabits * 1e6 / 8;
}

}  // namespace

std::optional<IpAddress> IpAddress::from_bytes(Bytes bytes) {
  if (bytes.size() != 4 && bytes.size() != 16) return std::nullopt;
  IpAddress address;
  address.size_ = bytes.size();
  std::ranges::copy(bytes, address.bytes_.begin());
  return address;
}

std::optional<IpAddress> IpAddress::from_sockaddr(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET)
    return from_bytes(bytes_at(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4));
  if (address->sa_family != AF_INET6) return std::nullopt;
  const in6_addr* ip = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  return from_bytes(bytes_at(ip, 16).subspan(IN6_IS_ADDR_V4MAPPED(ip) ? 12 : 0));
}

std::optional<IpAddress> IpAddress::local_end_of(const Descriptor& socket) {
  SocketAddress local{.storage = {}, .length = sizeof local.storage};
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&local.storage), &local.length);
  return from_sockaddr(local.get());
}

IpAddress IpAddress::any(int family) {
  IpAddress address;
  address.size_ = family == AF_INET ? 4 : 16;
  return address;
}

IpAddress IpAddress::loopback(int family) {
  IpAddress address = any(family);
  if (family == AF_INET) address.bytes_[0] = std::byte{127};
  address.bytes_[address.size_ - 1] = std::byte{1};
  return address;
}

SocketAddress IpAddress::with_port(uint16_t port) const {
  SocketAddress address{};
  if (family() == AF_INET) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {}, .sin_zero = {}};
    std::memcpy(&v4.sin_addr, bytes_.data(), size_);
    std::memcpy(&address.storage, &v4, address.length = sizeof v4);
  } else {
    sockaddr_in6 v6{
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_flowinfo = 0, .sin6_addr = {}, .sin6_scope_id = 0};
    std::memcpy(&v6.sin6_addr, bytes_.data(), size_);
    std::memcpy(&address.storage, &v6, address.length = sizeof v6);
  }
  return address;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> space{};
  return inet_ntop(family(), bytes_.data(), space.data(), space.size());
}

std::string IpAddress::text(uint16_t port) const {
  return (family() == AF_INET ? text() : "[" + text() + "]") + ":" + std::to_string(port);
}

bool IpAddress::is_link_local_v6() const {
  return family() == AF_INET6 && bytes_[0] == std::byte{0xfe} && (bytes_[1] & std::byte{0xc0}) == std::byte{0x80};
}

bool IpAddress::shares_subnet(const IpAddress& other, const IpAddress& mask) const {
  std::byte differences{};
  for (size_t i = 0; i < size_; ++i) differences |= (bytes_[i] ^ other.bytes_[i]) & mask.bytes_[i];
  return size_ == other.size_ && differences == std::byte{};
}

Result<IpAddress> IpAddress::source_for() const {
  const Descriptor probe(socket(family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!probe && errno != EAFNOSUPPORT) return fail_errno("cannot create a socket");
  const SocketAddress target = with_port(1);
  const bool routed = probe && connect(probe.get(), target.get(), target.length) == 0;
  if (const std::optional<IpAddress> source = routed ? local_end_of(probe) : std::nullopt) return *source;
  return fail(Status::kUnreachable, "there is no route to it");
}

Result<std::vector<NetworkDevice>> list_network_devices() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return fail_errno("cannot list the network devices");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);

  std::vector<NetworkDevice> devices;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {  // IPv4 comes before IPv6
    const std::string_view label = entry->ifa_name;
    const std::string name(label.substr(0, label.find(':')));  // eth0:1 is a further address of eth0
    auto device = std::ranges::find(devices, name, &NetworkDevice::name);
    if (device == devices.end()) {
      const bool is_up = (entry->ifa_flags & IFF_UP) != 0 && (entry->ifa_flags & (IFF_RUNNING | kLowerUp)) != 0;
      const bool is_loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
      device = devices.insert(device, {name, is_loopback, is_up, is_up && !is_loopback ? link_speed(name) : 0, {}});
    }
    const std::optional<IpAddress> address = IpAddress::from_sockaddr(entry->ifa_addr);
    const std::optional<IpAddress> mask = IpAddress::from_sockaddr(entry->ifa_netmask);
    if (address && !address->is_link_local_v6()) device->subnets.push_back({*address, mask.value_or(*address)});
  }
  return devices;
}

std::optional<uint64_t> network_namespace_id() {
  std::array<char, 36> text{};
  const Bytes boot = std::as_bytes(std::span(read_kernel_file("/proc/sys/kernel/random/boot_id", text)));
  struct stat space {};
  if (boot.empty() || stat("/proc/thread-self/ns/net", &space) != 0) return std::nullopt;
  return (uint64_t{checksum(boot)} << 32 | checksum(boot.subspan(1))) ^ space.st_ino;
}

}  // namespace weft::ucs
