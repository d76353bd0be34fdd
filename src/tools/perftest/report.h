// Decides what is printed when: a row for each size and, while one runs, a live line or a row each second.
// It keeps the final figures for the files.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "formats.h"
#include "results.h"

namespace perftest {

class Report {
 public:
  // Throws if a file that the options name could not be written.
  Report(std::span<const Test> tests, const ReportOptions& options);
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  ~Report() { erase_line(); }

  // Whether it has any use for show_progress().
  [[nodiscard]] bool is_live() const { return progress_ != Progress::kNone; }

  void start_test(const Test& test);
  void begin(const Setup& setup);
  void show_progress(const Round& round, std::span<const Measurement> threads);
  void finish_round(const Round& round, std::span<const Measurement> threads);

  // Writes the files, unless nothing has been measured.
  void save(const std::string& error);
  // Saves what there is, and throws the reason with the name of the test.
  [[noreturn]] void fail(std::string reason);

 private:
  enum class Progress { kNone, kLine, kRows };

  void print(const std::string& lines) const;
  void draw_line(const Round& round, const Figures& figures);
  void erase_line();

  const std::span<const Test> tests_;
  const ReportOptions& options_;
  const Test* test_ = nullptr;
  std::unique_ptr<Formatter> formatter_;
  std::vector<TestResult> results_;
  Progress progress_ = Progress::kNone;
  unsigned legs_ = 1;
  Totals at_previous_row_;
  bool line_is_drawn_ = false;
};

}  // namespace perftest
