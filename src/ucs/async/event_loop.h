// Descriptors and timers that one owner wants served while its caller is away. The owner provides the locking.
//
// Handlers run only inside dispatch(), so once a Watch or Timer is stopped or destroyed, its handler will not run. A
// handler may stop or destroy any of them, its own included.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ucs/datastruct/callback_queue.h"
#include "ucs/datastruct/list.h"
#include "ucs/sys/clock.h"
#include "ucs/sys/descriptor.h"

namespace weft::ucs {

class EventLoop;

// Declare it after the descriptor that it watches, so that it stops before that is closed.
class Watch {
 public:
  Watch(EventLoop& loop, Action on_ready) : loop_(loop), on_ready_(on_ready) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { stop(); }

  // Level-triggered; errors and hang-ups count as ready. Starting again changes the events.
  Status start(int fd, uint32_t events = EPOLLIN);
  void stop();
  [[nodiscard]] bool active() const { return fd_ >= 0; }

 private:
  friend class EventLoop;

  EventLoop& loop_;
  Action on_ready_;
  int fd_ = -1;
};

// Fires once for each start.
class Timer : public ListNode<Timer> {
 public:
  Timer(EventLoop& loop, Action on_expiry) : loop_(loop), on_expiry_(on_expiry) {}

  void start(Duration delay);
  void stop() { unlink(); }
  [[nodiscard]] bool active() const { return linked(); }

 private:
  friend class EventLoop;

  EventLoop& loop_;
  Action on_expiry_;
  Time deadline_;
};

class EventLoop {
 public:
  Status open();

  // Readable while dispatch() has something to do.
  [[nodiscard]] int fd() const { return descriptors_.fd(); }

  // Runs the handlers that are due, without waiting. Fails if one ran out of memory.
  Status dispatch();

 private:
  friend class Watch;
  friend class Timer;

  void run(Action handler);
  void expire_timers();
  void wake_by(Time deadline);

  PollSet descriptors_;
  std::array<epoll_event, 64> space_{};
  std::span<epoll_event> ready_;  // during dispatch
  Failure failure_;

  Descriptor alarm_;
  Watch alarm_watch_{*this, Action::bind<&EventLoop::expire_timers>(this)};
  Time alarm_time_ = kNever;
  List<Timer, Timer> timers_;  // unsorted: starting and stopping are far more common than expiry
};

}  // namespace weft::ucs
