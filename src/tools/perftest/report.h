// Decides what is printed when: a row for each size and, while one runs, a live line or a row each second.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "formats.h"

namespace perftest {

// Writes to standard output at once, and throws if that fails.
void print_now(const std::string& lines);

class Report {
 public:
  Report(const TestSpec& spec, const ReportOptions& options);
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  ~Report() { erase_line(); }

  // Whether it has any use for show_progress().
  [[nodiscard]] bool is_live() const { return progress_ != Progress::kNone; }

  void begin(const Setup& setup);
  void show_progress(const Round& round, std::span<const Measurement> threads);
  void finish_round(const Round& round, std::span<const Measurement> threads);

 private:
  enum class Progress { kNone, kLine, kRows };

  void draw_line(const Round& round, const Figures& figures);
  void erase_line();

  const TestSpec& spec_;
  const std::unique_ptr<Formatter> formatter_;
  Progress progress_ = Progress::kNone;
  unsigned legs_ = 1;
  Totals at_previous_row_;
  bool line_is_drawn_ = false;
};

}  // namespace perftest
