// The final figures of a run, and the files that are made of them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "batch.h"
#include "formats.h"

namespace perftest {

struct Point {
  Round round;
  Totals totals;
  Speed speed;
  std::vector<std::pair<double, double>> percentiles;  // Each rank, and its latency in microseconds.
  double slowest_thread_rate = 0;
  double fastest_thread_rate = 0;
};

struct TestResult {
  const Test* test;
  Setup setup;
  std::vector<Point> points;
};

// `error` is why the run ended early, or empty.
[[nodiscard]] std::string results_as_json(std::span<const TestResult> results, const std::string& error);

// Latency and bandwidth against size.
[[nodiscard]] std::string results_as_svg(std::span<const TestResult> results);

}  // namespace perftest
