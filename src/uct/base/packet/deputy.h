// Serves a device's queue on the background thread while the caller is away, and stays out of its way while it is not.
//
// It watches the queue's descriptor. On finding that the caller has polled since the last event, it stops watching, and
// looks again from time to time until the caller has gone. So a busy caller is seldom interrupted, and an idle one
// never.
#pragma once

#include "uct/base/rescue.h"

namespace weft::uct {

class Deputy {
 public:
  // `serve` asks the device for the next event, and then takes in all that has arrived.
  Deputy(ucs::EventLoop& loop, Action serve)
      : serve_(serve),
        watch_(loop, Action::bind<&Deputy::step_in>(this)),
        later_(loop, Action::bind<&Deputy::step_in>(this), std::chrono::milliseconds(1),
               std::chrono::milliseconds(32)) {}

  Status start(int fd) {
    fd_ = fd;
    return watch_.start(fd);
  }

  void note_visit() { later_.note_visit(); }

 private:
  void step_in() {
    if (later_.caller_was_here()) {
      watch_.stop();
      return later_.arrange();
    }
    serve_();
    if (!watch_.active() && failed(watch_.start(fd_))) later_.arrange();
  }

  Action serve_;
  int fd_ = -1;
  ucs::Watch watch_;
  Rescue later_;
};

}  // namespace weft::uct
