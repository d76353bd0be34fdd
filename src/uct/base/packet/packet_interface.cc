// Gives packet links their turns: from progress, and from the background thread.
#include "uct/base/packet/packet_interface.h"

#include <algorithm>

#include "ucs/sys/random.h"
#include "uct/base/settings.h"

namespace weft::uct {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestRescueDelay = 50us;
constexpr Duration kLongestRescueDelay = 800us;

constexpr unsigned kPollsPerClockRead = 8;
constexpr unsigned kTicksToRemember = 2;

// A far device counts as slower, so that of equal ones the nearest is chosen.
Interface::Properties completed(Interface::Properties properties, const ucs::Topology& topology) {
  constexpr unsigned kLocalDistance = 10;
  const unsigned distance = topology.distance_from_caller(topology.node_of_device(properties.device));
  properties.latency += (std::max(distance, kLocalDistance) - kLocalDistance) * 10e-9;
  properties.max_piece = properties.max_frame;
  properties.is_network = true;
  return properties;
}

}  // namespace

PacketInterface::PacketInterface(Worker& worker, Properties properties, const Stream::Options& options)
    : Interface(worker, completed(std::move(properties), worker.context().topology())),
      stream_options_(options),
      rescue_(worker.event_loop(), Action::bind<&PacketInterface::stand_in>(this), kShortestRescueDelay,
              kLongestRescueDelay),
      alarm_(worker.event_loop(), Action::bind<&PacketInterface::stand_in>(this)),
      connect_timeout_(worker.context().settings().get(kConnectTimeout)),
      keepalive_timeout_(worker.context().settings().get(kKeepaliveTimeout)),
      night_watch_(worker.event_loop(), Action::bind<&PacketInterface::visit_dormant>(this)) {}

// ---- Links

Result<PacketLink*> PacketInterface::add_link() {
  if (free_indices_.empty()) {
    free_indices_.reserve(slots_.capacity() + 1);  // so that freeing a link cannot fail
    slots_.emplace_back();
    free_indices_.push_back(slots_.size() - 1);
  }
  const uint32_t index = free_indices_.back();
  const uint32_t generation = WEFT_TRY(ucs::random_value<uint32_t>());
  slots_[index].link = WEFT_TRY(make_link({index, generation}));
  free_indices_.pop_back();
  return slots_[index].link.get();
}

Result<Link*> PacketInterface::connect_by(const Identity& peer, std::vector<PathBytes> paths, size_t longest_packet) {
  auto handshake = std::make_unique<PacketLink::Handshake>();
  handshake->peer = peer;
  handshake->paths = std::move(paths);
  PacketLink* link = WEFT_TRY(add_link());
  link->handshake_ = std::move(handshake);
  link->set_max_packet(longest_packet);
  return link;
}

void PacketInterface::end_links(Status status) {
  ucs::Failure cause;
  cause.capture(status);
  for (size_t index = 0; index < slots_.size(); ++index) {
    if (PacketLink* link = wake_link(index)) link->end(cause.raise());
  }
}

// Whatever belongs to no link is a stray, or from one that is gone.
void PacketInterface::receive(Packet& packet, bool may_keep) {
  if (packet.length < sizeof(PacketHeader)) return packet.release();
  const PacketHeader header = packet.header();
  PacketLink* link = header.kind != PacketHeader::kHello ? wake_link(header.link.index) : nullptr;
  has_new_room_ = true;
  if (header.kind < PacketHeader::kHello && link != nullptr) [[likely]]
    return link->receive(packet, may_keep);

  const Bytes body = packet.bytes().subspan(sizeof header);
  if (header.kind == PacketHeader::kHello) {
    take_hello(header, body);
  } else if (header.kind <= PacketHeader::kRefusal && link != nullptr) {
    link->take_answer(header, body);
  }
  packet.release();
}

