// Chooses among a peer's ports by their addresses, never by their names or order, which differ between machines.
#include "uct/verbs/common/verbs_interface.h"

#include <algorithm>

#include "ucs/sys/text.h"

#include "uct/verbs/common/settings.h"

namespace weft::uct::verbs {
namespace {

Interface::Properties on_port(Interface::Properties properties, const Port& port) {
  properties.device = port.name();
  properties.latency *= port.device().is_software() ? 10 : 1;
  properties.bandwidth *= port.bandwidth();
  return properties;
}

}  // namespace

VerbsInterface::VerbsInterface(Worker& worker, const Site& site, Service service, Properties properties, size_t window)
    : PacketInterface(worker, on_port(std::move(properties), site.station->port()),
                      {.delivery = service == kUd ? Stream::Delivery::kLossy : Stream::Delivery::kInOrder,
                       .service = service,
                       .window = uint8_t(std::min<size_t>(window, worker.context().settings().get(kReceiveQueue)))}),
      station_(site.station),
      ports_(site.ports),
      service_(service) {
  station_->add_service(service, *this);
}

void VerbsInterface::add_paths(PathList& paths) const {
  if (station_->is_first_service(service_)) paths.push_back({kCode, {own_path().begin(), own_path().end()}});
}

// The likeliest first, and never none.
auto VerbsInterface::candidates_from(const Port& port, const Address& peer) const -> Result<std::vector<Candidate>> {
  std::vector<Candidate> candidates;
  static_cast<void>(fail(Status::kUnreachable, "the peer does not use %s", properties().transport));
  for (Parts parts = peer.paths; const std::optional<Bytes> part = parts.next(kCode);) {
    const std::optional<DatagramPath> path = DatagramPath::unpack(*part);
    if (!path || !path->offers(service_)) continue;
    Result<Nearness> nearness = port.nearness_of(path->location);
    if (nearness.ok()) candidates.push_back({*nearness, *path});
  }
  if (candidates.empty()) return Status::kUnreachable;  // with the last reason
  std::ranges::stable_sort(candidates, {}, &Candidate::nearness);
  return candidates;
}

Result<Link*> VerbsInterface::connect(const Address& peer, bool insists) {
  if (const std::string trouble = port().trouble(); !trouble.empty()) {
    return fail(Status::kUnreachable, "it is out of order%s", trouble.c_str());
  }
  const std::vector<Candidate> candidates = WEFT_TRY(candidates_from(port(), peer));
  const Nearness best = std::max(candidates.front().nearness, Nearness::kSameSubnet);
  if (!insists && best != Nearness::kSameSubnet) {
    for (const Port* other : ports_) {
      Result<std::vector<Candidate>> rivals = candidates_from(*other, peer);
      if (rivals.ok() && rivals->front().nearness < best && other->trouble().empty()) {
        return fail(Status::kUnreachable, "the way to the peer is by %s", other->name().c_str());
      }
    }
    // Rules that route by source address may know a way that the main table does not. Only the user can tell.
    if (best == Nearness::kUnrouted && !worker().context().selection().insists_on(properties().transport)) {
      return fail(Status::kUnreachable,
                  "no route to %s starts at this port; name %s in WEFT_TLS to try it all the same",
                  candidates.front().path.location.text().c_str(), properties().transport);
    }
  }

  std::vector<PathBytes> paths;
  size_t longest_packet = max_packet();
  for (const Candidate& candidate : candidates) {
    if (candidate.nearness > best) break;
    paths.push_back(candidate.path.pack());
    longest_packet = std::min(longest_packet, max_packet_to(candidate.path.location));
  }
  return connect_by(peer, std::move(paths), longest_packet);
}

Status VerbsInterface::send_letter(Bytes path, Bytes packet) {
  return ucs::without_exceptions([&] {
    station_->send(WEFT_TRY(station_->request_to(path)), packet);
    return Status::kOk;
  });
}

std::string VerbsInterface::describe_path(Bytes path) const {
  const std::optional<DatagramPath> peer = DatagramPath::unpack(path);
  return peer ? ucs::format("queue pair %u at %s", peer->queue_pair, peer->location.text().c_str()) : "nowhere";
}

void VerbsInterface::tick() {
  if (port().device().has_failed()) end_links(fail(Status::kSystem, "it cannot go on%s", own_trouble().c_str()));
  PacketInterface::tick();
}

}  // namespace weft::uct::verbs
