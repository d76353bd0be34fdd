// Monotonic time.
#pragma once

#include <chrono>
#include <ctime>

namespace weft::ucs {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Time kNever = Time::max();

inline Time now() { return std::chrono::steady_clock::now(); }

// Several times cheaper, and up to a scheduler tick behind.
inline Time coarse_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return Time(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
}

// Saturates, so that Duration::max() gives kNever.
inline Time after(Time start, Duration delay) { return delay >= kNever - start ? kNever : start + delay; }
inline Time after(Duration delay) { return after(now(), delay); }

inline timespec to_timespec(Duration duration) {
  const auto count = duration.count() < 0 ? 0 : duration.count();
  return {.tv_sec = count / 1'000'000'000, .tv_nsec = count % 1'000'000'000};
}

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace weft::ucs
