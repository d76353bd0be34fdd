// Finds a port's address unaided, and judges which other ports it reaches.
#include "uct/verbs/common/port.h"

#include <algorithm>

#include "ucs/sys/checksum.h"
#include "ucs/sys/text.h"
#include "uct/verbs/common/settings.h"

namespace weft::uct::verbs {
namespace {

constexpr uint16_t kFullMember = 0x8000;  // two ports that are both limited members cannot talk
constexpr uint8_t kHopLimit = 64;
constexpr uint8_t kHighestRocePriority = 7;

bool is_link_local(const ucs::IpAddress& ip) {
  return ip.is_link_local_v6() ||
         (ip.family() == AF_INET && ip.bytes()[0] == std::byte{169} && ip.bytes()[1] == std::byte{254});
}

std::optional<ucs::IpAddress> netmask_of(const ucs::IpAddress& ip, std::span<const ucs::NetworkDevice> devices) {
  for (const ucs::NetworkDevice& device : devices) {
    const auto subnet = std::ranges::find(device.subnets, ip, &ucs::NetworkDevice::Subnet::address);
    if (subnet != device.subnets.end()) return subnet->mask;
  }
  return std::nullopt;
}

// The values of active_width and active_speed are bits, which the InfiniBand specification gives these meanings.
template <size_t kSize>
double meaning_of(unsigned bit, const std::array<double, kSize>& meanings) {
  return meanings[bit == 0 ? 0 : std::min<size_t>(std::countr_zero(bit), kSize - 1)];
}

}  // namespace

Port::Port(Device& device, uint8_t number, const ucs::Settings& settings)
    : device_(device),
      number_(number),
      name_(ucs::format("%s:%u", device.name().c_str(), number)),
      service_level_(settings.get(kServiceLevel)),
      traffic_class_(settings.get(kTrafficClass)) {}

Result<std::unique_ptr<Port>> Port::open(Device& device, uint8_t number, const ucs::Settings& settings) {
  std::unique_ptr<Port> port(new Port(device, number, settings));
  const ibv_port_attr& attributes = port->attributes_;
  if (const int error = ibv_query_port(device.context(), number, &port->attributes_)) {
    return refused(error, "query the port", port->name_);
  }
  if (attributes.state != IBV_PORT_ACTIVE) {
    return fail(Status::kNoDevice, "the port is down: %s",
                attributes.state == IBV_PORT_DOWN ? "check its cable, and ip link"
                                                  : "it has a link, but no subnet manager has made it active");
  }
  port->location_.mtu = attributes.active_mtu;
  if (attributes.link_layer != IBV_LINK_LAYER_ETHERNET) {
    WEFT_TRY(port->find_lid(settings.get(kPartition)));
  } else if (port->service_level_ > kHighestRocePriority) {
    return fail(Status::kInvalid, "on RoCE, %s is at most %u", kServiceLevel.name, kHighestRocePriority);
  } else {
    WEFT_TRY(port->choose_gid(settings.get(kGidIndex)));
  }
  return port;
}

Status Port::find_lid(uint16_t wanted_partition) {
  if (ibv_query_gid(device_.context(), number_, 0, &location_.gid) != 0) return refused(errno, "read the GID", name_);
  WEFT_TRY(find_partition(wanted_partition));
  location_.lid = attributes_.lid;
  location_.needs_global_route = (attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0;
  location_.subnet =
      uint16_t(ucs::checksum(ucs::bytes_of(std::array<uint64_t, 2>{location_.gid.global.subnet_prefix, partition_})));
  return Status::kOk;
}

Status Port::find_partition(uint16_t wanted) {
  std::vector<std::string> others;
  for (uint16_t index = 0; index < attributes_.pkey_tbl_len; ++index) {
    __be16 entry = 0;
    if (ibv_query_pkey(device_.context(), number_, index, &entry) != 0) break;
    const uint16_t key = be16toh(entry);
    if ((key & ~kFullMember) == 0) continue;
    if (wanted != 0 ? (key | kFullMember) == (wanted | kFullMember) : (key & kFullMember) != 0) {
      partition_index_ = index;
      partition_ = key | kFullMember;
      return Status::kOk;
    }
    others.push_back(ucs::format("0x%04x", key));
  }
  const std::string lack = wanted != 0 ? ucs::format("is not in partition 0x%04x", wanted) : "is no full member of any";
  return fail(Status::kNoDevice, "the port %s; its partitions, for %s, are: %s", lack.c_str(), kPartition.name,
              others.empty() ? "none" : ucs::join(others, ", ").c_str());
}

// The table starts with link-local and RoCE v1 entries, which cross no router, and may hold those of other namespaces.
Status Port::choose_gid(ucs::NumberRange allowed) {
  const std::vector<ucs::NetworkDevice> devices = WEFT_TRY(ucs::list_network_devices());
  std::optional<std::array<bool, 4>> best;
  std::vector<std::string> passed_over;
  for (uint32_t index = 0; index < std::min<uint32_t>(attributes_.gid_tbl_len, UINT8_MAX + 1); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(device_.context(), number_, index, &entry, 0) != 0) continue;  // an empty one
    Location candidate = location_;
    candidate.fabric = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? Fabric::kRoceV2 : Fabric::kRoceV1;
    candidate.gid = entry.gid;
    const ucs::IpAddress ip = candidate.ip();
    if (index < allowed.first || index > allowed.last) {
      passed_over.push_back(ucs::format("%u (%s, %s)", index, to_string(candidate.fabric), ip.text().c_str()));
      continue;
    }
    const std::optional<ucs::IpAddress> netmask = netmask_of(ip, devices);
    const std::array merits{candidate.fabric == Fabric::kRoceV2, netmask.has_value(), !is_link_local(ip),
                            ip.family() == AF_INET};
    if (best && merits <= *best) continue;
    best = merits;
    location_ = candidate;
    gid_index_ = index;
    netmask_ = netmask;
  }
  if (best) return Status::kOk;
  if (passed_over.empty()) return fail(Status::kNoDevice, "the port has no GID: give its network device an address");
  return fail(Status::kNoDevice, "the port has no GID that %s allows, but has %s", kGidIndex.name,
              ucs::join(passed_over, ", ").c_str());
}

Result<Nearness> Port::nearness_of(const Location& peer) const {
  if (peer.fabric != location_.fabric) {
    return fail(Status::kUnreachable, "the peer is on %s, and this port on %s", to_string(peer.fabric),
                to_string(location_.fabric));
  }
  if (peer.fabric == Fabric::kInfiniBand) {
    if (peer.subnet != location_.subnet)
      return fail(Status::kUnreachable, "the peer is in another subnet or partition");
    return peer.gid.global.interface_id == location_.gid.global.interface_id ? Nearness::kSamePort
                                                                             : Nearness::kSameSubnet;
  }
  const ucs::IpAddress own = location_.ip();
  const ucs::IpAddress other = peer.ip();
  if (own.family() != other.family() || is_link_local(own) != is_link_local(other)) {
    return fail(Status::kUnreachable, "the peer's GID is %s, and this port's is %s (see %s)", other.text().c_str(),
                own.text().c_str(), kGidIndex.name);
  }
  if (own == other) return Nearness::kSamePort;
  if (peer.fabric == Fabric::kRoceV1 || is_link_local(own) || (netmask_ && own.shares_subnet(other, *netmask_))) {
    return Nearness::kSameSubnet;
  }
  Result<ucs::IpAddress> source = other.source_for();
  return source.ok() && *source == own ? Nearness::kRouted : Nearness::kUnrouted;
}

ibv_ah_attr Port::route_to(const Location& peer) const {
  ibv_ah_attr route{};
  route.port_num = number_;
  route.sl = service_level_;
  route.dlid = peer.lid;
  if (peer.fabric == Fabric::kInfiniBand && !peer.needs_global_route && !location_.needs_global_route) return route;
  route.is_global = 1;
  route.grh.dgid = peer.gid;
  if (peer.fabric == Fabric::kInfiniBand) route.grh.dgid.global.subnet_prefix = location_.gid.global.subnet_prefix;
  route.grh.sgid_index = gid_index_;
  route.grh.hop_limit = kHopLimit;
  route.grh.traffic_class = traffic_class_;
  return route;
}

Result<ibv_ah*> Port::handle_for(const Location& peer) {
  const std::lock_guard lock(mutex_);
  Owned<ibv_ah>& handle = handles_[{peer.lid, std::to_array(peer.gid.raw)}];
  if (!handle) {
    const std::string attempt = "find the way to " + peer.text();
    ibv_ah_attr route = route_to(peer);
    handle = WEFT_TRY(adopt(ibv_create_ah(device_.domain(), &route), attempt.c_str(), name_));
    device_.note_use_of(number_);
  }
  return handle.get();
}

std::string Port::trouble() const {
  if (device_.has_failed()) return ". The device " + device_.name() + " has failed: see dmesg";
  return device_.is_port_down(number_) ? ". This side's port " + name_ + " is down" : "";
}

double Port::bandwidth() const {
  constexpr std::array kLanes{1.0, 4.0, 8.0, 12.0, 2.0};
  constexpr std::array kGigabitsPerLane{2.0, 4.0, 8.0, 10.0, 13.6, 25.0, 50.0, 100.0};
  return meaning_of(attributes_.active_width, kLanes) * meaning_of(attributes_.active_speed, kGigabitsPerLane) * 1e9 /
         8;
}

std::string Port::describe() const {
  std::string address = location_.text();
  if (location_.fabric == Fabric::kInfiniBand) {
    address += ucs::format(", partition 0x%04x", partition_);
  } else {
    address =
        ucs::format("GID %u (%s%s)", gid_index_, address.c_str(), is_link_local(location_.ip()) ? ", link-local" : "");
  }
  return ucs::format("%s%s, %s, MTU %zu, %.3g Gb/s", to_string(location_.fabric),
                     device_.is_software() ? " in software" : "", address.c_str(), bytes_in(location_.mtu),
                     bandwidth() * 8e-9);
}

}  // namespace weft::uct::verbs
