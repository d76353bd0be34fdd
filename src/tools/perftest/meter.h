// Times one thread's iterations without slowing them.
//
// Reading the clock costs more than the fastest operations do, so iterations run in batches of some microseconds, and
// a batch is one sample. A loop that must wait for each iteration calls lap() just before it waits: the reading is
// then hidden in the wait, and every iteration is a sample.
#pragma once

#include <cstdint>

#include "clock.h"
#include "histogram.h"
#include "test_spec.h"

namespace perftest {

struct Measurement {
  std::uint64_t iterations = 0;
  Duration elapsed{};
  Histogram samples;
};

// `done` is always the thread's count of finished iterations, warm-up included.
class Meter {
 public:
  // Time counts from `origin`, which all threads share.
  void start(const Limit& limit, Time origin, std::uint64_t done);

  // How many iterations to run now; zero when the limit is reached.
  [[nodiscard]] std::uint64_t next_batch(std::uint64_t done);

  void lap(std::uint64_t done) {
    if (done == lap_done_) return;
    const Time now = Clock::now();
    const std::uint64_t count = done - lap_done_;
    const std::chrono::duration<float, std::nano> took = now - lap_time_;
    measurement_.samples.add(took.count() / static_cast<float>(count), count);
    lap_time_ = now;
    lap_done_ = done;
    lapped_ = true;
  }

  [[nodiscard]] Time last_reading() const { return lap_time_; }

  // The figures until now. Call it only when all those iterations have arrived.
  [[nodiscard]] const Measurement& read(std::uint64_t done);

 private:
  Limit limit_;
  Time origin_;
  std::uint64_t first_ = 0;
  Time lap_time_;
  std::uint64_t lap_done_ = 0;
  bool lapped_ = false;  // In the current batch.
  Time batch_time_;
  std::uint64_t batch_ = 1;
  Measurement measurement_;
};

}  // namespace perftest
