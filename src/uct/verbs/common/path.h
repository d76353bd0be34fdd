// Where a worker's datagrams go: its part of a packed address.
//
//   form (1 byte)  queue pair (3)  then, on InfiniBand:  LID (2)  subnet (2)  GUID (8)
//                                        on RoCE:        an IPv4 address (4), or a GID (16)
#pragma once

#include <optional>

#include "ucs/sys/inet.h"
#include "uct/base/packet/packet_link.h"
#include "uct/verbs/common/handles.h"

namespace weft::uct::verbs {

enum class Fabric : uint8_t { kInfiniBand, kRoceV1, kRoceV2 };

// The transports that share a worker's datagram queue on a port.
enum Service : uint8_t { kRc, kUd, kServices };

// The address of a port.
struct Location {
  [[nodiscard]] ucs::IpAddress ip() const;  // on RoCE
  [[nodiscard]] std::string text() const;

  Fabric fabric = Fabric::kInfiniBand;
  bool needs_global_route = false;  // on InfiniBand, as virtual functions do
  uint16_t lid = 0;
  uint16_t subnet = 0;  // a checksum of the prefix and the partition
  ibv_gid gid{};        // from a peer on InfiniBand, only its second half
  ibv_mtu mtu = IBV_MTU_1024;
};

struct DatagramPath {
  static std::optional<DatagramPath> unpack(Bytes bytes);
  [[nodiscard]] PathBytes pack() const;
  [[nodiscard]] bool offers(Service service) const { return (services >> service & 1) != 0; }

  Location location;
  uint32_t queue_pair = 0;
  uint8_t services = 0;  // a bit for each
};

constexpr size_t bytes_in(ibv_mtu mtu) { return size_t{128} << mtu; }

const char* to_string(Fabric fabric);

}  // namespace weft::uct::verbs
