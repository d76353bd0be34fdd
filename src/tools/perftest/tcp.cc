// Listens, accepts and dials.
#include "tcp.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <memory>

namespace perftest {
namespace {

using namespace std::chrono_literals;

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr Duration kRetryPause = 20ms;
constexpr Duration kAttemptTime = 2s;  // So that an address that swallows packets leaves time for the others.
constexpr int kSilenceSeconds = 20;

union Address {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

Address address_of(const Descriptor& socket, decltype(&getsockname) query) {
  Address address{};
  socklen_t length = sizeof address;
  query(socket.get(), &address.any, &length);
  return address;
}

std::string name_of(const Address& address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  const int error = getnameinfo(&address.any, sizeof address, host.data(), host.size(), port.data(), port.size(),
                                NI_NUMERICHOST | NI_NUMERICSERV);
  return error == 0 ? format("%s port %s", host.data(), port.data()) : "an unknown address";
}

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

// The connection is idle during a test, so only probes can tell that the other host has vanished.
void tune(const Descriptor& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kSilenceSeconds / 4);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, kSilenceSeconds * 1000);
}

// Gives the errno.
int try_connect(const Descriptor& socket, const addrinfo& address, Time deadline) {
  if (!socket) return errno;
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) return errno;
  if (!poll_until(socket.get(), POLLOUT, deadline)) return ETIMEDOUT;
  int error = 0;
  socklen_t length = sizeof error;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  // Dialling a free port of this machine often enough ends with a socket that is connected to itself.
  if (error == 0 && name_of(address_of(socket, getsockname)) == peer_name(socket)) return ECONNREFUSED;
  return error;
}

auto resolve(const std::string& host, std::uint16_t port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw Failure(format("cannot find the host \"%s\": %s", printable(host).c_str(), gai_strerror(error)));
  }
  return std::unique_ptr<addrinfo, void (*)(addrinfo*)>(found, freeaddrinfo);
}

}  // namespace

Descriptor listen_on(std::uint16_t port) {
  Address address{};
  Descriptor listener(socket(AF_INET6, SOCK_STREAM | kSocketFlags, 0));
  if (listener) {
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    address.v6.sin6_family = AF_INET6;
    address.v6.sin6_port = htons(port);
  } else {
    listener = Descriptor(socket(AF_INET, SOCK_STREAM | kSocketFlags, 0));
    address.v4 = {AF_INET, htons(port), {}, {}};
  }
  if (!listener) throw_errno("cannot open a socket");
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(listener.get(), &address.any, sizeof address) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    throw Failure(format("cannot listen on port %u: %s. Choose another with -p.", port, error_text(errno).c_str()));
  }
  return listener;
}

std::uint16_t local_port(const Descriptor& socket) {
  const Address address = address_of(socket, getsockname);
  return ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
}

Descriptor accept_from(const Descriptor& listener) {
  Descriptor socket(accept4(listener.get(), nullptr, nullptr, kSocketFlags));
  if (socket) tune(socket);
  return socket;
}

std::string peer_name(const Descriptor& socket) { return name_of(address_of(socket, getpeername)); }

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<std::string> own_addresses() {
  ifaddrs* found = nullptr;
  if (getifaddrs(&found) != 0) throw_errno("cannot list this host's addresses");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owned(found, freeifaddrs);
  std::vector<std::string> addresses;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = found; each != nullptr; each = each->ifa_next) {
      const bool is_fit = each->ifa_addr != nullptr && each->ifa_addr->sa_family == family &&
                          (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
      std::array<char, NI_MAXHOST> host{};
      if (!is_fit ||
          getnameinfo(each->ifa_addr, sizeof(Address), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) != 0)
        continue;
      // A link-local one names its interface, which means nothing elsewhere.
      if (std::string_view(host.data()).find('%') == std::string_view::npos) addresses.emplace_back(host.data());
    }
  }
  return addresses;
}

Descriptor dial(const std::vector<std::string>& names, std::uint16_t port, Duration patience, const char* advice) {
  std::vector<decltype(resolve("", 0))> lists;
  std::vector<const addrinfo*> addresses;
  for (const std::string& name : names) {
    for (const addrinfo* each = lists.emplace_back(resolve(name, port)).get(); each != nullptr; each = each->ai_next)
      addresses.push_back(each);
  }
  const Time deadline = Clock::now() + patience;
  int error_of_first = 0;  // the address that the message names
  do {
    for (const addrinfo* address : addresses) {
      Descriptor socket(::socket(address->ai_family, SOCK_STREAM | kSocketFlags, 0));
      const int error = try_connect(socket, *address, Clock::now() + std::min(kAttemptTime, patience));
      if (address == addresses.front()) error_of_first = error;
      if (error != 0) continue;
      tune(socket);
      return socket;
    }
    poll_until({}, Clock::now() + kRetryPause);
  } while (Clock::now() < deadline);
  throw Failure(format("found no server at %s port %u in %g seconds: %s. %s", printable(names.front()).c_str(), port,
                       seconds(patience), error_text(error_of_first).c_str(), advice));
}

Duration longest_dial(std::size_t addresses, Duration patience) {
  return patience + static_cast<int>(addresses) * std::min(kAttemptTime, patience) + kRetryPause;
}

}  // namespace perftest
