// The forms in which results are printed. A new one is a new Formatter.
#pragma once

#include <memory>
#include <string>

#include "figures.h"
#include "round.h"
#include "test_spec.h"

namespace perftest {

enum class Format { kTable, kCsv };

struct ReportOptions {
  Format format = Format::kTable;
  double percentile = 50;
  bool final_only = false;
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

[[nodiscard]] std::unique_ptr<Formatter> make_formatter(const TestSpec& spec, const ReportOptions& options);

}  // namespace perftest