// A caller that is back sooner than any reply could be is not waiting for replies.
bool PacketInterface::starts_burst() {
  const bool is_burst = ucs::to_seconds(ucs::now() - last_ring_) < properties().latency;
  rings_ = is_burst ? kRingsBeforeBurst + 1 : 0;
  return is_burst;
}

// ---- Turns

unsigned PacketInterface::poll() {
  rescue_.note_visit();
  rings_ = 0;
  if (!with_work_.empty()) settle();
  is_polling_ = true;
  harvest_for_caller();
  is_polling_ = false;
  // Acknowledgements wait until after the delivery, as they may be able to ride on replies.
  const unsigned frames = with_arrivals_.empty() ? 0 : deliver();
  if (next_deadline_ != ucs::kNever && ++polls_ % kPollsPerClockRead == 0) expire(ucs::now());
  if (has_new_room_ || !with_work_.empty()) settle();
  return frames;
}

unsigned PacketInterface::deliver() {
  unsigned frames = 0;
  deliverer_.cancel();
  if (worker().holds_input()) return 0;  // until the next poll
  List<PacketLink, WithArrivals> round;
  round.take_all(with_arrivals_);
  while (PacketLink* link = round.pop_front()) {
    delivering_ = link;
    frames += link->deliver();
    delivering_ = nullptr;
    note_work(*link);
  }
  return frames;
}

void PacketInterface::settle() {
  if (is_polling_) return;
  rings_ = 0;
  finisher_.cancel();
  advance_links();
  ring();
  replenish();
  if (!with_arrivals_.empty()) worker().schedule(deliverer_);
}

void PacketInterface::advance_links() {
  do {
    if (std::exchange(has_new_room_, false)) {
      while (PacketLink* link = without_room_.pop_front()) note_work(*link);
    }
    while (PacketLink* link = with_work_.pop_front()) {
      if (!link->advance() || link == delivering_ || link == closing_) continue;
      const uint32_t index = link->stream_.id().index;
      slots_[index].link.reset();
      free_indices_.push_back(index);
    }
  } while (has_new_room_);
}

bool PacketInterface::arm() {
  for (PacketLink& link : with_deadline_) {  // no reply is coming for them to ride on
    link.stream_.hasten_ack();
    note_work(link);
  }
  arm_device();
  settle();
  return with_arrivals_.empty();
}

// ---- Time

void PacketInterface::expire(Time time) {
  if (time < next_deadline_) return;
  next_deadline_ = ucs::kNever;
  for (PacketLink& link : with_deadline_) {
    if (link.deadline() <= time) link.expire(time);
    const Time deadline = link.deadline();
    if (deadline == ucs::kNever) List<PacketLink, WithDeadline>::remove(link);
    next_deadline_ = std::min(next_deadline_, deadline);
  }
}

void PacketInterface::stand_in() {
  harvest();  // first, as what seems lost may have been acknowledged
  expire(ucs::now());
  settle();
  set_alarm();
}

void PacketInterface::set_alarm() {
  if (next_deadline_ == ucs::kNever) return alarm_.stop();
  alarm_.start(std::max(next_deadline_ - ucs::now(), rescue_.caller_was_here() ? kLongestRescueDelay : Duration{}));
}

void PacketInterface::tick() {
  const Time time = ucs::now();
  for (const Slot& slot : slots_) {
    if (slot.link) slot.link->keep_alive(time);
  }
  for (auto entry = answered_.begin(); entry != answered_.end();) {
    const bool is_over = entry->second.link == nullptr && ++entry->second.ticks_since_end > kTicksToRemember;
    entry = is_over ? answered_.erase(entry) : std::next(entry);
  }
  has_new_room_ = true;  // a pool that could not grow may be able to now
  settle();
}

bool PacketInterface::finish_sending() {
  is_closing_ = true;
  stand_in();
  return std::ranges::none_of(slots_, [](const Slot& slot) { return slot.link && slot.link->is_closed_; });
}

}  // namespace weft::uct
