// Drives getopt_long and the help text from the tables of flags.
#include "command_line.h"

#include <getopt.h>

#include <algorithm>
#include <cstdio>

#include "cpus.h"
#include "test_flags.h"
#include "values.h"

namespace perftest {
namespace {

using Value = std::string_view;

constexpr auto kFlags = std::to_array<Flag<CommandLine>>({
    {{"--pair", nullptr, nullptr, "start the server too, on this machine"},
     [](CommandLine& line, Value /*value*/) { line.pair = true; }},
    {{"-l", nullptr, nullptr, "loopback: one process against itself"},
     [](CommandLine& line, Value /*value*/) { line.loopback = true; }},
    {{"-p", "PORT", "port", "the server's TCP port; with 0, a server picks a free one (13337)"},
     [](CommandLine& line, Value value) { line.port = static_cast<std::uint16_t>(parse_count(value, 0, UINT16_MAX)); }},
    {{"--wait", "SECONDS", "waiting time", "how long a client waits for its server to start (10)"},
     [](CommandLine& line, Value value) { line.patience = parse_seconds(value); }},
    {{"-c", "CPUS", "CPU list", "run on these CPUs, as in 0,2-3; with --pair, the server gets the first half"},
     [](CommandLine& line, Value value) { line.cpus = parse_cpus(value); }},
    {{"-R", "RANK", "percentile", "the percentile of latency to report (50)"},
     [](CommandLine& line, Value value) { line.report.percentile = parse_real(value, 0, 100); }},
    {{"-f", nullptr, nullptr, "print the final figures only"},
     [](CommandLine& line, Value /*value*/) { line.report.final_only = true; }},
    {{"-v", nullptr, nullptr, "print CSV, with the columns of ucx_perftest"},
     [](CommandLine& line, Value /*value*/) { line.report.format = Format::kCsv; }},
    {{"-b", "FILE", "batch file", nullptr},
     [](CommandLine& /*line*/, Value /*value*/) { throw UsageError("this version runs one test at a time"); }},
    {{"-h", nullptr, nullptr, "print this help"}, [](CommandLine& line, Value /*value*/) { line.help = true; }},
    {{"--help", nullptr, nullptr, nullptr}, [](CommandLine& line, Value /*value*/) { line.help = true; }},
});

// Hands out the arguments in the order in which they were typed.
class Scanner {
 public:
  Scanner() {
    for (const auto& flag : kFlags) declare(flag.syntax);
    for (const auto& flag : test_flags()) declare(flag.syntax);
    words_.push_back({});
  }

  // An argument that is no flag comes with an empty name.
  std::vector<TypedFlag> scan(int argc, char** argv) const {
    std::vector<TypedFlag> typed;
    int word = 0;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has been started yet
    for (int code = 0; (code = getopt_long(argc, argv, letters_.c_str(), words_.data(), &word)) != -1;) {
      if (code == '?' || code == ':') refuse(code, argv[optind - 1]);
      TypedFlag& flag = typed.emplace_back(TypedFlag{"", optarg != nullptr ? optarg : ""});
      if (code != kOperand) flag.name = code == kWord ? text("--%s", words_.at(word).name) : text("-%c", code);
    }
    for (int rest = optind; rest < argc; ++rest) typed.push_back({"", argv[rest]});
    return typed;
  }

 private:
  static constexpr int kWord = 0;
  static constexpr int kOperand = 1;

  void declare(const FlagSyntax& syntax) {
    if (syntax.name[1] == '-') {
      words_.push_back({syntax.name + 2, syntax.value != nullptr ? required_argument : no_argument, nullptr, kWord});
    } else {
      letters_ += text("%c%s", syntax.name[1], syntax.value != nullptr ? ":" : "");
    }
  }

  [[noreturn]] static void refuse(int code, const char* argument) {
    const std::string name = printable(optopt != kWord ? text("-%c", optopt) : argument);
    throw UsageError(code == ':' ? name + " needs a value" : "unknown flag " + name);
  }

  std::string letters_ = "-:";  // Operands stay in place whatever POSIXLY_CORRECT says, and getopt prints nothing.
  std::vector<option> words_;
};

void store_host(CommandLine& line, const std::string& host) {
  if (host.empty()) throw UsageError("the host name is empty");
  if (!line.host.empty()) {
    throw UsageError(
        text(R"(more than one host: "%s" and "%s")", printable(line.host).c_str(), printable(host).c_str()));
  }
  line.host = host;
}

template <class Flags>
void print_flags(const char* title, const Flags& flags) {
  std::printf("\n%s\n", title);
  for (const auto& flag : flags) {
    const FlagSyntax& syntax = flag.syntax;
    const std::string usage = text("%s %s", syntax.name, syntax.value != nullptr ? syntax.value : "");
    if (syntax.help != nullptr) std::printf("  %-19s %s\n", usage.c_str(), syntax.help);
  }
}

}  // namespace

CommandLine parse_command_line(int argc, char** argv) {
  CommandLine line;
  for (const TypedFlag& typed : Scanner().scan(argc, argv)) {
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
      "  weft_perftest -l -t TEST [FLAGS]       one process against itself");
  print_flags("The test (defaults in brackets):", test_flags());
  print_flags("Where it runs, and what it prints:", kFlags);
  std::puts("\nTests:");
  for (const TestKind& kind : kTests) std::printf("  %-19s %s\n", kind.name, kind.description);
}

}  // namespace perftest
