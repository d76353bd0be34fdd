// Sleeping on a word of this process's memory, and the two plain locks that are built on it.
#pragma once

#include <atomic>
#include <cstdint>

#include "ucs/sys/clock.h"

namespace weft::ucs {

using FutexWord = std::atomic<uint32_t>;

inline constexpr uint32_t kEveryChannel = ~0U;

// Sleeps while the word holds `expected`, and may return early. A wake reaches sleepers that share one of its channels.
void futex_wait(const FutexWord& word, uint32_t expected, Time deadline = kNever, uint32_t channels = kEveryChannel);
void futex_wake(const FutexWord& word, int sleepers = INT32_MAX, uint32_t channels = kEveryChannel);

// Spins for about as long as a critical section lasts, then sleeps: a descheduled holder costs the others no CPU.
class Mutex {
 public:
  void lock() {
    if (!try_lock()) lock_contended();
  }

  bool try_lock() {
    uint32_t expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);  // pairs with unlock
  }

  void unlock() {
    if (state_.exchange(kFree, std::memory_order_release) == kHeldWithSleepers) futex_wake(state_, 1);
  }

 private:
  enum : uint32_t { kFree, kHeld, kHeldWithSleepers };

  void lock_contended();

  FutexWord state_ = kFree;
};

// Lets threads through one at a time, strictly in the order in which they came. They sleep meanwhile. It orders turns,
// not memory.
class Turnstile {
 public:
  void lock();
  void unlock();

  // Those in the queue, and the one whose turn it is.
  [[nodiscard]] uint32_t length() const {
    return next_ticket_.load(std::memory_order_relaxed) - serving_.load(std::memory_order_relaxed);
  }

 private:
  std::atomic<uint32_t> next_ticket_ = 0;
  FutexWord serving_ = 0;
};

}  // namespace weft::ucs
