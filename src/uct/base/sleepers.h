// Waiting on a worker, by any number of threads, with no lost wake-up.
//
// One waiter leads: it polls, then arms the worker and sleeps on its descriptor. The others follow: they sleep on a
// futex, and all wake whenever anything happens or the leader leaves.
#pragma once

#include <atomic>

#include "ucs/sync/futex.h"
#include "ucs/sys/descriptor.h"
#include "uct/base/common.h"

namespace weft::uct {

class Sleepers {
 public:
  explicit Sleepers(Worker& worker) : worker_(worker) {}
  Status open();

  // These two take the worker's lock themselves.
  Status check_may_wait() const;
  Status wait(weft_condition_t done, void* arg, Duration timeout);
  Status arm();

  // The rest of the worker calls these with its lock held.
  [[nodiscard]] bool any() const { return armed_ || has_followers_; }
  void count_happenings(unsigned events) {
    // Pairs with wait, which then sees what the callbacks did.
    happenings_.store(happenings_.load(std::memory_order_relaxed) + events, std::memory_order_release);
  }
  void after_progress(unsigned events) {
    if (events != 0) count_happenings(events);
    if (events != 0 || await_end_of_progress_) wake();
  }
  void wake() {
    if (any()) [[unlikely]]
      wake_all();
  }

  // From any thread or signal handler, with no lock.
  void interrupt();

  [[nodiscard]] const ucs::PollSet& descriptors() const { return descriptors_; }
  [[nodiscard]] const ucs::Wakeup& wakeup() const { return wakeup_; }

 private:
  class Lead;

  void wake_all();
  bool try_arm();
  void sleep(uint32_t seen, uint32_t round, Time deadline);
  void follow(uint32_t seen, uint32_t round, Time deadline);
  void sleep_on_futex(uint32_t round, Time deadline);

  bool armed_ = false;
  bool armed_by_caller_ = false;  // and not only for the leader's sleep
  bool has_followers_ = false;
  bool await_end_of_progress_ = false;
  bool leader_asleep_ = false;
  std::atomic<uint32_t> happenings_ = 0;
  std::atomic<uintptr_t> leader_ = 0;
  ucs::FutexWord rounds_ = 0;  // changes whenever the followers are to wake

  Worker& worker_;
  ucs::Wakeup wakeup_;
  ucs::PollSet descriptors_;
};

}  // namespace weft::uct
