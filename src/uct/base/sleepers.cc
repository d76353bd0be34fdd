// Spins, yields and sleeps on a worker.
#include "uct/base/sleepers.h"

#include <poll.h>
#include <sched.h>

#include "uct/base/worker.h"

namespace weft::uct {
namespace {

// Reading the clock costs as much as several polls.
constexpr int kPollsPerClockRead = 16;

// After this, the peer may be waiting for this very core.
constexpr Duration kSpinBeforeYield = std::chrono::microseconds(2);

}  // namespace

// The lead, from the first time that a waiter finds nothing to do until its wait ends.
class Sleepers::Lead {
 public:
  explicit Lead(Sleepers& sleepers) : sleepers_(sleepers) {}
  Lead(const Lead&) = delete;
  Lead& operator=(const Lead&) = delete;

  ~Lead() {
    if (!taken_) return;
    const Worker::Call call(sleepers_.worker_);
    sleepers_.leader_.store(0, std::memory_order_relaxed);
    if (sleepers_.has_followers_) sleepers_.wake_all();
  }

  bool take() {
    if (taken_ || sleepers_.worker_.thread_mode() != ucs::ThreadMode::kMulti) return true;
    uintptr_t leader = 0;
    taken_ = sleepers_.leader_.compare_exchange_strong(leader, ucs::current_thread(), std::memory_order_relaxed);
    return taken_ || leader == ucs::current_thread();  // a condition may itself wait
  }

 private:
  Sleepers& sleepers_;
  bool taken_ = false;
};

Status Sleepers::open() {
  wakeup_ = WEFT_TRY(ucs::Wakeup::create());
  descriptors_ = WEFT_TRY(ucs::PollSet::create());
  return descriptors_.add(wakeup_.fd(), EPOLLIN, nullptr);
}

Status Sleepers::check_may_wait() const {
  if (!worker_.is_progressing_here()) return Status::kOk;
  return fail(Status::kInvalid,
              "a callback cannot wait on its own worker, as later callbacks run only after it returns");
}

Status Sleepers::wait(weft_condition_t done, void* arg, Duration timeout) {
  const uint32_t at_start = happenings_.load(std::memory_order_relaxed);
  uint32_t seen = 0;
  uint32_t round = 0;
  const auto is_over = [&] {
    round = rounds_.load(std::memory_order_acquire);     // pairs with interrupt
    seen = happenings_.load(std::memory_order_acquire);  // pairs with after_progress
    return done != nullptr ? done(arg) != 0 : seen != at_start;
  };
  if (is_over()) return Status::kOk;
  WEFT_TRY(check_may_wait());

  Lead lead(*this);
  std::optional<Time> deadline;
  Time idle_since = ucs::kNever;
  for (int polls = kPollsPerClockRead;;) {
    for (int i = 0; i < polls; ++i) {
      if (worker_.progress() != 0) idle_since = ucs::kNever;
      if (is_over()) return Status::kOk;
    }
    const Time time = ucs::now();
    if (!deadline) deadline = ucs::after(time, timeout);
    if (time >= *deadline) return fail(Status::kTimedOut, "the wait ended after %g s", ucs::to_seconds(timeout));

    const bool was_busy = idle_since == ucs::kNever;
    if (was_busy) idle_since = time;
    const Duration idle = time - idle_since;
    polls = idle < kSpinBeforeYield ? kPollsPerClockRead : 1;
    if (was_busy) continue;

    if (!lead.take()) {
      follow(seen, round, *deadline);
    } else if (idle >= worker_.limits().spin_time) {
      sleep(seen, round, *deadline);
    } else if (idle >= kSpinBeforeYield) {
      sched_yield();
    }
    if (is_over()) return Status::kOk;  // before queueing for the lock again
  }
}

void Sleepers::sleep(uint32_t seen, uint32_t round, Time deadline) {
  const Worker::Call call(worker_);
  if (happenings_.load(std::memory_order_relaxed) != seen) return;
  if (worker_.is_progressing()) {  // another thread is in a callback, and nothing can be armed under it
    await_end_of_progress_ = true;
    return sleep_on_futex(round, deadline);
  }
  if (!try_arm()) return;
  leader_asleep_ = true;
  {
    const ucs::BiasedLock::Released released(worker_.lock());
    ucs::wait_for_events(descriptors_.fd(), POLLIN, deadline);
  }
  leader_asleep_ = false;
  armed_ = armed_by_caller_;
}

void Sleepers::follow(uint32_t seen, uint32_t round, Time deadline) {
  const Worker::Call call(worker_);
  if (happenings_.load(std::memory_order_relaxed) != seen || leader_.load(std::memory_order_relaxed) == 0) return;
  // This thread may have met back-pressure since the leader armed.
  if (armed_ && (worker_.is_progressing() || !worker_.arm_interfaces())) return wake_all();
  sleep_on_futex(round, deadline);
}

void Sleepers::sleep_on_futex(uint32_t round, Time deadline) {
  has_followers_ = true;
  worker_.lock().unlock_idle();
  ucs::futex_wait(rounds_, round, deadline);
  worker_.lock().lock();
}

Status Sleepers::arm() {
  const Worker::Call call(worker_);
  if (worker_.is_progressing() || !try_arm()) return Status::kBusy;
  armed_by_caller_ = true;
  return Status::kOk;
}

bool Sleepers::try_arm() {
  if (!leader_asleep_) wakeup_.clear();  // first, so that whatever comes after the checks rings it again
  if (!worker_.arm_interfaces()) return false;
  armed_ = true;
  return true;
}

void Sleepers::wake_all() {
  if (std::exchange(armed_, false)) wakeup_.ring();
  armed_by_caller_ = await_end_of_progress_ = false;
  if (!std::exchange(has_followers_, false)) return;
  rounds_.fetch_add(1, std::memory_order_release);
  ucs::futex_wake(rounds_);
}

void Sleepers::interrupt() {
  const int saved_errno = errno;
  rounds_.fetch_add(1, std::memory_order_release);  // pairs with wait, whose condition then sees the caller's stores
  ucs::futex_wake(rounds_);
  wakeup_.ring();
  errno = saved_errno;
}

}  // namespace weft::uct
