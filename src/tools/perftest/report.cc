// Prints rows to standard output, and the live line to standard error if that is a terminal.
#include "report.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "errors.h"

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

void print_now(const std::string& lines) {
  if (std::fputs(lines.c_str(), stdout) < 0 || std::fflush(stdout) != 0) throw_errno("cannot write to standard output");
}

Report::Report(const TestSpec& spec, const ReportOptions& options)
    : spec_(spec), formatter_(make_formatter(spec, options)) {
  if (options.final_only) return;
  if (isatty(STDERR_FILENO) != 0) {
    progress_ = Progress::kLine;
  } else if (!spec.sweep) {
    progress_ = Progress::kRows;
  }
}

void Report::begin(const Setup& setup) {
  legs_ = spec_.is_ping_pong() && !setup.loopback ? 2 : 1;
  print_now(formatter_->heading(setup));
}

void Report::show_progress(const Round& round, std::span<const Measurement> threads) {
  const Figures figures(threads, round.slots.size(), legs_);
  if (figures.totals().iterations == 0) return;
  if (progress_ == Progress::kLine) {
    draw_line(round, figures);
  } else if (figures.totals().seconds >= at_previous_row_.seconds + 1 && fraction_done(spec_, figures.totals()) < 1) {
    print_now(formatter_->row({round, figures, figures.since(at_previous_row_), false}));
    at_previous_row_ = figures.totals();
  }
}

void Report::finish_round(const Round& round, std::span<const Measurement> threads) {
  const Figures figures(threads, round.slots.size(), legs_);
  erase_line();
  print_now(formatter_->row({round, figures, figures.since(at_previous_row_), true}));
  at_previous_row_ = {};
}

void Report::draw_line(const Round& round, const Figures& figures) {
  const Speed speed = figures.overall();
  const std::string line =
      text("%10zu bytes: %3.0f%% done, %.3f us, %.2f MB/s, %.0f msg/s", round.slots.size(),
           100 * fraction_done(spec_, figures.totals()), speed.latency, speed.bandwidth, speed.rate);
  std::fprintf(stderr, "%s%s", kEraseLine, line.substr(0, line_width()).c_str());
  line_is_drawn_ = true;
}

void Report::erase_line() {
  if (line_is_drawn_) std::fputs(kEraseLine, stderr);
  line_is_drawn_ = false;
}

}  // namespace perftest
