// The forms in which results are printed. A new one is a new Formatter.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "batch.h"
#include "figures.h"
#include "round.h"
#include "test_spec.h"

namespace perftest {

enum class Format { kTable, kCsv };

// The percentiles that the table and the JSON always have.
inline constexpr std::array kUsualRanks{50.0, 99.0, 99.9};

struct ReportOptions {
  [[nodiscard]] bool has_files() const { return !json_file.empty() || !plot_file.empty(); }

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
