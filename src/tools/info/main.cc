// weft_info: tells what Weft finds on this machine, and how it is built and set.
#include <getopt.h>

#include <charconv>
#include <cstdio>
#include <optional>

#include "info.h"

namespace weft::info {
namespace {

constexpr int kUsageError = 2;

constexpr const char* kUsage = R"(Usage: weft_info OPTION...

Tells what Weft finds on this machine, and how it is built and set.

  -d, --devices  transports, devices and GPUs: what each can do, or why it is not usable
  -c, --config   the settings in force, as NAME=value lines that a shell or weft.conf can read back
  -f, --full     the same, each with its description, syntax, default and origin
  -v, --version  the version of the library
  -b, --build    how the library was built
  -s, --system   the machine, and this process's limits
  -j, --json     print the reports as one JSON object; alone, it stands for -vbsdc
  -h, --help     this text

  --check[=SECONDS]  try each transport and device, for at most 30 s or SECONDS, and report what would hurt
                     a job, with the mend. The exit status is 1 if one that a job would use cannot work.

Options can be combined, as in weft_info -vd. The WEFT_ variables and weft.conf apply.
)";

struct Options {
  [[nodiscard]] bool has(const char* any) const { return letters.find_first_of(any) != std::string::npos; }

  std::string letters;
  std::chrono::seconds check_limit{30};
};

constexpr char kCheck = 'k';  // it has only a long form

bool parse_seconds(std::string_view text, std::chrono::seconds& result) {
  int seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  result = std::chrono::seconds(seconds);
  if (error == std::errc() && end == text.end() && seconds >= 1 && seconds <= 3600) return true;
  std::fprintf(stderr, "weft_info: --check takes from 1 to 3600 seconds, not '%s'\n", std::string(text).c_str());
  return false;
}

// Gives nothing after saying what is wrong with them.
std::optional<Options> parse_options(int argc, char** argv) {
  constexpr option kOptions[] = {{"devices", no_argument, nullptr, 'd'},        {"config", no_argument, nullptr, 'c'},
                                 {"full", no_argument, nullptr, 'f'},           {"version", no_argument, nullptr, 'v'},
                                 {"build", no_argument, nullptr, 'b'},          {"system", no_argument, nullptr, 's'},
                                 {"json", no_argument, nullptr, 'j'},           {"help", no_argument, nullptr, 'h'},
                                 {"check", optional_argument, nullptr, kCheck}, {}};
  Options options;
  for (int letter = 0; (letter = getopt_long(argc, argv, "dcfvbsjh", kOptions, nullptr)) != -1;) {
    if (letter == '?') return std::nullopt;  // getopt has named it
    if (letter == kCheck && optarg != nullptr && !parse_seconds(optarg, options.check_limit)) return std::nullopt;
    options.letters += static_cast<char>(letter);
  }
  if (optind < argc) {
    std::fprintf(stderr, "weft_info: unexpected argument '%s'\n", argv[optind]);
    return std::nullopt;
  }
  if (options.letters.empty()) return std::nullopt;
  if (options.letters.find_first_not_of('j') == std::string::npos) options.letters += "vbsdc";
  return options;
}

std::optional<Context> context_for(const Options& given) {
  if (!given.has("dcf")) return std::nullopt;
  return given.has("d") ? Context({"WEFT_OFI_SURVEY=yes"}) : Context();
}

void print_text(const Options& given, Findings& findings) {
  const char* gap = "";
  // Whether one of these options was given. If so, it also parts the report from the one before.
  const auto begin_report = [&](const char* options) {
    if (given.has(options)) std::fputs(std::exchange(gap, "\n"), stdout);
    return given.has(options);
  };

  // These need no context, so they work however wrong the settings are.
  if (begin_report("h")) std::fputs(kUsage, stdout);
  if (begin_report("v")) std::printf("Weft %s\n", weft_version());
  if (begin_report("b")) std::fputs(weft_build_info(), stdout);
  if (begin_report("s")) print_system();
  if (begin_report("k")) run_check(given.check_limit, findings);

  const std::optional<Context> context = context_for(given);
  if (context && begin_report("d")) print_devices(*context);
  if (context && begin_report("cf")) print_settings(*context, given.has("f"));
}

// False if the check found a failure.
bool print_reports(const Options& given) {
  const bool as_json = given.has("j") && !given.has("h");
  Findings findings(!as_json);
  if (as_json) {
    if (given.has("k")) run_check(given.check_limit, findings);
    const std::optional<Context> context = context_for(given);
    print_json(given.letters, findings, context ? &*context : nullptr);
  } else {
    print_text(given, findings);
  }
  return !findings.has_failure();
}

int run(int argc, char** argv) {
  const std::optional<Options> options = parse_options(argc, argv);
  if (!options) {
    std::fputs(argc > 1 ? "Try weft_info --help.\n" : kUsage, stderr);
    return kUsageError;
  }
  const bool healthy = print_reports(*options);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    std::perror("weft_info: cannot write the report");
    return 1;
  }
  return healthy ? 0 : 1;
}

}  // namespace
}  // namespace weft::info

int main(int argc, char** argv) {
  try {
    return weft::info::run(argc, argv);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "weft_info: %s\n", error.what());
    return 1;
  }
}
