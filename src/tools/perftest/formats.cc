// A table for people, and ucx_perftest's CSV for scripts.
#include "formats.h"

#include <algorithm>
#include <cinttypes>
#include <optional>

#include "errors.h"

namespace perftest {
namespace {

class Table : public Formatter {
 public:
  Table(const Test& test, bool is_first, double rank)
      : spec_(test.spec),
        title_((is_first ? "" : "\n") + (test.names.empty() ? "" : "== " + test.name() + "\n")),
        added_rank_(std::ranges::count(kUsualRanks, rank) == 0 ? std::optional(rank) : std::nullopt) {}

  [[nodiscard]] std::string heading(const Setup& setup) const override {
    std::string lines =
        title_ + format("%s: %s%s\n", spec_.kind.name, spec_.kind.description, spec_.verify ? ", verified" : "");
    lines +=
        format("over %s on %s%s; %s memory; %u thread%s, %s, %s\n", printable(setup.path.transport).c_str(),
               printable(setup.path.device).c_str(), setup.loopback ? " in loopback" : "",
               spec_.registered ? "registered" : "allocated", spec_.threads, spec_.threads == 1 ? "" : "s",
               kThreadModeNames.at(spec_.thread_mode), kWaitModeNames.at(static_cast<std::size_t>(setup.wait_mode)));
    if (spec_.uses_gpu()) {
      lines += format("from %s to %s memory; GPU memory is %s\n",
                      kMemoryTypeNames.at(spec_.local_type - WEFT_MEMORY_TYPE_HOST),
                      kMemoryTypeNames.at(spec_.exposed_type - WEFT_MEMORY_TYPE_HOST), setup.path.gpu_path.c_str());
    }
    lines += format("\n%10s %-6s %-8s %11s", "bytes", "layout", "path", "iterations");
    const auto add_title = [&](double rank) { lines += format(" %9s", format("p%g_us", rank).c_str()); };
    std::ranges::for_each(kUsualRanks, add_title);
    lines += format(" %9s %10s %11s", "mean_us", "MB/s", "msg/s");
    if (spec_.threads > 1) lines += format(" %14s %14s", "slowest_thread", "fastest_thread");
    if (added_rank_) add_title(*added_rank_);
    return lines + "\n";
  }

  [[nodiscard]] std::string row(const Row& row) const override {
    const Figures& figures = row.figures;
    const Speed speed = row.is_final ? figures.overall() : row.recent;
    std::string line = format("%10zu %-6s %-8s %11" PRIu64, row.round.slots.size(),
                              kLayoutNames.at(static_cast<std::size_t>(row.round.layout)),
                              row.round.emulated ? "emulated" : "native", figures.totals().iterations);
    const auto add_percentile = [&](double rank) { line += format(" %9.3f", figures.latency_percentile(rank)); };
    std::ranges::for_each(kUsualRanks, add_percentile);
    line += format(" %9.3f %10.2f %11.0f", speed.latency, speed.bandwidth, speed.rate);
    if (spec_.threads > 1)
      line += format(" %14.0f %14.0f", figures.slowest_thread_rate(), figures.fastest_thread_rate());
    if (added_rank_) add_percentile(*added_rank_);
    return line + (row.is_final ? "\n" : "  (running)\n");
  }

 private:
  const TestSpec& spec_;
  const std::string title_;
  const std::optional<double> added_rank_;  // At the end, which leaves the rest in their places.
};

// A name stays text: it is quoted where it must be, and a spreadsheet will not take it for a formula.
std::string leading_cell(std::string name) {
  if (name.find_first_of("=+-@\t\r") == 0) name.insert(0, "'");
  if (name.find_first_of(",\"\t\r\n") == std::string::npos) return name + ",";
  std::string cell = "\"";
  for (const char letter : name) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + "\",";
}

// Each batch file adds a column in front. A sweep adds the size at the end, which leaves the rest where scripts expect
// them.
class Csv : public Formatter {
 public:
  Csv(const Test& test, bool is_first, bool has_sizes, const ReportOptions& options)
      : is_first_(is_first), sweep_(has_sizes), rank_(options.percentile) {
    for (const std::string& path : options.batch_files) files_ += leading_cell(path.substr(path.rfind('/') + 1));
    for (const std::string& name : test.names) names_ += leading_cell(name);
  }

  [[nodiscard]] std::string heading(const Setup& /*setup*/) const override {
    if (!is_first_) return "";
    std::string rank = format("%g", rank_);
    if (rank.find('.') == std::string::npos) rank += ".0";
    return files_ + format("iterations,%s_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr%s\n",
                           rank.c_str(), sweep_ ? ",size" : "");
  }

  [[nodiscard]] std::string row(const Row& row) const override {
    const Speed overall = row.figures.overall();
    const std::string line = format("%" PRIu64 ",%.3f,%.3f,%.3f,%.2f,%.2f,%.0f,%.0f", row.figures.totals().iterations,
                                    row.figures.latency_percentile(rank_), row.recent.latency, overall.latency,
                                    row.recent.bandwidth, overall.bandwidth, row.recent.rate, overall.rate);
    return names_ + line + (sweep_ ? format(",%zu\n", row.round.slots.size()) : "\n");
  }

 private:
  const bool is_first_;
  const bool sweep_;
  const double rank_;
  std::string files_;
  std::string names_;
};

}  // namespace

std::unique_ptr<Formatter> make_formatter(const Test& test, std::span<const Test> all, const ReportOptions& options) {
  const bool is_first = &test == &all.front();
  if (options.format == Format::kTable) return std::make_unique<Table>(test, is_first, options.percentile);
  const bool has_sizes = std::ranges::any_of(all, [](const Test& each) { return each.spec.sweep; });
  return std::make_unique<Csv>(test, is_first, has_sizes, options);
}

}  // namespace perftest
