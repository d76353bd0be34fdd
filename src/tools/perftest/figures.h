// Turns the threads' measurements into the figures that are printed.
#pragma once

#include <cstdint>
#include <span>

#include "meter.h"

namespace perftest {

struct Totals {
  std::uint64_t iterations = 0;
  double seconds = 0;         // From the common start until the last thread's end.
  double thread_seconds = 0;  // The sum of the threads' own times.
};

struct Speed {
  double latency = 0;    // Microseconds for each message, as one thread sees it.
  double bandwidth = 0;  // Of all threads, in 2^20 bytes a second.
  double rate = 0;       // Of all threads, in messages a second.
};

class Figures {
 public:
  // `legs` is the number of messages in an iteration: two in a round trip.
  Figures(std::span<const Measurement> threads, std::size_t size, unsigned legs);

  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] Speed overall() const { return since({}); }
  // The overall speed, if nothing has happened since.
  [[nodiscard]] Speed since(const Totals& earlier) const;
  [[nodiscard]] double latency_percentile(double rank) const { return samples_.percentile(rank) / 1e3 / legs_; }
  [[nodiscard]] double slowest_thread_rate() const { return slowest_; }
  [[nodiscard]] double fastest_thread_rate() const { return fastest_; }

 private:
  double size_;
  double legs_;
  Totals totals_;
  Histogram samples_;
  double slowest_;
  double fastest_ = 0;
};

}  // namespace perftest
