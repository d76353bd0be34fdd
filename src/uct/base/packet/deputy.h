// Serves a device's queue on the background thread while the caller is away, and stays out of its way while it is not.
//
// It watches the queue's descriptor. On finding that the caller has polled since the last event, it stops watching, and
// looks again from time to time until the caller has gone. So a busy caller is seldom interrupted, and an idle one
// never.
#pragma once

#include <utility>

#include "uct/base/rescue.h"

namespace weft::uct {

class Deputy {
 public:
  // It asks the device for the next event, and takes in all that has arrived. False if the descriptor will not tell of
  // what comes next: then it is called again within a millisecond.
  using Serve = ucs::Method<bool()>;

  Deputy(ucs::EventLoop& loop, Serve serve)
      : serve_(serve),
        watch_(loop, Action::bind<&Deputy::step_in>(this)),
        later_(loop, Action::bind<&Deputy::step_in>(this), std::chrono::milliseconds(1),
               std::chrono::milliseconds(32)) {}

  // A device that has no descriptor gives -1.
  Status start(int fd) {
    fd_ = fd;
    later_.arrange();
    return fd >= 0 ? watch_.start(fd) : Status::kOk;
  }

  void note_visit() {
    later_.note_visit();
    caller_has_polled_ = true;
  }
  // A caller that only posts needs the queue served, but not at every event.
  void note_post() { later_.note_visit(); }

  // The device has work that it does only when it is called.
  void look_later() { later_.arrange(); }
  void look_soon() { later_.hurry(); }

 private:
  void step_in() {
    const bool caller_has_polled = std::exchange(caller_has_polled_, false);
    if (later_.caller_was_here()) {
      watch_.stop();
      if (!caller_has_polled) serve_();
      return later_.arrange();
    }
    if (serve_() && (watch_.active() || !failed(watch_.start(fd_)))) return;
    watch_.stop();
    later_.arrange();
  }

  Serve serve_;
  int fd_ = -1;
  bool caller_has_polled_ = false;
  ucs::Watch watch_;
  Rescue later_;
};

}  // namespace weft::uct
