// The forms in which results are printed. A new one is a new Formatter.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "batch.h"
#include "figures.h"
#include "round.h"
#include "test_spec.h"

namespace perftest {

enum class Format { kTable, kCsv };

struct ReportOptions {
  [[nodiscard]] std::set<double> ranks() const { return {percentile, 99, 99.9}; }

  Format format = Format::kTable;
  double percentile = 50;
  bool final_only = false;
  std::vector<std::string> batch_files;
  std::string json_file;  // These two may be empty.
  std::string plot_file;
};

// What the flags left open, as it turned out.
struct Setup {
  Path path;
  WaitMode wait_mode = WaitMode::kPoll;
  bool loopback = false;
};

struct Row {
  const Round& round;
  const Figures& figures;
  Speed recent;  // Since the round's previous row.
  bool is_final;
};

class Formatter {
 public:
  virtual ~Formatter() = default;
  [[nodiscard]] virtual std::string heading(const Setup& setup) const = 0;
  [[nodiscard]] virtual std::string row(const Row& row) const = 0;
};

// For one of all the tests of a run.
[[nodiscard]] std::unique_ptr<Formatter> make_formatter(const Test& test, std::span<const Test> all,
                                                        const ReportOptions& options);

}  // namespace perftest
