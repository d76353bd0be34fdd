// An epoll set, with one timerfd in it for all the timers.
#include "ucs/async/event_loop.h"

#include <sys/timerfd.h>

namespace weft::ucs {

Status Watch::start(int fd, uint32_t events) {
  if (active() && fd == fd_) {
    loop_.descriptors_.change(fd, events, this);
    return Status::kOk;
  }
  stop();
  WEFT_TRY(loop_.descriptors_.add(fd, events, this));
  fd_ = fd;
  return Status::kOk;
}

void Watch::stop() {
  if (!active()) return;
  loop_.descriptors_.remove(std::exchange(fd_, -1));
  for (epoll_event& event : loop_.ready_) {
    if (event.data.ptr == this) event.data.ptr = nullptr;
  }
}

void Timer::start(Duration delay) {
  deadline_ = after(delay);
  loop_.timers_.push_back(*this);
  loop_.wake_by(deadline_);
}

Status EventLoop::open() {
  descriptors_ = WEFT_TRY(PollSet::create());
  alarm_ = WEFT_TRY(Descriptor::adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "a timer"));
  return alarm_watch_.start(alarm_.get());
}

Status EventLoop::dispatch() {
  ready_ = descriptors_.ready(space_);
  for (const epoll_event& event : ready_) {
    if (auto* watch = static_cast<Watch*>(event.data.ptr)) run(watch->on_ready_);
  }
  ready_ = {};
  return std::exchange(failure_, {}).raise();
}

// One handler that runs out of memory must not cost the others their turn.
void EventLoop::run(Action handler) {
  failure_.capture(without_exceptions([&] {
    handler();
    return Status::kOk;
  }));
}

void EventLoop::wake_by(Time deadline) {
  if (deadline >= alarm_time_) return;
  alarm_time_ = deadline;
  const itimerspec setting{.it_interval = {}, .it_value = to_timespec(deadline.time_since_epoch())};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void EventLoop::expire_timers() {
  const itimerspec off{};
  timerfd_settime(alarm_.get(), 0, &off, nullptr);  // which also makes it unreadable
  alarm_time_ = kNever;

  const Time time = now();
  Time next = kNever;
  List<Timer, Timer> due;
  for (Timer& timer : timers_) {
    if (timer.deadline_ <= time) {
      due.push_back(timer);
    } else {
      next = std::min(next, timer.deadline_);
    }
  }
  wake_by(next);
  while (Timer* timer = due.pop_front()) run(timer->on_expiry_);
}

}  // namespace weft::ucs
