// A ring of records from one writer to one reader, which may be in different processes.
//
// A record is an 8-byte header with its payload right behind it, so a small one costs the reader a single cache miss.
// The writer stores the header last, so one that is killed leaves no half record, and the reader learns of a record
// only by seeing a header that is not zero. The reader never writes to the ring. Instead, before each record is
// published, the writer zeroes the place of the next header, where payload from the last lap could pass for one.
//
// A record never wraps: the last of a lap runs on into some slack, and the next starts at the beginning. Room goes back
// through a counter on a line of its own, which the reader updates four times a lap, and the writer reads only when it
// has used up what it knew of. test/model checks the protocol.
//
// The reader's cache still has every line from the last lap. So after a record, while that is on its way, the writer
// claims the lines of the next ones: see claim_lines.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "ucs/sys/bytes.h"
#include "ucs/sys/cpu.h"

namespace weft::ucs {

// The memory must start as zeros.
struct RingMemory {
  static constexpr size_t kHeaderSize = 8;
  static constexpr size_t kSmallestSize = 128;

  // `size` is a multiple of kCacheLine.
  static constexpr size_t max_payload(size_t size) { return size / 8 - kHeaderSize; }
  static constexpr size_t footprint(size_t size) { return align_up(size + size / 8, kCacheLine); }

  // Each record ends on a boundary of its own size class. So in a run of equal records, none touches a line more than
  // it needs.
  static constexpr size_t record_end(size_t offset, size_t length) {
    if (length <= 8) [[likely]]
      return offset + 16;
    return align_up(offset + kHeaderSize + length, length <= 24 ? 32 : kCacheLine);
  }

  [[nodiscard]] std::atomic_ref<uint64_t> header(size_t offset) const {
    return std::atomic_ref<uint64_t>(*reinterpret_cast<uint64_t*>(data + offset));
  }

  std::byte* data = nullptr;
  size_t size = 0;
  std::atomic<uint64_t>* consumed = nullptr;  // a position: laps times the size, plus an offset
};

class RingWriter {
 public:
  RingWriter() = default;  // it has no room
  explicit RingWriter(const RingMemory& ring) : ring_(ring) { update_limit(); }

  // For memory that nobody reads until the writer is done. It need not start as zeros, and it has no slack: reserve
  // must not be called.
  static RingWriter for_one_lap(std::byte* data, size_t size) {
    RingWriter writer({data, size, nullptr});
    writer.claim_at_ = size;
    writer.claimed_ = RingMemory::footprint(size);  // so it claims nothing
    return writer;
  }

  // Whether the room that is already known will do, without the end of a lap. The length is at most max_payload.
  [[nodiscard]] bool has_room(size_t length) const { return RingMemory::record_end(offset_, length) < limit_; }

  // The same for any length.
  [[nodiscard]] bool takes(size_t length) const {
    return length <= RingMemory::max_payload(ring_.size) && has_room(length);
  }

  // Null when the reader is a full lap behind: the caller reports back-pressure.
  [[nodiscard]] std::byte* reserve(size_t length) { return has_room(length) || find_room(length) ? room() : nullptr; }
  [[nodiscard]] std::byte* room() const { return ring_.data + offset_ + RingMemory::kHeaderSize; }

  // The tag must not be zero, nor the length more than was reserved.
  [[gnu::always_inline]] void commit(uint32_t tag, size_t length) {
    const size_t start = offset_;
    const size_t end = RingMemory::record_end(start, length);
    publish(ring_, start, end < ring_.size ? end : start_lap(), tag, length);
    if (offset_ + (end - start) >= claim_at_) claim_ahead(end - start);
  }

  // Reserve, copy and commit for at most kFewBytes, with no call. False if there is more to do than that.
  [[gnu::always_inline]] bool write_few(uint32_t tag, const void* payload, size_t length) {
    const RingMemory ring = ring_;
    const size_t start = offset_;
    const size_t end = RingMemory::record_end(start, length);
    if (end >= claim_at_) [[unlikely]]
      return false;
    copy_few_bytes(ring.data + start + RingMemory::kHeaderSize, payload, length);
    publish(ring, start, end, tag, length);
    return true;
  }

  // Where the last record ended. The reader is done with it once consumed() has reached this.
  [[nodiscard]] uint64_t position() const { return lap_ + offset_; }

