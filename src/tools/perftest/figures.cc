// The arithmetic of the report.
#include "figures.h"

#include <cmath>

namespace perftest {

Figures::Figures(std::span<const Measurement> threads, std::size_t size, unsigned legs)
    : size_(static_cast<double>(size)), legs_(legs), slowest_(HUGE_VAL) {
  for (const Measurement& thread : threads) {
    const double time = seconds(thread.elapsed);
    totals_.iterations += thread.iterations;
    totals_.seconds = std::max(totals_.seconds, time);
    totals_.thread_seconds += time;
    samples_.merge(thread.samples);

    const double rate = time > 0 ? static_cast<double>(thread.iterations) * legs_ / time : 0;
    slowest_ = std::min(slowest_, rate);
    fastest_ = std::max(fastest_, rate);
  }
}

Speed Figures::since(const Totals& earlier) const {
  const bool moved_on = totals_.iterations > earlier.iterations && totals_.seconds > earlier.seconds;
  const Totals from = moved_on ? earlier : Totals{};
  if (totals_.iterations == 0) return {};
  const double messages = static_cast<double>(totals_.iterations - from.iterations) * legs_;
  const double rate = messages / (totals_.seconds - from.seconds);
  return {(totals_.thread_seconds - from.thread_seconds) * 1e6 / messages, rate * size_ / (1 << 20), rate};
}

}  // namespace perftest
