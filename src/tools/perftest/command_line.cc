// Reads the command line, and prints the help, from the tables of flags.
#include "command_line.h"

#include <algorithm>
#include <cstdio>

#include "cpus.h"
#include "scanner.h"
#include "test_flags.h"
#include "values.h"

namespace perftest {
namespace {

using Value = std::string_view;

std::string file_name(Value value) {
  if (value.empty()) throw UsageError("expected the name of a file");
  return std::string(value);
}

constexpr auto kFlags = std::to_array<Flag<CommandLine>>({
    {{"--pair", nullptr, nullptr, "start the server too, on this machine"},
     [](CommandLine& line, Value /*value*/) { line.pair = true; }},
    {{"-l", nullptr, nullptr, "loopback: one process against itself"},
     [](CommandLine& line, Value /*value*/) { line.loopback = true; }},
    {{"-p", "PORT", "port", "the server's TCP port; with 0, a server picks a free one (13337; 0 under mpirun)"},
     [](CommandLine& line, Value value) { line.port = static_cast<std::uint16_t>(parse_count(value, 0, UINT16_MAX)); }},
    {{"--wait", "SECONDS", "waiting time", "how long a client waits for its server to start (10)"},
     [](CommandLine& line, Value value) { line.patience = parse_seconds(value); }},
    {{"-c", "CPUS", "CPU list", "run on these CPUs, as in 0,2-3; --pair and mpirun share them out on one host"},
     [](CommandLine& line, Value value) { line.cpus = parse_cpus(value); }},
    {{"-R", "RANK", "percentile", "a percentile of latency to report: one more in the table, and the one in CSV (50)"},
     [](CommandLine& line, Value value) { line.report.percentile = parse_real(value, 0, 100); }},
    {{"-f", nullptr, nullptr, "print the final figures only"},
     [](CommandLine& line, Value /*value*/) { line.report.final_only = true; }},
    {{"-v", nullptr, nullptr, "print CSV, with the columns of ucx_perftest"},
     [](CommandLine& line, Value /*value*/) { line.report.format = Format::kCsv; }},
    {{"-b", "FILE", "batch file", "run a test for each line, which has a name and flags; several files combine"},
     [](CommandLine& line, Value value) { line.report.batch_files.push_back(file_name(value)); }},
    {{"--json", "FILE", "JSON file", "also write the results as JSON; - prints them in place of the table"},
     [](CommandLine& line, Value value) { line.report.json_file = file_name(value); }},
    {{"--plot", "FILE", "plot file", "also draw latency and bandwidth against size, as SVG"},
     [](CommandLine& line, Value value) { line.report.plot_file = file_name(value); }},
    {{"--version", nullptr, nullptr, "print the version"},
     [](CommandLine& line, Value /*value*/) { line.version = true; }},
    {{"-h", nullptr, nullptr, "print this help"}, [](CommandLine& line, Value /*value*/) { line.help = true; }},
    {{"--help", nullptr, nullptr, nullptr}, [](CommandLine& line, Value /*value*/) { line.help = true; }},
});

void store_host(CommandLine& line, const std::string& host) {
  if (host.empty()) throw UsageError("the host name is empty");
  if (!line.host.empty()) {
    throw UsageError(
        format(R"(more than one host: "%s" and "%s")", printable(line.host).c_str(), printable(host).c_str()));
  }
  line.host = host;
}

template <class Flags>
void print_flags(const char* title, const Flags& flags) {
  std::printf("\n%s\n", title);
  for (const auto& flag : flags) {
    const FlagSyntax& syntax = flag.syntax;
    const std::string usage = format("%s %s", syntax.name, syntax.value != nullptr ? syntax.value : "");
    if (syntax.help != nullptr) std::printf("  %-19s %s\n", usage.c_str(), syntax.help);
  }
}

}  // namespace

CommandLine parse_command_line(int argc, char** argv) {
  CommandLine line;
  for (const TypedFlag& typed : Scanner().accept(kFlags).accept(test_flags()).scan({argv, argv + argc})) {
    const auto* own = std::ranges::find_if(kFlags, [&](const auto& flag) { return typed.name == flag.syntax.name; });
    if (own != kFlags.end()) {
      own->apply(line, typed.value);
    } else if (typed.name.empty()) {
      store_host(line, typed.value);
    } else {
      line.test.push_back(typed);
    }
  }
  if (std::ranges::count(std::array{!line.host.empty(), line.pair, line.loopback}, true) > 1) {
    throw UsageError("give only one of a host, --pair and -l");
  }
  if (!line.host.empty() && line.port == 0) throw UsageError("a client needs its server's port (-p), and 0 is none");
  return line;
}

void print_help() {
  std::puts(
      "Measures the latency, bandwidth and message rate of Weft.\n\n"
      "  weft_perftest --pair -t TEST [FLAGS]   both sides, on this machine\n"
      "  weft_perftest [FLAGS]                  a server, for one client\n"
      "  weft_perftest HOST -t TEST [FLAGS]     a client, which chooses the test\n"
      "  weft_perftest -l -t TEST [FLAGS]       one process against itself\n"
      "  mpirun -n 2 weft_perftest -t TEST      the two ranks of a job");
  print_flags("The test (defaults in brackets):", test_flags());
  print_flags("Where it runs, and what it prints:", kFlags);
  std::puts("\nTests:");
  for (const TestKind& kind : kTests) std::printf("  %-19s %s\n", kind.name, kind.description);
}

}  // namespace perftest
