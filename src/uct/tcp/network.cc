// Chooses devices and routes, and sets up sockets.
#include "uct/tcp/network.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>

#include "ucs/sys/text.h"
#include "uct/base/settings.h"
#include "uct/tcp/tcp.h"

namespace weft::uct::tcp {
namespace {

using ucs::IpAddress;

constexpr int kMaxRetransmitInterval = 44;  // TCP_RTO_MAX_MS, from Linux 6.15

// Bridges for a host's own containers and guests claim a high speed, and lead to no other host.
bool is_local_bridge(std::string_view name) {
  constexpr std::array<std::string_view, 6> kPrefixes{"docker", "br-", "virbr", "cni", "podman", "lxcbr"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

void set_option(const ucs::Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

double bandwidth_of(const ucs::NetworkDevice& device) {
  if (device.is_loopback) return 6e9;
  if (is_local_bridge(device.name)) return 1e6;
  return device.bytes_per_second == 0 ? 125e6 : std::min(device.bytes_per_second, 5e9);  // what one stream reaches
}

Result<Network> Network::discover(Context& context) {
  Network network;
  std::vector<ucs::NetworkDevice> found = WEFT_TRY(ucs::list_network_devices());
  std::ranges::stable_sort(found, std::greater(), bandwidth_of);
  for (ucs::NetworkDevice& device : found) {
    for (const auto& subnet : device.subnets) network.own_addresses_.push_back(subnet.address);
    const char* flaw = !device.is_up ? "it is down" : device.subnets.empty() ? "it has no routable IP address" : "";
    if (context.add_device({.transport = "tcp", .device = device.name, .unusable = flaw, .network = true})) {
      network.devices_.push_back(std::move(device));
    }
  }
  network.namespace_id_ = ucs::network_namespace_id().value_or(0) % (uint64_t{1} << 46);
  network.ports_ = context.settings().get(kPortRange);
  network.socket_buffer_ = int(context.settings().get(kSocketBuffer));
  network.keepalive_ = context.settings().get(kKeepaliveTimeout);
  return network;
}

std::optional<size_t> Network::device_with(const IpAddress& address) const {
  for (size_t i = 0; i < devices_.size(); ++i) {
    if (std::ranges::count(devices_[i].subnets, address, &ucs::NetworkDevice::Subnet::address) != 0) return i;
  }
  return std::nullopt;
}

bool Network::has_loopback(int family) const { return device_with(IpAddress::loopback(family)).has_value(); }

// Accepted sockets inherit all this from the one that listens.
Result<ucs::Descriptor> Network::make_socket(int family) const {
  auto socket =
      WEFT_TRY(ucs::Descriptor::adopt(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "a TCP socket"));
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (socket_buffer_ != 0) {
    set_option(socket, SOL_SOCKET, SO_SNDBUF, socket_buffer_);
    set_option(socket, SOL_SOCKET, SO_RCVBUF, socket_buffer_);
  }
  if (keepalive_ == Duration::max()) return socket;
  // The kernel sends the probes, and check_answering judges. TCP_USER_TIMEOUT would also kill a peer that only pauses.
  const int interval = int(std::clamp(ucs::to_seconds(keepalive_) / 6, 1.0, 120.0));
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 127);
  set_option(socket, IPPROTO_TCP, kMaxRetransmitInterval, std::max(interval, 2) * 1000);
  return socket;
}

// Loopback has no congestion, so the cheapest algorithm serves, which every user may choose.
void Network::adapt(const ucs::Descriptor& socket, size_t device) const {
  constexpr std::string_view kPlainest = "reno";
  if (devices_[device].is_loopback)
    setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, kPlainest.data(), kPlainest.size());
}

Status Network::check_answering(const ucs::Descriptor& socket) const {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return Status::kOk;
  const std::chrono::milliseconds silence(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
  if (silence < keepalive_ || std::max(info.tcpi_probes, info.tcpi_retransmits) < 3) return Status::kOk;
  return fail(Status::kPeerLost,
              "the peer's host has not answered for %.1f s (%s): it is down, or the network between is cut",
              ucs::to_seconds(silence), kKeepaliveTimeout.name);
}

Result<Network::Listener> Network::listen() const {
  const bool only_loopback = std::ranges::all_of(devices_, &ucs::NetworkDevice::is_loopback);
  if (only_loopback) return listen_on(IpAddress::loopback(has_loopback(AF_INET) ? AF_INET : AF_INET6));
  const bool has_v6 = std::ranges::count(own_addresses_, AF_INET6, &IpAddress::family) != 0;
  return listen_on(IpAddress::any(has_v6 ? AF_INET6 : AF_INET));
}

Result<Network::Listener> Network::listen_on(const IpAddress& address) const {
  // Many workers start at once, so each begins at another place in the range.
  const uint64_t count = ports_.last - ports_.first + 1;
  for (uint64_t i = 0, start = gettid() * 7; i < count; ++i) {
    ucs::Descriptor socket = WEFT_TRY(make_socket(address.family()));
    if (address.family() == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (ports_.last != 0) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);  // the last job's connections may linger
    const uint16_t port = ports_.first + (start + i) % count;
    ucs::SocketAddress local = address.with_port(port);
    if (bind(socket.get(), local.get(), local.length) == 0 && ::listen(socket.get(), SOMAXCONN) == 0) {
      getsockname(socket.get(), reinterpret_cast<sockaddr*>(&local.storage), &local.length);
      return Listener{std::move(socket), ntohs(reinterpret_cast<const sockaddr_in*>(local.get())->sin_port)};
    }
    if (errno != EADDRINUSE) return ucs::fail_errno("cannot listen on %s", address.text(port).c_str());
  }
  return fail(Status::kSystem,
              "cannot listen for tcp: every port from %" PRIu64 " to %" PRIu64
              " is taken. Each worker needs one: "
              "widen %s",
              ports_.first, ports_.last, kPortRange.name);
}

void Network::add_paths(uint16_t port, PathList& paths) const {
  const auto add = [&](Bytes bytes) { paths.push_back({kCode, {bytes.begin(), bytes.end()}}); };
  const Home home{port, has_loopback(AF_INET), has_loopback(AF_INET6) && !has_loopback(AF_INET), namespace_id_};
  add(ucs::bytes_at(&home, sizeof home));
  for (const ucs::NetworkDevice& device : devices_) {
    for (const auto& subnet : device.subnets) {
      if (!device.is_loopback) add(subnet.address.bytes());
    }
  }
}

Result<Route> Network::route_to(const IpAddress& address, uint16_t port, bool is_neighbour) const {
  if (!is_neighbour && std::ranges::count(own_addresses_, address) != 0) {
    return fail(Status::kUnreachable, "this machine has the same address");
  }
  const IpAddress source = WEFT_TRY(address.source_for());
  if (const std::optional<size_t> device = device_with(source)) return Route{address, port, *device};
  return fail(Status::kUnreachable, "the route to it starts at %s, on a device that is not in use",
              source.text().c_str());
}

Result<std::vector<Route>> Network::routes_to(const Address& peer, std::optional<size_t> only_device) const {
  Parts parts = peer.paths;
  const Bytes first = parts.next(kCode).value_or(Bytes{});
  if (first.size() != sizeof(Home)) return fail(Status::kUnreachable, "the peer does not use tcp");
  Home home{};
  std::memcpy(&home, first.data(), sizeof home);

  // Where either side cannot tell, its token decides.
  const bool is_neighbour = home.network == namespace_id_ || home.network == 0 || namespace_id_ == 0;
  std::vector<IpAddress> addresses;
  if (is_neighbour && home.loopback_v4 != 0) addresses.push_back(IpAddress::loopback(AF_INET));
  if (is_neighbour && home.loopback_v6 != 0) addresses.push_back(IpAddress::loopback(AF_INET6));
  while (const std::optional<Bytes> part = parts.next(kCode)) {
    if (const std::optional<IpAddress> address = IpAddress::from_bytes(*part)) addresses.push_back(*address);
  }

  std::vector<Route> routes;
  std::vector<std::string> flaws;
  for (const IpAddress& address : addresses) {
    Result<Route> route = route_to(address, home.port, is_neighbour);
    if (route.status() == Status::kSystem) return route.status();
    if (route.ok() && only_device.value_or(route->device) == route->device) {
      routes.push_back(*route);
    } else {
      flaws.push_back(address.text() + ": " +
                      (route.ok() ? "it is reached by " + devices_[route->device].name : last_error()));
    }
  }
  if (addresses.empty()) return fail(Status::kUnreachable, "the peer has only loopback, in another network namespace");
  if (routes.empty())
    return fail(Status::kUnreachable, "none of the peer's addresses will do (%s)", ucs::join(flaws, ", ").c_str());

  // An address on one of a device's own subnets is surer than one behind a router, unless that device is a dead end.
  std::ranges::stable_sort(routes, {}, [&](const Route& route) {
    const ucs::NetworkDevice& device = devices_[route.device];
    const auto holds_it = [&](const auto& subnet) { return subnet.address.shares_subnet(route.address, subnet.mask); };
    return std::tuple(is_local_bridge(device.name), std::ranges::none_of(device.subnets, holds_it), route.device);
  });
  return routes;
}

}  // namespace weft::uct::tcp
