// Prints rows to standard output, and the live line to standard error if that is a terminal.
#include "report.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <set>

#include "errors.h"
#include "output_file.h"

namespace perftest {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

// A line that wraps cannot be drawn over.
std::size_t line_width() {
  winsize window{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col - 1 : 79;
}

double fraction_done(const TestSpec& spec, const Totals& totals) {
  const Limit& limit = spec.measured;
  const double by_time = limit.duration ? totals.seconds / seconds(*limit.duration) : 0;
  const double by_count =
      limit.iterations ? static_cast<double>(totals.iterations) / static_cast<double>(*limit.iterations * spec.threads)
                       : 0;
  return std::min(std::max(by_time, by_count), 1.0);
}

}  // namespace

Report::Report(std::span<const Test> tests, const ReportOptions& options) : tests_(tests), options_(options) {
  const int printers =
      int(options.format == Format::kCsv) + int(options.json_file == "-") + int(options.plot_file == "-");
  if (printers > 1) throw UsageError("only one of -v, --json - and --plot - can have standard output");
  std::vector<std::string> named = options.batch_files;
  for (const std::string& path : {options.json_file, options.plot_file}) {
    if (path.empty()) continue;
    check_output(path, named);
    named.push_back(path);
  }
}

void Report::print(const std::string& lines) const {
  if (options_.json_file != "-" && options_.plot_file != "-") print_now(lines);
}

void Report::start_test(const Test& test) {
  test_ = &test;
  formatter_ = make_formatter(test, tests_, options_);
  progress_ = Progress::kNone;
  if (options_.final_only) return;
  if (isatty(STDERR_FILENO) != 0) {
    progress_ = Progress::kLine;
  } else if (!test.spec.sweep) {
    progress_ = Progress::kRows;
  }
}

void Report::begin(const Setup& setup) {
  legs_ = test_->spec.is_ping_pong() && !setup.loopback ? 2 : 1;
  results_.push_back({test_, setup, {}});
  print(formatter_->heading(setup));
}

void Report::show_progress(const Round& round, std::span<const Measurement> threads) {
  const Figures figures(threads, round.slots.size(), legs_);
  if (figures.totals().iterations == 0) return;
  if (progress_ == Progress::kLine) {
    draw_line(round, figures);
  } else if (figures.totals().seconds >= at_previous_row_.seconds + 1 &&
             fraction_done(test_->spec, figures.totals()) < 1) {
    print(formatter_->row({round, figures, figures.since(at_previous_row_), false}));
    at_previous_row_ = figures.totals();
  }
}

void Report::finish_round(const Round& round, std::span<const Measurement> threads) {
  const Figures figures(threads, round.slots.size(), legs_);
  erase_line();
  print(formatter_->row({round, figures, figures.since(at_previous_row_), true}));
  at_previous_row_ = {};

  Point point{
      round, figures.totals(), figures.overall(), {}, figures.slowest_thread_rate(), figures.fastest_thread_rate()};
  std::set<double> ranks(kUsualRanks.begin(), kUsualRanks.end());
  ranks.insert(options_.percentile);
  for (const double rank : ranks) point.percentiles.emplace_back(rank, figures.latency_percentile(rank));
  results_.back().points.push_back(std::move(point));
}

void Report::save(const std::string& error) {
  std::erase_if(results_, [](const TestResult& result) { return result.points.empty(); });
  if (results_.empty()) return;
  if (!options_.json_file.empty()) write_output(options_.json_file, results_as_json(results_, error));
  if (!options_.plot_file.empty()) write_output(options_.plot_file, results_as_svg(results_));
}

void Report::fail(std::string reason) {
  if (test_ != nullptr && !test_->names.empty()) reason = test_->name() + " (" + test_->places + "): " + reason;
  erase_line();
  try {
    save(reason);
  } catch (const Failure& second) {
    complain(second.what());
  }
  throw Failure(reason);
}

void Report::draw_line(const Round& round, const Figures& figures) {
  const Speed speed = figures.overall();
  const std::string line =
      format("%10zu bytes: %3.0f%% done, %.3f us, %.2f MB/s, %.0f msg/s", round.slots.size(),
             100 * fraction_done(test_->spec, figures.totals()), speed.latency, speed.bandwidth, speed.rate);
  std::fprintf(stderr, "%s%s", kEraseLine, line.substr(0, line_width()).c_str());
  line_is_drawn_ = true;
}

void Report::erase_line() {
  if (line_is_drawn_) std::fputs(kEraseLine, stderr);
  line_is_drawn_ = false;
}

}  // namespace perftest
