// The TCP sockets under a control connection. All of them are non-blocking.
#pragma once

#include <cstdint>
#include <string>

#include "clock.h"
#include "descriptor.h"

namespace perftest {

// Listens on every address, IPv6 and IPv4. Port 0 picks a free one.
[[nodiscard]] Descriptor listen_on(std::uint16_t port);
[[nodiscard]] std::uint16_t local_port(const Descriptor& socket);

// Empty, with errno set, if there is no connection to take.
[[nodiscard]] Descriptor accept_from(const Descriptor& listener);
[[nodiscard]] std::string peer_name(const Descriptor& socket);

// Tries each of the host's addresses again and again, as the server may still be starting.
[[nodiscard]] Descriptor dial(const std::string& host, std::uint16_t port, Duration patience);

}  // namespace perftest
