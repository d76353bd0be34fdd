// The lock of a worker, in every thread mode.
//
// The lock is biased towards a seat. A thread that the seat admits takes the lock with plain stores: it marks the seat
// taken, then checks that the bias still stands. Any other thread takes a mutex, withdraws the bias, runs a heavy fence
// and waits for the seat to empty. So the whole cost falls on the newcomer.
//
// In the single and serialized modes there is one seat, which admits every caller, and only a borrower ever withdraws
// the bias. In multi, each thread has its own seat:
//   - the bias goes to a thread that takes the mutex many times in a row;
//   - threads that want it while its holder is busy sleep in a queue, and get it in turn, each for a lease, so that the
//     worker's cache lines move once a lease instead of once a call;
//   - a holder that has nothing to do gives it up at once.
// Where heavy fences are denied there is never a bias, and every mode uses the mutex. test/model checks the handshake.
#pragma once

#include <atomic>
#include <cstdint>
#include <forward_list>

#include "ucs/sync/fence.h"
#include "ucs/sync/futex.h"
#include "ucs/sync/thread_mode.h"
#include "ucs/sys/cpu.h"

namespace weft::ucs {

class BiasedLock {
  struct Seat;

 public:
  // `can_bias` is the result of enable_heavy_fence(FenceScope::kProcess).
  BiasedLock(ThreadMode mode, bool can_bias);

  [[gnu::always_inline]] void lock() {
    if (try_biased() == nullptr) [[unlikely]]
      lock_slowly();
  }

  // Takes the lock if that needs no more than plain stores. Either unlock() or leaving the seat releases it.
  [[gnu::always_inline]] Seat* try_biased() {
    Seat* seat = bias_.load(std::memory_order_acquire);  // pairs with grant
    if (!seat->admits(current_thread())) [[unlikely]]
      return nullptr;
    return try_seat(seat);
  }

  // For a seat that is known to admit the caller.
  [[gnu::always_inline]] Seat* try_seat(Seat* seat) {
    seat->enter();
    light_fence();  // pairs with the heavy fence in withdraw
    if (bias_.load(std::memory_order_acquire) == seat) [[likely]]
      return seat;
    seat->leave();
    return nullptr;
  }

  [[gnu::always_inline]] void unlock() {
    if (held_ != nullptr) [[likely]] {
      held_->leave();
    } else {
      mutex_.unlock();
    }
  }

  // Unlocks after a call that found nothing to do.
  void unlock_idle() {
    if (queue_.length() != 0 && held_ != nullptr) [[unlikely]]
      return resign();
    unlock();
  }

  // Holds the lock from any thread, whatever the mode, and leaves the bias as it was. The holder must not unlock().
  class Borrowed {
   public:
    explicit Borrowed(BiasedLock& lock);
    Borrowed(const Borrowed&) = delete;
    Borrowed& operator=(const Borrowed&) = delete;
    ~Borrowed();

   private:
    BiasedLock& lock_;
    Seat* seat_;
  };

  // Lets go of the lock for a scope, such as a user's callback. Anything may have changed afterwards.
  class Released {
   public:
    [[gnu::always_inline]] explicit Released(BiasedLock& lock) : lock_(lock), seat_(lock.held_) { lock_.unlock(); }
    Released(const Released&) = delete;
    Released& operator=(const Released&) = delete;
    [[gnu::always_inline]] ~Released() {
      if (seat_ == nullptr || lock_.try_seat(seat_) == nullptr) [[unlikely]]
        lock_.lock_slowly();
    }

   private:
    BiasedLock& lock_;
    Seat* seat_;
  };

 private:
  enum : uint8_t { kEmpty, kTaken, kProbe };

  // A seat is never handed to another thread: one that was descheduled on its way in may still write to it.
  struct Seat {
    Seat(uintptr_t thread_mask, uintptr_t masked_thread) : mask(thread_mask), thread(masked_thread) {}

    [[nodiscard]] bool admits(uintptr_t caller) const { return (caller & mask) == thread; }
    void enter() { taken.store(kTaken, std::memory_order_relaxed); }
    void leave() { taken.store(kEmpty, std::memory_order_release); }  // pairs with withdraw

    const uintptr_t mask;
    const uintptr_t thread;
    // A waiter turns kEmpty into kProbe, which means the same, to see whether a visit overwrites it.
    std::atomic<uint8_t> taken = kEmpty;
  };

  void lock_slowly();
  void await_end_of_lease();
  static bool is_busy(Seat& seat);
  Seat* withdraw();
  void grant(Seat* seat);
  void move_into(Seat* seat);
  Seat* seat_of(uintptr_t thread);
  void resign();

  std::atomic<Seat*> bias_ = &nobody_;
  Seat* held_ = nullptr;  // the seat of whoever holds the lock; null if it holds the mutex
  Seat anybody_{0, 0};
  Turnstile queue_;
  Seat nobody_{0, 1};

  Mutex mutex_;  // guards what follows, and every change to bias_ but a resignation
  const bool seats_threads_;
  uintptr_t last_thread_ = 0;
  unsigned streak_ = 0;
  std::forward_list<Seat> seats_;
  FutexWord resignations_ = 0;
};

}  // namespace weft::ucs
