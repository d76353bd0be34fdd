// Packs and unpacks the address of a datagram queue.
#include "uct/verbs/common/path.h"

#include "ucs/sys/text.h"

namespace weft::uct::verbs {
namespace {

struct Heading {
  uint32_t fabric : 2;
  uint32_t needs_global_route : 1;
  uint32_t mtu : 3;
  uint32_t services : 2;
  uint32_t queue_pair : 24;
};

constexpr size_t kGuidOffset = 8;

// An IPv4 address lies in a GID as it does in an IPv6 address.
constexpr size_t kIpv4Offset = 12;
constexpr std::array<uint8_t, kIpv4Offset> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

Bytes bytes_in(const ibv_gid& gid) { return ucs::bytes_at(gid.raw, sizeof gid.raw); }

Bytes significant_part(const ibv_gid& gid) {
  return bytes_in(gid).subspan(std::memcmp(gid.raw, kIpv4Prefix.data(), kIpv4Offset) == 0 ? kIpv4Offset : 0);
}

}  // namespace

const char* to_string(Fabric fabric) { return std::array{"InfiniBand", "RoCE v1", "RoCE v2"}[size_t(fabric)]; }

ucs::IpAddress Location::ip() const { return ucs::IpAddress::from_bytes(significant_part(gid)).value(); }

std::string Location::text() const { return fabric == Fabric::kInfiniBand ? ucs::format("LID %u", lid) : ip().text(); }

PathBytes DatagramPath::pack() const {
  std::array<std::byte, sizeof(Heading) + sizeof(ibv_gid)> space;
  ByteWriter writer(space);
  writer.write(Heading{uint32_t(location.fabric), location.needs_global_route ? 1U : 0U, uint32_t(location.mtu),
                       services, queue_pair});
  if (location.fabric == Fabric::kInfiniBand) {
    writer.write(location.lid);
    writer.write(location.subnet);
    writer.append(bytes_in(location.gid).subspan(kGuidOffset));
  } else {
    writer.append(significant_part(location.gid));
  }
  return {writer.written().begin(), writer.written().end()};
}

std::optional<DatagramPath> DatagramPath::unpack(Bytes bytes) {
  ByteReader reader(bytes);
  const auto heading = reader.read<Heading>();
  if (heading.fabric > uint32_t(Fabric::kRoceV2) || heading.mtu < IBV_MTU_256 || heading.mtu > IBV_MTU_4096) {
    return std::nullopt;
  }
  Location location{.fabric = Fabric(heading.fabric),
                    .needs_global_route = heading.needs_global_route != 0,
                    .mtu = ibv_mtu(heading.mtu)};
  size_t offset = 0;
  if (location.fabric == Fabric::kInfiniBand) {
    location.lid = reader.read<uint16_t>();
    location.subnet = reader.read<uint16_t>();
    offset = kGuidOffset;
  } else if (reader.rest().size() == sizeof(ibv_gid) - kIpv4Offset) {
    std::memcpy(location.gid.raw, kIpv4Prefix.data(), kIpv4Offset);
    offset = kIpv4Offset;
  }
  const Bytes rest = reader.take(sizeof(ibv_gid) - offset);
  if (!reader.ok()) return std::nullopt;
  std::memcpy(location.gid.raw + offset, rest.data(), rest.size());
  return DatagramPath{location, heading.queue_pair, uint8_t(heading.services)};
}

}  // namespace weft::uct::verbs
