// Decides when a thread that polls in vain gives its core away.
#pragma once

#include <sched.h>

#include <chrono>

namespace weft::btl {

// Open MPI yields only if its launcher knows that ranks share cores; otherwise each message waits for a scheduler
// tick. The time that a yield takes tells who else wants the core:
//   very short   nobody: spin long, so that a yield seldom delays a message;
//   short        another rank that polls and yields too: it may be the one that we wait for, so spin little;
//   long         somebody who keeps it for a time slice: spin long, as a reply from another core comes far sooner.
// Sleeping is no option, since Open MPI also waits for things that Weft cannot see, such as a lock in shared memory.
class Idler {
 public:
  void after_poll(bool found_work) {
    if (found_work) {
      idle_polls_ = 0;
    } else if (++idle_polls_ >= patience_) {
      yield();
    }
  }

 private:
  static constexpr unsigned kLongSpin = 256;
  static constexpr unsigned kShortSpin = 8;
  static constexpr std::chrono::nanoseconds kTwoSwitches{1000};
  static constexpr std::chrono::microseconds kTimeSlice{500};

  void yield() {
    const auto start = std::chrono::steady_clock::now();
    sched_yield();
    const auto away = std::chrono::steady_clock::now() - start;
    patience_ = away > kTwoSwitches && away < kTimeSlice ? kShortSpin : kLongSpin;
    idle_polls_ = 0;
  }

  unsigned idle_polls_ = 0;
  unsigned patience_ = kLongSpin;
};

}  // namespace weft::btl
