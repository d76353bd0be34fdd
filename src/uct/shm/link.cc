// Frames through a channel: short ones in the ring itself, long ones in the sender's bulk buffers.
#include "uct/shm/link.h"

#include "ucs/sys/text.h"
#include "uct/shm/interface.h"

namespace weft::uct::shm {
namespace {

// So that one busy peer cannot keep a worker from the others.
constexpr unsigned kBatch = 256;
constexpr unsigned kBulkWeight = 16;

// Bulk buffers go back as soon as they are read, or once this much of a run of them is.
constexpr size_t kBulkPerCredit = 16 << 10;

// Its lines are in the writer's cache, and come sooner if they are all asked for at once.
[[gnu::always_inline]] inline Bytes fetched(Bytes frame) {
  for (size_t end = frame.size(); end > ucs::kCacheLine; end -= ucs::kCacheLine)
    [[unlikely]] __builtin_prefetch(&frame[end - 1]);
  return frame;
}

}  // namespace

// ---- Sending

bool ShmLink::send(FrameType type, Bytes frame, bool more) {
  if (frame.size() >= send_inline_below_ || !express_.writer.has_room(frame.size())) [[unlikely]]
    return Link::send(type, frame, more);
  ucs::copy_bytes(express_.writer.room(), frame.data(), frame.size());
  publish(kInline | uint32_t(type), frame.size());
  return true;
}

std::byte* ShmLink::reserve(size_t length) {
  if (length >= send_inline_below_ || !express_.writer.has_room(length)) [[unlikely]]
    return reserve_slowly(length);
  reserved_bulk_ = nullptr;
  return express_.writer.room();
}

std::byte* ShmLink::reserve_slowly(size_t length) {
  if (send_inline_below_ == 0 && !open()) {
    full_ = true;  // until on_sent
    return nullptr;
  }
  reserved_bulk_ = nullptr;
  const bool is_inline = length < send_inline_below_;
  std::byte* room = express_.writer.reserve(is_inline ? length : sizeof(BulkRecord));
  if (room == nullptr) {
    credit_seen_ = express_.writer.last_seen();
    return block();
  }
  return is_inline ? room : reserve_bulk();
}

std::byte* ShmLink::reserve_bulk() {
  if (bulk_.size() >= iface_.bulk_quota()) reclaim_bulk();
  if (bulk_.size() >= iface_.bulk_quota()) return block();
  Result<std::byte*> buffer = iface_.next_bulk_buffer(*this);
  if (buffer.ok()) return reserved_bulk_ = *buffer;
  if (buffer.status() != Status::kNoResource) endpoint_->on_failure(buffer.status());
  full_ = true;  // until on_buffer_free
  return nullptr;
}

void ShmLink::commit(FrameType type, size_t length, bool /*more*/) {
  if (reserved_bulk_ == nullptr) [[likely]]
    return publish(kInline | uint32_t(type), length);
  const BulkRecord record{iface_.take_bulk_buffer(*this), uint32_t(length)};
  std::memcpy(express_.writer.room(), &record, sizeof record);
  publish(kBulk | uint32_t(type), sizeof record);
  bulk_.push_back({express_.writer.position(), reserved_bulk_});
  iface_.prepare_bulk_buffer(length);
}

void ShmLink::notify() {
  if (peer_ == nullptr) {
    // The peer looks at the ring after it has sent kWelcome. So if that has not come, it will see the record by itself.
    ucs::full_fence();
    control_.receive();
    if (peer_ == nullptr) return;
  }
  if (const uint64_t bell = out_->bell.load(std::memory_order_relaxed); bell != 0) peer_->ring(bell);
}

// ---- Waiting for the peer

std::byte* ShmLink::block() {
  full_ = true;
  watch_credit();
  return nullptr;
}

// From credit_seen_ on.
void ShmLink::watch_credit() {
  watches_credit_ = true;
  iface_.add_waiting(*this);
}

void ShmLink::reclaim_bulk() {
  // The socket's end is not enough: the peer reads what it was sent after that.
  const uint64_t consumed = end_ && failed(check_process()) ? UINT64_MAX : express_.writer.consumed();
  // Room that has come since a refusal must still be reported, though this call is the first to see it.
  if (!watches_credit_) credit_seen_ = consumed;
  const auto in_flight =
      std::ranges::find_if(bulk_, [&](const BulkInFlight& sent) { return sent.position > consumed; });
  std::for_each(bulk_.begin(), in_flight, [&](const BulkInFlight& sent) { iface_.return_bulk_buffer(sent.buffer); });
  bulk_.erase(bulk_.begin(), in_flight);
  if (bulk_.empty()) List<ShmLink, Holding>::remove(*this);
}

bool ShmLink::wait_is_over() const {
  return (watches_credit_ && express_.writer.consumed() != credit_seen_) ||
         std::ranges::any_of(copies_, [](const SharedCopy& copy) { return !copy.is_free() && copy.is_settled(); });
}

void ShmLink::resume() {
  conclude_copies();
  if (watches_credit_ && express_.writer.consumed() != credit_seen_) {
    watches_credit_ = false;
    reclaim_bulk();
    on_buffer_free();
    if (closed_) iface_.worker().schedule(settler_);
    if (!bulk_.empty() && iface_.has_starved()) watches_credit_ = true;  // the others wait for these buffers
  }
  if (!watches_credit_ && std::ranges::all_of(copies_, &SharedCopy::is_free)) List<ShmLink, Waiting>::remove(*this);
}

void ShmLink::on_buffer_free() {
  if (std::exchange(full_, false) && endpoint_ != nullptr) endpoint_->on_writable();
}

// ---- Receiving

unsigned ShmLink::read_ring() {
  if (endpoint_ == nullptr) [[unlikely]]
    return 0;
  Endpoint& endpoint = *endpoint_;  // if a handler closes it, it stays for this round, and drops further messages
  unsigned count = 0;
  for (; count < kBatch; ++count) {
    const ucs::RingReader::Record record = reader_.peek();
    const uint32_t id = record.tag - kInline;
    if (id < WEFT_HANDLER_COUNT && record.length <= max_inline_) [[likely]] {
      endpoint.receive_message(id, fetched(reader_.payload(record)));
      if (reader_.pop(record)) [[unlikely]]
        give_credit();
      continue;
    }
    const Received received = record ? receive_other(record) : Received::kNothing;
    if (received == Received::kNothing) break;
    count += record.tag >= kBulk ? kBulkWeight : 0;
    if (received == Received::kEnough) return count + 1;
  }
  return count;
}

ShmLink::Received ShmLink::receive_other(ucs::RingReader::Record record) {
  if (endpoint_ == nullptr) return Received::kNothing;
  if (record.tag >> 16 != kInline >> 16 || record.length > max_inline_) return receive_indirect(record);
  const bool wants_more = endpoint_->receive(FrameType(uint16_t(record.tag)), fetched(reader_.payload(record)));
  if (reader_.pop(record)) give_credit();
  return wants_more ? Received::kSome : Received::kEnough;
}

void ShmLink::give_credit() {
  unreturned_ = 0;
  reader_.publish();
  wake_writer();
}

ShmLink::Received ShmLink::receive_indirect(ucs::RingReader::Record record) {
  const auto detail = uint16_t(record.tag);
  const bool is_bulk = record.tag - detail == kBulk && record.length == sizeof(BulkRecord);
  const std::optional<Bytes> frame =
      is_bulk ? peer_->bulk_frame(ByteReader(reader_.payload(record)).read<BulkRecord>()) : std::nullopt;
  bool wants_more = true;
  if (frame) {
    wants_more = endpoint_->receive(FrameType(detail), *frame);
  } else if (record.tag - detail == kHelp && detail < Lane::kJobs && record.length == 0) {
    help();
  } else {
    control_.end(fail(Status::kProtocol, "its ring holds a damaged record"));
    endpoint_->on_failure(fail(Status::kProtocol, "its ring holds a damaged record"));
    return Received::kNothing;
  }
  const bool is_due = reader_.pop(record);
  unreturned_ += frame ? frame->size() : kBulkPerCredit;
  if (is_due || unreturned_ >= kBulkPerCredit || reader_.peek().tag >> 16 != kBulk >> 16) give_credit();
  return wants_more ? Received::kSome : Received::kEnough;
}

// After a sequentially consistent store: either the writer sees that, or we see that it waits.
void ShmLink::wake_writer() {
  if (in_->writer_waits.load() != 0 && in_->writer_waits.exchange(0) != 0) peer_->wake();
}

std::string ShmLink::describe() const {
  if (channel_.size() == 0) return "it has never been used";
  if (control_.is_sending())
    return "its handshake waits: the socket is full, or this user has too many descriptors in flight (ulimit -n)";
  if (peer_ == nullptr) return "the peer's background thread has not answered: is its process stopped?";
  return full_ ? ucs::format("the ring is full, with %zu bulk buffers in flight, until the peer calls progress",
                             bulk_.size())
               : "";
}

}  // namespace weft::uct::shm
