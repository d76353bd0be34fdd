// Carries the ranges whose pages have changed to whoever keeps records about them.
//
// A producer may be inside free(), or be what a thread inside free() is waiting for. So the queue has a fixed size, and
// its lock is never held across anything that could allocate, free or take another lock.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "ucs/datastruct/list.h"
#include "ucs/memory/address_space.h"
#include "ucs/sync/futex.h"

namespace weft::ucs {

class ChangeQueue : public ListNode<> {
 public:
  static constexpr size_t kCapacity = 1024;

  // From here on the queue counts as having changes, and a consumer waits for close().
  void open() {
    mutex_.lock();
    has_changes_.store(true);  // pairs with has_changes
  }

  // A full queue widens its last range: it may report too much, but never too little.
  void push(AddressRange range) {
    if (size_ < kCapacity) {
      ranges_[size_++] = range;
    } else {
      ranges_.back() = ranges_.back().with(range);
    }
  }

  void close() {
    mutex_.unlock();
    ring();
  }

  [[nodiscard]] bool has_changes() const { return has_changes_.load(); }

  // Consumers take turns under a lock of their own. The order is not kept.
  template <class Apply>
  void drain(Apply apply) {
    for (std::array<AddressRange, 32> batch; has_changes();) {
      for (const AddressRange range : take(batch)) apply(range);
    }
  }

  // To sleep without missing a ring: read rings(), do the work, then wait.
  [[nodiscard]] uint32_t rings() const { return rings_.load(); }
  void wait(uint32_t rings, Time deadline) const { futex_wait(rings_, rings, deadline); }
  void ring() {
    ++rings_;
    futex_wake(rings_);
  }

 private:
  std::span<AddressRange> take(std::span<AddressRange> space) {
    const std::lock_guard lock(mutex_);
    const size_t count = std::min(size_, space.size());
    size_ -= count;
    std::copy_n(ranges_.begin() + size_, count, space.begin());
    has_changes_.store(size_ != 0);
    return space.first(count);
  }

  std::atomic<bool> has_changes_ = false;
  FutexWord rings_ = 0;
  Mutex mutex_;
  size_t size_ = 0;
  std::array<AddressRange, kCapacity> ranges_;
};

}  // namespace weft::ucs
