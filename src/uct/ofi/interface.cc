// Keeps a port's receives posted and its provider progressed, and judges which peers it reaches.
#include "uct/ofi/interface.h"

#include <thread>

#include "ucs/sys/text.h"
#include "uct/ofi/link.h"
#include "uct/ofi/ofi.h"

namespace weft::uct::ofi {
namespace {

using namespace std::chrono_literals;
using Kind = Request::Kind;

// Above this, ofi_rxm takes a round trip.
constexpr size_t kLongestPacket = 16 << 10;

// To some providers every attempt on a dead peer is a new connection.
constexpr unsigned kRefusalsBeforePausing = 1000;
constexpr Duration kPauseAfterRefusals = 1ms;

// Removing a peer from the address vector can end what the provider has yet to deliver, so that waits a second or more.
constexpr unsigned kTicksBeforeRemoval = 3;

constexpr Duration kTimeToCancel = 1s;

size_t packet_size_of(const Offer& offer) { return std::min(kLongestPacket, offer.info->ep_attr->max_msg_size); }

Interface::Properties properties_of(const Offer& offer, bool has_atomics) {
  const fid_nic* card = offer.info->nic;
  const size_t bits_per_second = card != nullptr && card->link_attr != nullptr ? card->link_attr->speed : 0;
  const bool is_fabric = offer.rank == 0;
  const uint32_t native = offer.has(FI_RMA) ? kPutOperations | kGetOperations : 0;
  return {.transport = "ofi",
          .device = offer.name,
          .max_frame = packet_size_of(offer) - kPacketOverhead,
          .max_piece = 0,
          .native_allocated = native,
          .native_registered = native,
          .latency = is_fabric ? 0.9e-6 : 20e-6,  // below rc's: where a fabric has verbs too, they are its slow path
          .bandwidth = bits_per_second != 0 ? double(bits_per_second) / 8 : (is_fabric ? 12.5e9 : 1e9),
          .is_last_resort = !is_fabric,
          .has_atomics = has_atomics,
          .gets_outlive_close = true};
}

bool borrows(const Request& request) { return request.packet == nullptr; }

}  // namespace

OfiInterface::OfiInterface(Worker& worker, const Offer& offer, RdmaDomain& domain, bool has_atomics)
    : PacketInterface(worker, properties_of(offer, has_atomics), {Stream::Delivery::kInAnyOrder, 0, kWidestWindow}),
      port_(offer),
      commons_{domain, port_, offer.info->ep_attr->max_msg_size, {"ofi transfers", worker.log()}},
      send_depth_(worker.context().settings().get(kSendQueue)),
      receive_depth_(std::min<size_t>(worker.context().settings().get(kReceiveQueue), offer.info->rx_attr->size)),
      home_(worker.context(), port_, false),
      send_pool_({"ofi send", packet_size_of(offer), kNarrowestWindow}, home_),
      receive_pool_({"ofi receive", packet_size_of(offer), kFirstReceives}, home_),
      scrap_pool_({"ofi signals", kLongestSignal, 4}, home_),
      requests_("ofi requests", worker.log()),
      deputy_(worker.event_loop(), Deputy::Serve::bind<&OfiInterface::try_to_arm>(this)) {}

OfiInterface::~OfiInterface() {
  port_.shut();
  destroy_links();
  orphans_.take_all(receives_);
  while (!orphans_.empty()) destroy(orphans_.front());
  domain().remove_device(port_);
}

Status OfiInterface::open() {
  const Offer& offer = port_.offer();
  if (max_packet() < kPacketOverhead + kSmallestMaxFrame) {
    return fail(Status::kUnsupported, "its messages of %zu bytes are too short", max_packet());
  }
  WEFT_TRY(port_.open());
  const auto append = [&](Bytes bytes) { path_.insert(path_.end(), bytes.begin(), bytes.end()); };
  append(ucs::bytes_of(code_of_provider(offer.provider())));
  if (offer.rank != 0) append(ucs::bytes_of(uint32_t(ucs::network_namespace_id().value_or(0))));
  heading_size_ = path_.size();
  append(port_.own_name());

  WEFT_TRY(scrap_pool_.open());
  WEFT_TRY(receive_pool_.open());
  replenish();
  if (posted_receives_ == 0) return fail(Status::kSystem, "%s takes no receive buffer", name().c_str());
  if (offer.has(FI_RMA)) WEFT_TRY(domain().add_device(port_));
  return deputy_.start(port_.descriptor());
}

Status OfiInterface::prepare_for_link() {
  wanted_receives_ = receive_depth_;
  domain().note_use();
  return send_pool_.open();
}

Result<std::unique_ptr<PacketLink>> OfiInterface::make_link(LinkId id) {
  return std::make_unique<OfiLink>(*this, commons_, id);
}

std::string OfiInterface::own_trouble() const {
  return port_.is_shut() ? ". " + name() + " was closed, as its provider would not give back a lost peer's buffers"
                         : "";
}

// ---- Peers

Status OfiInterface::check_reaches(Bytes path, bool insists) const {
  const Offer& offer = port_.offer();
  const auto provider = ByteReader(path).read<uint16_t>();
  if (provider != code_of_provider(offer.provider()) || path.size() <= heading_size_) {
    return fail(Status::kUnreachable, "the peer's provider is %s, and this side's is %s",
                provider_with_code(provider).c_str(), std::string(offer.provider()).c_str());
  }
  const bool is_neighbour = std::ranges::equal(path.first(heading_size_), Bytes(path_).first(heading_size_));
  if (offer.is_local() && !is_neighbour) return fail(Status::kUnreachable, "it reaches only this network namespace");
  if (!offer.ip) return Status::kOk;

  const std::optional<ucs::IpAddress> ip = port_.ip_in(name_in(path));
  if (!ip || ip->family() != offer.ip->family()) return fail(Status::kUnreachable, "the peer has another IP version");
  if (*ip == *offer.ip && !is_neighbour) return fail(Status::kUnreachable, "this machine has the peer's address too");
  const ucs::IpAddress source = WEFT_TRY(ip->source_for());
  if (source == *offer.ip || insists) return Status::kOk;
  return fail(Status::kUnreachable, "the route to %s starts at %s", ip->text().c_str(), source.text().c_str());
}

Result<Link*> OfiInterface::connect(const Address& peer, bool insists) {
  if (port_.is_shut()) return fail(Status::kUnreachable, "it is out of order%s", own_trouble().c_str());
  std::vector<PathBytes> paths;
  Status verdict = fail(Status::kUnreachable, "the peer does not use ofi");
  for (Parts parts = peer.paths; const std::optional<Bytes> path = parts.next(kCode);) {
    const Status status = check_reaches(*path, insists);
    if (status == Status::kSystem) verdict = status;
    if (!failed(status)) paths.emplace_back(path->begin(), path->end());
  }
  if (paths.empty()) return verdict;  // with the last reason
  return connect_by(peer, std::move(paths), max_packet());
}

Result<Peer*> OfiInterface::find_peer(Bytes path) {
  const auto entry = peers_.try_emplace({path.begin(), path.end()}, Peer{FI_ADDR_NOTAVAIL}).first;
  if (entry->second.address == FI_ADDR_NOTAVAIL) entry->second.address = WEFT_TRY(port_.insert(name_in(path)));
  entry->second.idle_ticks = 0;
  return &entry->second;
}

void OfiInterface::disconnect(Peer& peer) {
  if (peer.address != FI_ADDR_NOTAVAIL) port_.remove(std::exchange(peer.address, FI_ADDR_NOTAVAIL));
}

void OfiInterface::tick() {
  for (auto entry = peers_.begin(); entry != peers_.end();) {
    Peer& peer = entry->second;
    peer.idle_ticks = peer.users == 0 ? peer.idle_ticks + 1 : 0;
    // A fabric may number its messages by entry, as efa does, so there the two sides must not forget at different
    // times.
    const bool is_over = port_.offer().rank != 0 && peer.idle_ticks > kTicksBeforeRemoval;
    if (is_over) disconnect(peer);
    entry = is_over ? peers_.erase(entry) : std::next(entry);
  }
  harvest();  // in case the descriptor has missed something
  PacketInterface::tick();
}

Status OfiInterface::send_letter(Bytes path, Bytes packet) {
  return ucs::without_exceptions([&] {
    const Status status = send_copy(packet, *WEFT_TRY(find_peer(path)));
    return status == Status::kNoResource ? Status::kOk : status;  // as the provider is still connecting, perhaps
  });
}

// ---- Requests

Request* OfiInterface::make_request(Kind kind, MutableBytes bytes, uintptr_t local_key) {
  Result<Request*> request = requests_.make(kind, bytes, local_key);
  return request.ok() ? *request : nullptr;
}

Request* OfiInterface::make_request(Kind kind, Packet& packet) {
  Request* request = make_request(kind, {packet.data(), packet.length}, packet.local_key);
  if (request == nullptr) return nullptr;
  packet.hold();
  request->packet = &packet;
  return request;
}

void OfiInterface::destroy(Request& request) {
  if (request.packet != nullptr) request.packet->release();
  if (request.orphaned_at != nullptr) --request.orphaned_at->users;
  requests_.destroy(request);
}

void OfiInterface::adopt(Request& request, Peer& peer) {
  request.link = nullptr;
  request.orphaned_at = &peer;
  ++peer.users;
  orphans_.push_back(request);
}

template <class Attempt>
Status OfiInterface::try_on(Peer& peer, Attempt attempt) {
  deputy_.look_later();
  if (peer.address == FI_ADDR_NOTAVAIL) [[unlikely]]
    return fail(Status::kPeerLost, "another endpoint to the same worker has found it lost");
  const bool is_paused = peer.refusals >= kRefusalsBeforePausing && ucs::now() < peer.next_attempt;
  const Status status = is_paused ? Status::kNoResource : attempt();
  if (status != Status::kNoResource) [[likely]] {
    peer.refusals = 0;
    return status;
  }
  was_refused_ = true;
  if (!is_paused && ++peer.refusals >= kRefusalsBeforePausing) peer.next_attempt = ucs::after(kPauseAfterRefusals);
  return status;
}

Status OfiInterface::post(Request& request, Peer& peer) {
  request.peer = peer.address;
  return try_on(peer, [&] { return port_.post(request); });
}

Status OfiInterface::send_copy(Bytes packet, Peer& peer) {
  if (packet.size() <= port_.max_inject()) return try_on(peer, [&] { return port_.inject(packet, peer.address); });
  Packet* scrap = take_scrap();
  if (scrap == nullptr) return Status::kNoResource;
  scrap->length = packet.size();
  std::ranges::copy(packet, scrap->data());
  Request* request = make_request(Kind::kSend, *scrap);
  scrap->release();
  if (request == nullptr) return Status::kNoResource;
  adopt(*request, peer);
  const Status status = post(*request, peer);
  if (failed(status)) destroy(*request);
  return status;
}

void OfiInterface::replenish() {
  for (; posted_receives_ < wanted_receives_; ++posted_receives_) {
    Packet* packet = receive_pool_.get();
    if (packet == nullptr) return;
    packet->length = max_packet();
    Request* request = make_request(Kind::kReceive, *packet);
    packet->release();
    if (request == nullptr) return;
    if (failed(port_.post(*request))) return destroy(*request);
    receives_.push_back(*request);
  }
}

// libfabric has no sure way to end a request but to close its endpoint, which is left until all else has failed.
void OfiInterface::reclaim(List<Request>& requests, Peer& peer) {
  for (Request& request : requests) {
    adopt(request, peer);
    if (!borrows(request) || port_.is_shut()) continue;
    ++borrowing_orphans_;
    port_.cancel(request);
  }

  const auto come_back = [&] {
    for (const Time deadline = ucs::after(kTimeToCancel); borrowing_orphans_ != 0 && ucs::now() < deadline;) {
      if (poll_port() == 0) std::this_thread::yield();
    }
    return borrowing_orphans_ == 0;
  };
  if (come_back()) return;
  disconnect(peer);
  if (come_back()) return;
  // What is left in the queue would keep the descriptor ready.
  if (std::exchange(wakes_sleepers_, false)) worker().sleep_set().remove(port_.descriptor());
  port_.shut();
  borrowing_orphans_ = 0;
  end_links(fail(Status::kSystem, "it cannot go on%s", own_trouble().c_str()));
}

// ---- Progress

void OfiInterface::on_completion(Request& request, size_t length, Status status) {
  if (request.link != nullptr) return request.link->on_completion(request, status);
  if (request.kind == Kind::kReceive) {
    --posted_receives_;
    request.packet->length = failed(status) ? 0 : std::min(length, max_packet());
    receive(*std::exchange(request.packet, nullptr), true);
  } else if (borrows(request)) {
    --borrowing_orphans_;
  }
  destroy(request);
  note_room();
}

size_t OfiInterface::poll_port() {
  if (std::exchange(was_refused_, false)) note_room();
  return port_.poll(Port::Handler::bind<&OfiInterface::on_completion>(this));
}

void OfiInterface::harvest_for_caller() {
  deputy_.note_visit();
  poll_port();
}

// It ends, as nothing is posted meanwhile.
void OfiInterface::harvest() {
  while (poll_port() != 0) {
  }
}

// What settling posts can complete at once, and a provider that has refused something need not say when to try again.
bool OfiInterface::try_to_arm() {
  for (int attempt = 0; attempt < 4; ++attempt) {
    harvest();
    settle();
    if (port_.arm()) return !was_refused_;
  }
  return false;
}

void OfiInterface::arm_device() {
  // Not before: every set that holds the descriptor adds to the provider's latency.
  if (!wakes_sleepers_) wakes_sleepers_ = !failed(worker().sleep_set().add(port_.descriptor(), EPOLLIN, nullptr));
  if (!try_to_arm() || !wakes_sleepers_) deputy_.look_soon();
}

}  // namespace weft::uct::ofi
