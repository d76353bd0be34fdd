// The slow paths of the worker's lock: moving the bias.
#include "ucs/sync/biased_lock.h"

#include <sched.h>

#include <new>
#include <thread>

namespace weft::ucs {
namespace {

using namespace std::chrono_literals;

// Withdrawing a bias costs a few microseconds, which this many uncontended calls pay for.
constexpr unsigned kStreakForBias = 128;
// Long against a change of holder, and short against a time slice.
constexpr Duration kLease = 200us;
// A holder that makes no call for this long is doing something else.
constexpr Duration kProbeTime = 1us;

}  // namespace

BiasedLock::BiasedLock(ThreadMode mode, bool can_bias) : seats_threads_(can_bias && mode == ThreadMode::kMulti) {
  if (can_bias && !seats_threads_) grant(&anybody_);
}

void BiasedLock::lock_slowly() {
  const uintptr_t thread = current_thread();
  const Seat* biased = bias_.load(std::memory_order_acquire);  // pairs with grant
  const bool queues = biased != &nobody_ && !biased->admits(thread);
  if (queues) {
    queue_.lock();
    await_end_of_lease();
  }

  mutex_.lock();
  Seat* seat = bias_.load(std::memory_order_acquire);  // pairs with resign
  if (!seat->admits(thread)) {
    withdraw();
    streak_ = last_thread_ == thread ? streak_ + 1 : 0;
    last_thread_ = thread;
    const bool others_queue = queues && queue_.length() > 1;
    seat = seats_threads_ && (others_queue || streak_ >= kStreakForBias) ? seat_of(thread) : nullptr;
  }
  if (seat != nullptr) move_into(seat);
  if (queues) queue_.unlock();
}

void BiasedLock::await_end_of_lease() {
  const Time end = after(kLease);
  for (;;) {
    const uint32_t resignations = resignations_.load(std::memory_order_acquire);  // pairs with resign
    Seat* seat = bias_.load(std::memory_order_acquire);
    if (seat == &nobody_ || now() >= end || !is_busy(*seat)) return;
    if (bias_.load(std::memory_order_relaxed) == seat) futex_wait(resignations_, resignations, end);
  }
}

bool BiasedLock::is_busy(Seat& seat) {
  uint8_t empty = kEmpty;
  seat.taken.compare_exchange_strong(empty, kProbe, std::memory_order_relaxed);
  for (const Time end = after(kProbeTime); now() < end;) cpu_relax();
  return seat.taken.load(std::memory_order_relaxed) != kProbe;
}

// With the mutex held. Afterwards no seat is in use, and the result is the one that had the bias, or null.
BiasedLock::Seat* BiasedLock::withdraw() {
  // The holder resigns without the mutex, so only an exchange tells who withdrew the bias.
  if (bias_.load(std::memory_order_acquire) == &nobody_) return held_ = nullptr;  // pairs with resign
  Seat* seat = bias_.exchange(&nobody_, std::memory_order_acquire);
  if (seat == &nobody_) return held_ = nullptr;

  heavy_fence(FenceScope::kProcess);  // pairs with try_biased: it sees the withdrawal, or we see the seat taken
  for (unsigned tries = 0; seat->taken.load(std::memory_order_acquire) == kTaken; ++tries) {  // pairs with leave
    if (tries < 100) {
      cpu_relax();
    } else if (tries < 110) {
      sched_yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(std::min(tries - 100, 1000U)));
    }
  }
  held_ = nullptr;
  return seat;
}

void BiasedLock::grant(Seat* seat) {
  held_ = seat;
  bias_.store(seat, std::memory_order_release);  // pairs with try_biased
}

// Trades the mutex for the seat.
void BiasedLock::move_into(Seat* seat) {
  seat->enter();
  grant(seat);
  streak_ = 0;
  mutex_.unlock();
}

// Null if there is no memory for one: the thread then goes on with the mutex. A thread that has ended leaves its seat
// to the next one with the same stack, so the seats are as many as the threads that ever ran together.
BiasedLock::Seat* BiasedLock::seat_of(uintptr_t thread) {
  for (Seat& seat : seats_) {
    if (seat.admits(thread)) return &seat;
  }
  try {
    return &seats_.emplace_front(~uintptr_t{0}, thread);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void BiasedLock::resign() {
  Seat* const seat = held_;
  Seat* expected = seat;
  bias_.compare_exchange_strong(expected, &nobody_, std::memory_order_release);  // pairs with withdraw
  seat->leave();
  resignations_.fetch_add(1, std::memory_order_release);  // pairs with await_end_of_lease
  futex_wake(resignations_);
}

BiasedLock::Borrowed::Borrowed(BiasedLock& lock) : lock_(lock) {
  lock_.mutex_.lock();
  seat_ = lock_.withdraw();
}

BiasedLock::Borrowed::~Borrowed() {
  if (seat_ != nullptr) lock_.grant(seat_);
  lock_.mutex_.unlock();
}

}  // namespace weft::ucs
