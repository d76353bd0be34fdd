// Packs and unpacks frames, and sees a packet link to its end.
#include "uct/base/packet/packet_link.h"

#include <thread>

#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"
#include "uct/base/packet/packet_interface.h"

namespace weft::uct {
namespace {

// Holding back a longer frame would save too little.
constexpr size_t kLongestGathered = 1024;

constexpr size_t kShortestLane = 512;
constexpr std::atomic<uint64_t> kNeverNotify = 0;

constexpr uint8_t kProbesBeforeLoss = 3;

}  // namespace

PacketLink::PacketLink(PacketInterface& iface, LinkId id) : iface_(iface), stream_(*this, iface.stream_options(), id) {}

PacketLink::~PacketLink() = default;

void PacketLink::set_max_packet(size_t length) { max_frame_ = length - kPacketOverhead; }

// ---- Sending

std::byte* PacketLink::reserve(size_t length) {
  close_lane();
  Packet* packet = stream_.unsent_tail();
  if (packet == nullptr || PackedFrame::start_after(packet->length) + length > kPacketOverhead + max_frame_) {
    packet = start_packet();
  }
  return packet != nullptr ? packet->data() + PackedFrame::start_after(packet->length) : nullptr;
}

Packet* PacketLink::start_packet() {
  if (state_ == State::kUnused) [[unlikely]]
    call();
  if (end_) [[unlikely]]
    return nullptr;
  Packet* packet = stream_.has_room() ? iface_.take_packet() : nullptr;
  if (packet == nullptr) [[unlikely]] {
    stream_.await_room();
    pump();
    iface_.ring();
    static_cast<void>(refuse());
    return nullptr;
  }
  const bool had_tail = stream_.unsent_tail() != nullptr;
  packet->length = sizeof(PacketHeader);
  stream_.push(*packet);
  if (had_tail) {
    pump(true);
    iface_.ring();
  }
  return packet;
}

void PacketLink::append(Packet& packet, FrameType type, size_t length) {
  const size_t start = PackedFrame::start_after(packet.length);
  const PackedFrame frame{type, uint16_t(length)};
  std::memcpy(packet.data() + start - sizeof frame, &frame, sizeof frame);
  packet.length = start + length;
}

void PacketLink::commit(FrameType type, size_t length, bool more) {
  Packet& packet = *stream_.unsent_tail();
  append(packet, type, length);
  if (more || (length <= kLongestGathered && iface_.is_in_burst())) {
    if (length <= kLongestDirect && iface_.is_in_burst()) open_lane(packet);
    return iface_.finish_later(*this);
  }
  pump();
  iface_.ring_and_count();
}

bool PacketLink::send(FrameType type, Bytes frame, bool more) {
  if (frame.size() > kLongestDirect || more || end_ || !sends_directly_ || !stream_.can_send_directly() ||
      iface_.is_in_burst()) {
    return Link::send(type, frame, more);
  }
  alignas(8) std::array<std::byte, kPacketOverhead + kLongestDirect> packet;
  const PackedFrame packed{type, uint16_t(frame.size())};
  std::memcpy(&packet[sizeof(PacketHeader)], &packed, sizeof packed);
  ucs::copy_bytes(&packet[kPacketOverhead], frame.data(), frame.size());
  if (!stream_.send_directly(MutableBytes(packet).first(kPacketOverhead + frame.size())))
    return Link::send(type, frame, more);
  iface_.ring_and_count();
  return true;
}

// In a burst, the endpoint writes its short frames into the rest of the packet by itself, with no call. The lane is
// closed before anything else looks at that packet, at the latest when the link has its turn.
void PacketLink::open_lane(Packet& packet) {
  const size_t start = PackedFrame::start_after(packet.length);
  if (start + kShortestLane > kPacketOverhead + max_frame_) return;
  const size_t size = (kPacketOverhead + max_frame_ - start) / ucs::kCacheLine * ucs::kCacheLine;
  express_ = {ucs::RingWriter::for_one_lap(packet.data() + start, size), &kNeverNotify};
}

void PacketLink::close_open_lane() {
  const size_t length = std::exchange(express_, {}).writer.position();
  if (length != 0) append(*stream_.unsent_tail(), kBurst, length);
}

// Fills the packet that the frame before left open, if that is worth a frame.
size_t PacketLink::send_data(FrameType type, Bytes data) {
  close_lane();
  size_t room = max_frame_;
  if (const Packet* tail = stream_.unsent_tail(); tail != nullptr && tail->length <= max_frame_ / 2) {
    room -= PackedFrame::start_after(tail->length) - kPacketOverhead;
  }
  return Link::send_data(type, data.first(std::min(data.size(), room)));
}

Status PacketLink::refuse() {
  is_full_ = true;
  iface_.await_room(*this);
  return Status::kNoResource;
}

void PacketLink::pump(bool keep_tail) {
  close_lane();
  if (end_) return;
  if (!stream_.pump(keep_tail)) iface_.await_room(*this);
  iface_.note_deadline(*this, stream_.deadline());
}

// ---- Receiving

void PacketLink::receive(Packet& packet, bool may_keep) {
  if (!stream_.receive(packet, may_keep)) return;
  has_heard_ = true;
  if (state_ == State::kAnswering) [[unlikely]]
    confirm();
  if (stream_.has_arrivals()) iface_.note_arrivals(*this);
  if (stream_.peer_has_finished()) [[unlikely]]
    end(fail(Status::kPeerClosed, "the peer has closed its end"));
  iface_.note_work(*this);
}

unsigned PacketLink::deliver() {
  unsigned frames = 0;
  deliver_results();
  // No more than a window, though the background thread may add to them while a handler runs.
  for (uint32_t left = kWidestWindow; left != 0 && stream_.has_arrivals(); --left) {
    Packet& packet = *stream_.take();
    frames += unpack(packet.bytes());
    stream_.give_back(packet);
  }
  if (end_) [[unlikely]]
    report_end();
  return frames;
}

unsigned PacketLink::unpack(Bytes packet) {
  unsigned frames = 0;
  for (size_t position = sizeof(PacketHeader); position != packet.size() && endpoint_ != nullptr;) {
    const size_t start = PackedFrame::start_after(position);
    PackedFrame frame{};
    if (start <= packet.size()) std::memcpy(&frame, &packet[start - sizeof frame], sizeof frame);
    position = start + frame.length;
    if (position > packet.size()) [[unlikely]] {
      endpoint_->on_failure(fail(Status::kProtocol, "a packet of %zu bytes ends within a frame", packet.size()));
      break;
    }
    if (frame.type == kBurst) {
      frames += unpack_burst(packet.subspan(start, frame.length));
    } else {
      endpoint_->receive(frame.type, packet.subspan(start, frame.length));
      ++frames;
    }
  }
  return frames;
}

unsigned PacketLink::unpack_burst(Bytes burst) {
  unsigned frames = 0;
  for (size_t position = 0; position != burst.size() && endpoint_ != nullptr; ++frames) {
    const auto record = ucs::RingReader::Record::of(ByteReader(burst.subspan(position)).read<uint64_t>());
    const size_t start = std::exchange(position, ucs::RingMemory::record_end(position, record.length));
    if (position > burst.size()) [[unlikely]] {
      endpoint_->on_failure(fail(Status::kProtocol, "a burst of %zu bytes ends within a frame", burst.size()));
      break;
    }
    endpoint_->receive(FrameType(uint16_t(record.tag)),
                       burst.subspan(start + ucs::RingMemory::kHeaderSize, record.length));
  }
  return frames;
}

// ---- The end

void PacketLink::end(Status status) {
  if (end_) return;
  end_.capture(status);
  if (!iface_.is_delivering(*this)) report_end();
  iface_.finish_later(*this);
}

void PacketLink::report_end() {
  if (endpoint_ == nullptr || stream_.has_arrivals() || std::exchange(has_reported_end_, true)) return;
  endpoint_->on_failure(end_.raise());
}

void PacketLink::close() {
  endpoint_ = nullptr;
  is_closed_ = true;
  if (state_ != State::kOpen && stream_.unsent_tail() == nullptr) end(fail(Status::kCanceled, "it was never used"));
  iface_.closing_ = this;  // it may harvest
  let_go();
  stream_.finish(must_see_end_);
  pump();
  iface_.ring();
  if (must_see_end_) await_end();
  iface_.closing_ = nullptr;
  iface_.finish_later(*this);
}

// A cached registration outlives the buffer's use, so only the goodbye stops the peer. Its program need not be there.
void PacketLink::await_end() {
  for (const Time deadline = ucs::after(iface_.worker().limits().close_timeout); !end_ && ucs::now() < deadline;) {
    iface_.note_work(*this);
    iface_.stand_in();
    std::this_thread::yield();
  }
  if (stream_.is_finished() || stream_.peer_has_finished()) return;
  end(fail(Status::kTimedOut, "the peer did not answer the goodbye"));
  stop();
  cut_off();
}

bool PacketLink::advance() {
  if (is_closed_ && !iface_.is_delivering(*this)) deliver();  // to nobody, so that the peer can finish too
  if (is_open() && !pump_device()) iface_.await_room(*this);
  pump();
  if (stream_.is_finished() && !end_) end_.capture(fail(Status::kCanceled, "it was closed"));
  if (end_ && state_ != State::kStopped) {
    state_ = State::kStopped;
    iface_.forget_handshake(*this);
    stream_.abandon();
    stop();
    iface_.note_room();
  }
  if (is_full_ && !end_ && stream_.has_room()) {
    is_full_ = false;
    if (endpoint_ != nullptr) endpoint_->on_writable();
  }
  return end_ && endpoint_ == nullptr;
}

// ---- Time

Time PacketLink::deadline() const {
  if (end_) return ucs::kNever;
  return handshake_ ? std::min(handshake_->next_attempt, handshake_->deadline) : stream_.deadline();
}

void PacketLink::expire(Time time) {
  if (!handshake_) {
    stream_.expire(time);
  } else if (time >= handshake_->deadline) {
    give_up_handshake();
  } else {
    send_hello(time);
  }
  iface_.note_work(*this);
}

bool PacketLink::probe() {
  stream_.probe();
  return false;
}

void PacketLink::keep_alive(Time time) {
  if (!is_open()) return;
  const bool lacks_packet = stream_.is_stuck();
  const bool is_stuck = is_device_stuck() || lacks_packet;
  if (std::exchange(has_heard_, false) && !is_stuck) {
    heard_at_ = time;
    probes_ = 0;
    return;
  }
  const Duration silence = time - heard_at_;
  const bool is_awaited = is_full_ || (endpoint_ != nullptr && endpoint_->initiator().is_waiting());
  if (silence < iface_.keepalive_timeout() / 4 && !is_awaited) return;
  // Counting the probes too means that a process that was itself stopped does not blame its peers on waking.
  if (silence >= iface_.keepalive_timeout() && probes_ == kProbesBeforeLoss) {
    return end(fail(Status::kPeerLost,
                    "the peer has not %s for %.3g s (WEFT_KEEPALIVE_TIMEOUT): its process has ended or is "
                    "stopped, or the network between has failed%s",
                    is_stuck ? "confirmed what was sent" : "answered", ucs::to_seconds(silence),
                    iface_.own_trouble().c_str()));
  }
  has_heard_ = probe();
  if (probes_ != kProbesBeforeLoss) ++probes_;
  iface_.note_work(*this);
}

std::string PacketLink::describe() const {
  if (state_ == State::kUnused) return "not connected yet, as it has not been used";
  if (state_ == State::kCalling) return ucs::format("%u requests to connect are unanswered", handshake_->attempts);
  return end_ ? "" : stream_.describe();
}

}  // namespace weft::uct
