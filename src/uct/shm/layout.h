// What processes share. Any change here needs a new kWireVersion.
//
//   a ledger, one for each context      whether its process lives, and which of its registrations do
//   an inbox, one for each worker       its doorbell, then the bulk buffers that it sends from
//   a channel, one for each endpoint    two lanes, each with a ring; made when the endpoint is first used
#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "ucs/datastruct/ring.h"
#include "uct/base/gpu/gpus.h"

namespace weft::uct::shm {

using ucs::kFalseSharingRange;

static_assert(std::atomic<uint64_t>::is_always_lock_free && std::atomic<uint32_t>::is_always_lock_free);

struct Ledger {
  static constexpr size_t kSlots = 1 << 17;

  // A robust futex that the context's thread holds, so the kernel itself marks it when the process ends.
  alignas(kFalseSharingRange) std::atomic<uint32_t> life;
  std::atomic<uint32_t> slots_backed;  // the rest have no pages yet

  // Each holds the stamp of the registration that has it, and zero once that is released.
  alignas(kFalseSharingRange) std::array<std::atomic<uint64_t>, kSlots> stamps;
};

struct Inbox {
  static constexpr size_t kBulkOffset = 4096;

  // Each bit stands for some of the rings that the worker does not poll.
  alignas(kFalseSharingRange) std::atomic<uint64_t> doorbell;
  std::atomic<uint32_t> asleep;  // whoever clears it writes to the worker's eventfd

  alignas(kFalseSharingRange) std::atomic<uint32_t> closed;
};

inline constexpr size_t kMaxFrame = (32 << 10) + kFrameOverhead;

// A put or get that both processes work on: see shared_copy.h.
struct alignas(ucs::kCacheLine) CopyJob {
  std::atomic<uint64_t> unclaimed;  // the first and the end unit, in the low and high halves
  std::atomic<uint32_t> helped;     // units that the helper has claimed and is done with
  std::atomic<uint16_t> trouble;
  uint16_t is_put;
  iovec chunk;  // the helper's present part of the initiator's buffer, which the kernel reads from here
  uint64_t key;
  uint64_t remote_address;
  uint64_t initiator_address;
  uint64_t length;
};

struct Lane {
  static constexpr size_t kJobs = 4;

  // The reader's bit in its doorbell, or zero while it polls the ring. The writer reads it after every record.
  alignas(kFalseSharingRange) std::atomic<uint64_t> bell;

  alignas(kFalseSharingRange) std::atomic<uint64_t> consumed;
  std::atomic<uint32_t> writer_waits;  // for room, or for a helper

  alignas(kFalseSharingRange) std::array<CopyJob, kJobs> jobs;
};

// The lanes' rings follow, in the same order.
struct Channel {
  static constexpr size_t size(size_t ring_size) { return sizeof(Channel) + 2 * ucs::RingMemory::footprint(ring_size); }

  std::array<Lane, 2> lanes;  // from the side that connected, and back
};

static_assert(sizeof(CopyJob) == 64 && sizeof(Channel) == 1024 && sizeof(Inbox) <= Inbox::kBulkOffset);

// A record's tag is one of these, plus the frame's type.
enum RecordKind : uint32_t {
  kInline = ExpressLane::kTagBase,
  kBulk = 2 << 16,  // holds a BulkRecord
  kHelp = 3 << 16,  // empty, with a job's index instead of a type
};

struct BulkRecord {
  uint32_t offset;  // in the writer's inbox
  uint32_t length;
};

// A place in a ledger, and what it holds while the registration lasts.
struct Stamp {
  uint64_t slot;
  uint64_t value;
};

// The transport's part of a packed key.
struct KeyPart {
  Stamp region;
  uint64_t address;  // in the owner's process
  Stamp segment;     // of the allocation that holds the range; zeros for private memory
  uint64_t segment_offset;
};

// Takes its place for GPU memory.
struct GpuKeyPart {
  Stamp region;
  uint64_t address;
  GpuShare share;
};

}  // namespace weft::uct::shm
