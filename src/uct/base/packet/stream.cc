// Sequences, acknowledgements, resends and the end of a stream.
#include "uct/base/packet/stream.h"

#include <algorithm>

#include "ucs/sys/text.h"

namespace weft::uct {
namespace {

using namespace std::chrono_literals;

// An acknowledgement waits this long for a reply to ride on, or until this many packets want it.
constexpr Duration kAckDelay = 50us;
constexpr uint32_t kPacketsPerAck = 8;

constexpr Duration kFirstTimeout = 10ms;
constexpr Duration kShortestTimeout = 5 * kAckDelay;
constexpr Duration kLongestTimeout = 250ms;

// A packet may be overtaken by fewer than this many without being lost.
constexpr int kReordering = 3;

constexpr uint8_t kLossesOfCongestion = 4;

constexpr Duration kGoodbyePause = 20ms;
constexpr uint8_t kGoodbyes = 10;

bool is_before(uint32_t sequence, uint32_t other) { return int32_t(sequence - other) < 0; }

}  // namespace

Stream::~Stream() {
  abandon();
  release_all(arrived_);
}

void Stream::open(LinkId peer, uint32_t peer_window) {
  is_open_ = true;
  peer_ = peer;
  limit_ = id_.generation + std::clamp(peer_window, kNarrowestWindow, kWidestWindow);
  expected_ = given_back_ = told_expected_ = told_given_back_ = peer.generation;
}

void Stream::abandon() {
  is_open_ = false;
  limit_ = next_;
  release_all(unsent_);
  release_all(unacknowledged_);
  release_all(early_);
  ack_deadline_ = resend_deadline_ = ucs::kNever;
}

// ---- Sending

void Stream::push(Packet& packet) {
  packet.header().sequence = next_++;
  unsent_.push_back(packet);
  awaits_room_ = false;
}

void Stream::await_room() {
  awaits_room_ = true;
  if (is_lossy() && is_open_ && resend_deadline_ == ucs::kNever) restart_timer();
}

bool Stream::pump(bool keep_tail) {
  if (!is_open_) return true;
  if (has_lost_ && !resend_lost()) return false;
  while (!unsent_.empty() && in_flight_ < allowed_in_flight_ && !(keep_tail && &unsent_.front() == &unsent_.back())) {
    Packet& packet = unsent_.front();
    if (!send(packet)) return false;
    if (is_lossy()) {
      unacknowledged_.push_back(packet);
      ++in_flight_;
      if (in_flight_ == 1) restart_timer();
    } else {
      packet.unlink();
      packet.release();
    }
  }
  if (owes_ack_ && !send_signal(PacketHeader::kAck)) return false;
  return ending_ == Ending::kNone || advance_ending();
}

bool Stream::send(Packet& packet) {
  PacketHeader header = heading(PacketHeader::kData);
  header.sequence = packet.header().sequence;
  header.stamp = stamp_ + 1;
  if (is_lossy()) {
    header.asks = packet.is_lost || in_flight_ + 1 >= allowed_in_flight_ ? 1 : 0;  // nothing may follow it
    packet.sent_at = wire_.now();
  }
  packet.header() = header;
  if (!wire_.transmit(packet)) return false;
  ++stamp_;
  note_told();
  if (!is_lossy() && !asks_) owes_ack_ = false;  // only a kAck shows losses, but any packet shows room
  return true;
}

bool Stream::resend_lost() {
  for (Packet& packet : unacknowledged_) {
    if (!packet.is_lost) continue;
    if (packet.holds == 1) {  // else the device has yet to send the last copy
      if (!send(packet)) return false;
      packet.was_resent = true;
      ++resends_;
    }
    packet.is_lost = false;
  }
  has_lost_ = false;
  return true;
}

bool Stream::send_signal(PacketHeader::Kind kind) {
  std::array<std::byte, sizeof(PacketHeader) + sizeof early_bits_> space;
  ByteWriter packet(space);
  packet.write(heading(kind));
  packet.write(early_bits_);
  if (!wire_.signal(packet.written())) return false;
  note_told();
  owes_ack_ = asks_ = false;
  return true;
}

bool Stream::advance_ending() {
  if (!unsent_.empty() || in_flight_ != 0 || !wire_.has_delivered()) return true;
  if (awaits_confirmation()) {
    if (resend_deadline_ != ucs::kNever) return true;
    probe();
    if (!send_signal(PacketHeader::kAck)) return false;
    resend_deadline_ = wire_.now() + kGoodbyePause;  // the question may overtake the packets
    return true;
  }
  if (ending_ == Ending::kWanted) {
    asks_ = insists_;
    if (!send_signal(PacketHeader::kGoodbye)) return false;
    ending_ = Ending::kSaid;
    resend_deadline_ = wire_.now() + kGoodbyePause;
    return true;
  }
  if (options_.delivery == Delivery::kInOrder) ending_ = Ending::kOver;
  return true;
}

// ---- Receiving

bool Stream::receive(Packet& packet, bool may_keep) {
  const PacketHeader header = packet.header();
  const bool is_ours = is_open_ && header.link == id_;
  if (is_ours && header.kind == PacketHeader::kData) {
    take_news(header, 0);
    take_data(packet, may_keep);
    return true;
  }
  if (is_ours) take_signal(header, packet.bytes().subspan(sizeof header));
  packet.release();
  return is_ours;
}

void Stream::take_data(Packet& packet, bool may_keep) {
  const uint32_t gap = packet.header().sequence - expected_;
  latest_stamp_ = packet.header().stamp;
  if (gap != 0 || early_bits_ != 0 || packet.header().asks != 0) owes_ack_ = owes_ack_ || is_lossy();

  const bool fits = gap < given_back_ + options_.window - expected_;  // an old one wraps, and does not
  if (!fits || (gap != 0 && (!may_keep || (early_bits_ >> gap & 1) != 0))) return packet.release();
  if (gap != 0) {
    early_bits_ |= uint64_t{1} << gap;
    return early_.push_back(packet);
  }
  arrived_.push_back(packet);
  for (++expected_, early_bits_ >>= 1; (early_bits_ & 1) != 0; ++expected_, early_bits_ >>= 1) {
    for (Packet& early : early_) {
      if (early.header().sequence != expected_) continue;
      arrived_.push_back(early);
      break;
    }
  }
  if (!is_lossy()) return;
  if (expected_ - told_expected_ >= std::min<uint32_t>(kPacketsPerAck, options_.window / 2)) owes_ack_ = true;
  if (!owes_ack_ && ack_deadline_ == ucs::kNever) ack_deadline_ = wire_.now() + kAckDelay;
}

void Stream::give_back(Packet& packet) {
  packet.release();
  if (++given_back_ - told_given_back_ >= options_.window / 2U) owes_ack_ = true;
}

void Stream::take_signal(const PacketHeader& header, Bytes body) {
  if (header.kind == PacketHeader::kAck) {
    take_news(header, ByteReader(body).read<uint64_t>());
    if (is_lossy()) find_losses(header.stamp);
    owes_ack_ = owes_ack_ || header.asks != 0;
  } else if (header.kind == PacketHeader::kGoodbye && header.sequence == expected_) {
    const bool has_answered = options_.delivery == Delivery::kInOrder || send_signal(PacketHeader::kFarewell);
    peer_has_finished_ = peer_has_finished_ || has_answered || header.asks == 0;  // else it will be said again
  } else if (header.kind == PacketHeader::kFarewell && ending_ != Ending::kNone) {
    ending_ = Ending::kOver;
  }
}

// What every packet says of the other direction. An old packet says less than is known, which changes nothing.
void Stream::take_news(const PacketHeader& header, uint64_t held) {
  if (is_before(next_, header.acknowledged)) return;
  const uint32_t limit = header.acknowledged + std::min<uint32_t>(header.window, kWidestWindow);
  if (is_before(limit_, limit)) limit_ = limit;
  if (is_before(confirmed_, header.acknowledged)) confirmed_ = header.acknowledged;
  if (in_flight_ == 0) return;

  const uint32_t in_flight_before = in_flight_;
  Time timed_from = ucs::kNever;
  for (Packet& packet : unacknowledged_) {
    const auto gap = int32_t(packet.header().sequence - header.acknowledged);
    if (gap >= 0 && (gap >= int32_t{kWidestWindow} || held >> gap == 0)) break;
    if (gap >= 0 && (held >> gap & 1) == 0) continue;
    // Only a stamp tells which copy of a resent packet has arrived, and when.
    if (header.kind == PacketHeader::kAck ? header.stamp == packet.header().stamp : !packet.was_resent) {
      timed_from = packet.sent_at;
    }
    packet.unlink();
    packet.release();
    --in_flight_;
  }
  if (in_flight_ == in_flight_before) return;

  if (timed_from != ucs::kNever) measure(wire_.now() - timed_from);
  successes_ += in_flight_before - in_flight_;
  if (successes_ >= allowed_in_flight_) {
    successes_ = losses_ = 0;
    allowed_in_flight_ = std::min(allowed_in_flight_ + 1, kWidestWindow);
  }
  timeouts_ = 0;
  restart_timer();
}

void Stream::find_losses(uint16_t answered) {
  const int allowance = answered == stamp_ ? 1 : kReordering;  // after the last, no other answer is coming
  for (Packet& packet : unacknowledged_) {
    if (int16_t(answered - packet.header().stamp) < allowance) continue;
    if (std::exchange(packet.is_lost, true)) continue;
    has_lost_ = true;
    if (!is_before(packet.header().sequence, slowed_until_) && ++losses_ == kLossesOfCongestion) slow_down();
  }
}

void Stream::slow_down() {
  allowed_in_flight_ = std::max(allowed_in_flight_ / 2, kFewestInFlight);
  slowed_until_ = next_;
  losses_ = 0;
}

// ---- Time

// The estimator of RFC 6298.
void Stream::measure(Duration round_trip) {
  if (round_trip_ == Duration{}) {
    round_trip_ = std::max(round_trip, Duration(1));
    jitter_ = round_trip / 2;
    return;
  }
  jitter_ += (std::chrono::abs(round_trip - round_trip_) - jitter_) / 4;
  round_trip_ += (round_trip - round_trip_) / 8;
}

void Stream::restart_timer() {
  if (in_flight_ == 0 && (!awaits_room_ || has_room())) {
    resend_deadline_ = ucs::kNever;
    return;
  }
  const Duration timeout = round_trip_ == Duration{} ? kFirstTimeout : round_trip_ + 4 * jitter_;
  // The first repeats come at the same pace, as a second loss is likelier than a change in the path.
  const int doublings = std::clamp(timeouts_ - 1, 0, 10);
  resend_deadline_ = wire_.now() + std::min(std::max(timeout, kShortestTimeout) * (1 << doublings), kLongestTimeout);
}

void Stream::expire(Time time) {
  if (time >= ack_deadline_) {
    owes_ack_ = true;
    ack_deadline_ = ucs::kNever;
  }
  if (time < resend_deadline_) return;
  if (ending_ == Ending::kSaid) {
    resend_deadline_ = time + kGoodbyePause;
    if (options_.delivery == Delivery::kInOrder) return;  // the device repeats it, and reports either outcome
    if (is_lossy() || insists_) ending_ = Ending::kWanted;
    if (!insists_ && ++goodbyes_ == kGoodbyes) ending_ = Ending::kOver;
    return;
  }
  if (!is_lossy()) {
    resend_deadline_ = ucs::kNever;
    return;
  }
  if (in_flight_ != 0) {
    unacknowledged_.front().is_lost = has_lost_ = true;
  } else if (awaits_room_ && !has_room()) {
    probe();
  }
  if (timeouts_ != UINT8_MAX) ++timeouts_;
  restart_timer();
}

// ---- Lying dormant

bool Stream::is_at_rest() const {
  return confirmed_ == next_ && in_flight_ == 0 && has_room() && !owes_ack_ && !asks_ && early_.empty() &&
         arrived_.empty() && deadline() == ucs::kNever && ending_ == Ending::kNone;
}

void Stream::transcribe(ucs::Memo& memo) {
  memo(is_open_, peer_.index, peer_.generation, stamp_, latest_stamp_, allowed_in_flight_, round_trip_, jitter_);
  memo.above(id_.generation, next_);
  memo.above(next_, limit_);
  memo.above(peer_.generation, told_given_back_);
  memo.above(told_given_back_, expected_);
  confirmed_ = slowed_until_ = next_;
  given_back_ = told_expected_ = expected_;
}

std::string Stream::describe() const {
  std::vector<std::string> facts;
  if (!unsent_.empty()) facts.push_back(ucs::format("%zu packets are unsent", unsent_.count()));
  if (in_flight_ != 0) facts.push_back(ucs::format("%u packets are unacknowledged", in_flight_));
  if (!has_room()) facts.emplace_back("the peer has no room for more packets until it progresses");
  if (resends_ != 0) facts.push_back(ucs::format("%" PRIu64 " packets were resent", resends_));
  return ucs::join(facts, "; ");
}

}  // namespace weft::uct
