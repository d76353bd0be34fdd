// The TCP sockets under a control connection. All of them are non-blocking.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "clock.h"
#include "descriptor.h"

namespace perftest {

// Listens on every address, IPv6 and IPv4. Port 0 picks a free one.
[[nodiscard]] Descriptor listen_on(std::uint16_t port);
[[nodiscard]] std::uint16_t local_port(const Descriptor& socket);

// Empty, with errno set, if there is no connection to take.
[[nodiscard]] Descriptor accept_from(const Descriptor& listener);
[[nodiscard]] std::string peer_name(const Descriptor& socket);

[[nodiscard]] std::string host_name();
// Those by which another host might reach this one, IPv4 first.
[[nodiscard]] std::vector<std::string> own_addresses();

// Tries each address of a host, under each of its names, again and again, as the server may still be starting.
// `advice` ends the message of its failure.
[[nodiscard]] Descriptor dial(const std::vector<std::string>& names, std::uint16_t port, Duration patience,
                              const char* advice);
// The time after which that has given up, as it finishes its last round.
[[nodiscard]] Duration longest_dial(std::size_t addresses, Duration patience);

}  // namespace perftest
