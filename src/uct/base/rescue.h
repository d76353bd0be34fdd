// Has the background thread finish soon what the caller may have left.
#pragma once

#include <algorithm>

#include "ucs/async/event_loop.h"
#include "uct/base/common.h"

namespace weft::uct {

// Each rescue interrupts the caller, so they become rarer for as long as it turns out to be there.
class Rescue {
 public:
  Rescue(ucs::EventLoop& loop, Action work, Duration shortest_delay, Duration longest_delay)
      : timer_(loop, Action::bind<&Rescue::run>(this)),
        work_(work),
        shortest_(shortest_delay),
        longest_(longest_delay) {}

  void arrange() {
    if (timer_.active()) return;
    caller_was_here_ = false;
    timer_.start(delay_);
  }

  // The caller is about to sleep.
  void hurry() {
    timer_.stop();
    delay_ = shortest_;
    arrange();
  }

  void note_visit() { caller_was_here_ = true; }
  [[nodiscard]] bool caller_was_here() const { return caller_was_here_; }  // since the last was arranged

 private:
  void run() {
    delay_ = caller_was_here_ ? std::min(2 * delay_, longest_) : shortest_;
    work_();
  }

  bool caller_was_here_ = false;
  ucs::Timer timer_;
  Action work_;
  Duration shortest_;
  Duration longest_;
  Duration delay_ = shortest_;
};

}  // namespace weft::uct
