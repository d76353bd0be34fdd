// The futex calls, and the slow halves of the plain locks.
#include "ucs/sync/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ucs/sys/cpu.h"

namespace weft::ucs {
namespace {

constexpr int kMutexSpins = 32;

uint32_t channel_of(uint32_t ticket) { return 1U << (ticket % 32); }

}  // namespace

void futex_wait(const FutexWord& word, uint32_t expected, Time deadline, uint32_t channels) {
  const timespec until = to_timespec(deadline.time_since_epoch());  // the bitset form takes CLOCK_MONOTONIC
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline == kNever ? nullptr : &until, nullptr,
          channels);
}

void futex_wake(const FutexWord& word, int sleepers, uint32_t channels) {
  syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, sleepers, nullptr, nullptr, channels);
}

void Mutex::lock_contended() {
  for (int spin = 0; spin < kMutexSpins; ++spin) {
    cpu_relax();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  while (state_.exchange(kHeldWithSleepers, std::memory_order_acquire) != kFree) {  // pairs with unlock
    futex_wait(state_, kHeldWithSleepers);
  }
}

// Both are sequentially consistent: either unlock sees the new ticket, or its holder sees that it is being served.
void Turnstile::lock() {
  const uint32_t ticket = next_ticket_.fetch_add(1);
  for (uint32_t serving = 0; (serving = serving_.load()) != ticket;) {
    futex_wait(serving_, serving, kNever, channel_of(ticket));
  }
}

void Turnstile::unlock() {
  const uint32_t next = serving_.fetch_add(1) + 1;
  if (next != next_ticket_.load()) futex_wake(serving_, INT32_MAX, channel_of(next));
}

}  // namespace weft::ucs