  // Sequentially consistent, for a writer that has announced its sleep. Pairs with RingReader::publish.
  [[nodiscard]] uint64_t consumed() const { return ring_.consumed->load(); }

  // The value of consumed() on which the last refusal rested.
  [[nodiscard]] uint64_t last_seen() const { return last_seen_; }

 private:
  // Lines are claimed when fewer than the first are left, and then as many more as the second.
  static constexpr size_t kLeastClaimed = 512;
  static constexpr size_t kClaimStep = 1024;

  [[gnu::always_inline]] void publish(RingMemory ring, size_t start, size_t next, uint32_t tag, size_t length) {
    ring.header(next).store(0, std::memory_order_relaxed);
    ring.header(start).store(uint64_t{tag} << 32 | length, std::memory_order_release);  // pairs with RingReader::peek
    offset_ = next;
  }

  // The next record is likely to be as long as the last. Only a ring that is wholly this lap's has its slack free.
  [[gnu::noinline]] void claim_ahead(size_t record_size) {
    const size_t wanted = offset_ + record_size + kLeastClaimed + kClaimStep;
    if (wanted > limit_ && limit_ < ring_.size) look_for_room();
    const size_t free_end = limit_ == ring_.size ? RingMemory::footprint(ring_.size) : limit_;
    const size_t start = std::max(claimed_, align_up(offset_ + 1, kCacheLine));
    claimed_ = std::max(start, std::min(wanted, free_end) / kCacheLine * kCacheLine);
    if (claimed_ != start) claim_lines(ring_.data + start, claimed_ - start);
    claim_at_ = wanted <= free_end ? std::min(limit_, wanted - kLeastClaimed) : limit_;
    if (RingMemory::max_payload(ring_.size) < kFewBytes) claim_at_ = 0;  // which keeps write_few out
  }

  void look_for_room() {
    last_seen_ = consumed();
    update_limit();
  }

  bool find_room(size_t length) {
    look_for_room();
    // A new lap needs its first header to have been read.
    return has_room(length) || (RingMemory::record_end(offset_, length) >= ring_.size && last_seen_ > lap_);
  }

  size_t start_lap() {
    lap_ += ring_.size;
    claimed_ = claim_at_ = 0;
    update_limit();
    return 0;
  }

  void update_limit() { limit_ = std::min<uint64_t>(ring_.size, last_seen_ + ring_.size - lap_); }

  RingMemory ring_;
  size_t offset_ = 0;
  size_t limit_ = 0;     // of the offsets that may be written in this lap
  size_t claim_at_ = 0;  // never beyond the limit
  size_t claimed_ = 0;
  uint64_t lap_ = 0;  // the position at which this lap began
  uint64_t last_seen_ = 0;
};

class RingReader {
 public:
  struct Record {
    static Record of(uint64_t header) { return {uint32_t(header >> 32), uint32_t(header)}; }
    explicit operator bool() const { return tag != 0; }

    uint32_t tag;
    uint32_t length;
  };

  RingReader() = default;
  explicit RingReader(const RingMemory& ring) : ring_(ring), publish_at_(ring.size / 4) {}

  // Check the length against max_payload before using it: the writer is another process.
  [[nodiscard]] Record peek() const {
    return Record::of(ring_.header(offset_).load(std::memory_order_acquire));  // pairs with RingWriter::commit
  }

  [[nodiscard]] Bytes payload(Record record) const {
    return {ring_.data + offset_ + RingMemory::kHeaderSize, record.length};
  }

  // Steps past a record. True if it is time to publish.
  [[nodiscard]] bool pop(Record record) {
    offset_ = RingMemory::record_end(offset_, record.length);
    if (offset_ < publish_at_) [[likely]]
      return false;
    if (offset_ >= ring_.size) {
      offset_ = 0;
      lap_ += ring_.size;
    }
    return true;
  }

  [[nodiscard]] uint64_t position() const { return lap_ + offset_; }

  // Gives the room back. Sequentially consistent, so that the caller can then look for a sleeping writer.
  void publish() {
    ring_.consumed->store(position());
    publish_at_ = std::min(ring_.size, offset_ + ring_.size / 4);
  }

  // Tells the writer that nothing more will be read, so that it can take back whatever its records point to.
  void leave() const { ring_.consumed->store(UINT64_MAX / 2); }

 private:
  RingMemory ring_;
  size_t offset_ = 0;
  size_t publish_at_ = 0;
  uint64_t lap_ = 0;
};

}  // namespace weft::ucs
