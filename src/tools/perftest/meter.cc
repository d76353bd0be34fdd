// Sizes the batches, and ends a phase at its limit.
#include "meter.h"

namespace perftest {
namespace {

constexpr Duration kBatchTime = std::chrono::microseconds(10);  // Some hundred times the cost of reading the clock.
constexpr std::uint64_t kLargestBatch = 8192;

}  // namespace

void Meter::start(const Limit& limit, Time origin, std::uint64_t done) {
  limit_ = limit;
  origin_ = origin;
  first_ = lap_done_ = done;
  batch_time_ = lap_time_ = Clock::now();
}

std::uint64_t Meter::next_batch(std::uint64_t done) {
  if (!lapped_) lap(done);
  lapped_ = false;
  if (done != first_) {
    if (limit_.duration && lap_time_ - origin_ >= *limit_.duration) return 0;
    const Duration took = lap_time_ - batch_time_;
    if (took < kBatchTime && batch_ < kLargestBatch) batch_ *= 2;
    if (took > 4 * kBatchTime && batch_ > 1) batch_ /= 2;
    batch_time_ = lap_time_;
  }
  return limit_.iterations ? std::min(batch_, *limit_.iterations - (done - first_)) : batch_;
}

const Measurement& Meter::read(std::uint64_t done) {
  lap(done);
  measurement_.iterations = done - first_;
  measurement_.elapsed = Clock::now() - origin_;
  return measurement_;
}

}  // namespace perftest
