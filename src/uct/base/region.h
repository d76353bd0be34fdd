// A registered range of memory, and its packed key.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "ucs/memory/mapping.h"
#include "uct/base/envelope.h"
#include "uct/base/gpu/gpu.h"

namespace weft::uct {

// What a peer may do, and where. These are the fields of a packed key.
struct Range {
  static constexpr uint16_t kDeviceAtomics = 1 << 15;  // these two are among the flags
  static constexpr unsigned kTypeShift = 8;

  [[nodiscard]] MemoryType type() const { return MemoryType(flags >> kTypeShift & 15); }
  [[nodiscard]] bool has_device_atomics() const { return (flags & kDeviceAtomics) != 0; }
  [[nodiscard]] bool covers(uint64_t address, uint64_t bytes) const {
    return address - origin <= length && bytes <= length - (address - origin);  // an address below the origin wraps
  }

  // kAccess, saying which of the two is wrong, unless it covers the bytes and grants the right.
  Status check(uint64_t address, uint64_t bytes, uint32_t right) const;

  bool operator==(const Range&) const = default;

  uint64_t key = 0;
  uint64_t origin = 0;  // the remote address of the first byte
  uint64_t length = 0;
  uint16_t access = 0;        // WEFT_ACCESS_ bits
  uint16_t flags = 0;         // WEFT_MEMORY_ bits
  uint32_t misalignment = 0;  // of the first byte's own address, from 8 bytes
};

inline constexpr EnvelopeKind kKeyEnvelope{.tag = 0xb3, .version = 1, .name = "key"};

// The parts point into `packed`.
Result<Parts> unpack_key(Bytes packed, Range& range);

class Region : public weft_memory, public std::enable_shared_from_this<Region> {
 public:
  Region(Context& context, std::byte* data, const Range& range, const MemoryInfo& memory)
      : context_(context), data_(data), range_(range), memory_(memory) {}

  // Keeps the object, though not its memory. Null gives null.
  static std::shared_ptr<const Region> keep(const Region* region) {
    return region != nullptr ? region->shared_from_this() : nullptr;
  }

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] const Range& range() const { return range_; }
  [[nodiscard]] const MemoryInfo& memory() const { return memory_; }
  [[nodiscard]] Gpu* gpu() const { return memory_.gpu; }
  [[nodiscard]] bool is_unpinned() const { return (range_.flags & WEFT_MEMORY_UNPINNED) != 0; }
  [[nodiscard]] bool may_have_holes() const { return is_unpinned() && gpu() == nullptr; }
  [[nodiscard]] std::string_view sole_device() const { return sole_device_; }

  // By integer arithmetic, as a region may be the whole address space from null.
  [[nodiscard]] std::byte* at(uint64_t remote_address) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(data_) + (remote_address - range_.origin));
  }
  [[nodiscard]] std::byte* data() const { return data_; }

  // Does an atomic for a peer, and returns the old value.
  Result<uint64_t> apply(std::byte* word, const weft_atomic_t& atomic) const;

  // `start()` gives its GPU some work on it for a peer. A release waits for that work, and refuses any later.
  template <class Start>
  Status start_gpu_work(Start start) const {
    const std::lock_guard lock(gpu_mutex_);
    if (life_.load() != kAlive) return fail(Status::kAccess, "key 0x%" PRIx64 " was released while in use", range_.key);
    has_had_gpu_work_ = true;
    return start();
  }

  // Null if that transport has none.
  [[nodiscard]] const MemoryDomain::Registration* registration(TransportCode code) const;

  // Returns the length.
  Result<size_t> pack_key(MutableBytes buffer) const;

  // Holds kAlive until the region is released.
  static constexpr uint64_t kAlive = 1;
  [[nodiscard]] const std::atomic<uint64_t>& life() const { return life_; }

 private:
  friend class RegionTable;

  void finish_gpu_work() const;

  struct DomainRegistration {
    TransportCode code;
    std::unique_ptr<MemoryDomain::Registration> registration;
  };

  Context& context_;
  std::byte* data_;
  Range range_;
  MemoryInfo memory_;
  std::string_view sole_device_;  // empty for all
  std::atomic<uint64_t> life_ = kAlive;
  std::unique_ptr<MemoryDomain::Allocation> allocation_;
  std::vector<DomainRegistration> registrations_;
  MemoryDomain::Registration* atomics_ = nullptr;  // the one whose device does them
  mutable std::mutex gpu_mutex_;
  mutable bool has_had_gpu_work_ = false;
};

}  // namespace weft::uct
