// Local sockets that keep message boundaries and carry descriptors.
#pragma once

#include <sys/socket.h>

#include <array>
#include <span>
#include <string>

#include "ucs/sys/bytes.h"
#include "ucs/sys/descriptor.h"

namespace weft::ucs {

// A name that starts with '@' is abstract: it belongs to the network namespace, and goes when its socket does.
Result<Descriptor> listen_locally(const std::string& name);

// kUnreachable if nothing listens there. It waits only while the listener's backlog is full.
Result<Descriptor> connect_locally(const std::string& name, Duration patience);

// Whether a path is a socket file that no process has bound. The test does not disturb one that is alive.
bool is_dead_socket(const std::string& path);

// As seen from this process's namespaces: the pid is 0 if the peer's process has none here.
ucred peer_credentials(const Descriptor& socket);

inline constexpr size_t kMaxPassedDescriptors = 4;

// kNoResource if it would have to wait; kPeerClosed if the other end has gone.
Status send_packet(const Descriptor& socket, Bytes data, std::span<const int> descriptors = {});

struct Packet {
  Bytes data;
  std::array<Descriptor, kMaxPassedDescriptors> descriptors;
};

// kNoResource if there is none; kPeerClosed after the last one.
Result<Packet> receive_packet(const Descriptor& socket, MutableBytes space);

}  // namespace weft::ucs
