// Times an operation for a set time, whatever its speed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>

namespace bench {

inline double now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// `batch(n)` does n operations and returns when the peer has seen them all. The warm-up doubles n until that last
// round trip and the clock are lost in a batch. The result is a mean, so stalls count.
template <class Batch>
double operations_per_second(double seconds, Batch batch) {
  const double warm_up = std::min(0.03, seconds / 2);
  const double shortest_batch = warm_up / 8;
  std::uint64_t size = 1;
  batch(size);  // It may connect, or grow a pool.
  for (const double start = now(); now() - start < warm_up;) {
    const double before = now();
    batch(size);
    if (now() - before < shortest_batch) size *= 2;
  }

  const double start = now();
  double elapsed = 0;
  std::uint64_t operations = 0;
  for (; elapsed < seconds; elapsed = now() - start) {
    batch(size);
    operations += size;
  }
  return static_cast<double>(operations) / elapsed;
}

}  // namespace bench
