// Decides when a thread that polls in vain gives its core away.
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace weft::embed {

// What the idler needs of the system.
class Scheduler {
 public:
  static std::chrono::steady_clock::time_point now() { return std::chrono::steady_clock::now(); }

  // Whether another thread has taken the core since the last call.
  bool yield() {
    sched_yield();
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return std::exchange(switches_, usage.ru_nivcsw) != usage.ru_nivcsw;
  }

 private:
  long switches_ = 0;
};

// An MPI yields at most if its launcher knows that ranks share cores; otherwise each message waits for a scheduler
// tick. Here, what comes of one yield decides how long to spin before the next:
//   nobody took the core       spin longer, so that a yield seldom delays a message;
//   it soon came back          another rank polls here, perhaps the one that we wait for: spin little;
//   it was gone for long       somebody computes here: spin longer, as a reply from another core comes far sooner.
// Sleeping is no option, since an MPI also waits for things that Weft cannot see, such as a lock in shared memory.
template <class System>
class BasicIdler {
 public:
  void after_poll(bool found_work) {
    if (found_work) {
      idle_polls_ = 0;
      return;
    }
    ++idle_polls_;
    if (idle_polls_ >= patience_ || (idle_polls_ % kPollsPerClockRead == 0 && has_spun_long())) {
      patience_ = yield_came_back_soon() ? kLeastPatience : std::min(patience_ * 4, kMostPatience);
      idle_polls_ = 0;
    }
  }

 private:
  // In polls, which take some 10 ns each on shared memory. One of a socket takes far longer, so time bounds a spin too.
  static constexpr unsigned kLeastPatience = 8;
  static constexpr unsigned kMostPatience = 2048;
  static constexpr unsigned kPollsPerClockRead = 32;
  static constexpr std::chrono::microseconds kLongestSpin{20};
  static constexpr std::chrono::microseconds kTimeSlice{500};

  [[gnu::noinline]] bool has_spun_long() {
    const auto now = System::now();
    if (idle_polls_ == kPollsPerClockRead) spinning_since_ = now;
    return now - spinning_since_ > kLongestSpin;
  }

  [[gnu::noinline]] bool yield_came_back_soon() {
    const auto start = System::now();
    return system_.yield() && System::now() - start < kTimeSlice;
  }

  unsigned idle_polls_ = 0;
  unsigned patience_ = kMostPatience;
  std::chrono::steady_clock::time_point spinning_since_;
  System system_;
};

using Idler = BasicIdler<Scheduler>;

}  // namespace weft::embed
