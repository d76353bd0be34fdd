// The command line: where the test runs, how it is reported, and the test's own flags.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "clock.h"
#include "flag.h"
#include "report.h"

namespace perftest {

inline constexpr std::uint16_t kUsualPort = 13337;

struct CommandLine {
  std::string host;  // With none, and with neither `pair` nor `loopback`, this is a server.
  bool pair = false;
  bool loopback = false;
  bool help = false;
  bool version = false;
  std::optional<std::uint16_t> port;
  Duration patience = std::chrono::seconds(10);  // How long a client waits for its server.
  std::vector<unsigned> cpus;
  ReportOptions report;
  std::vector<TypedFlag> test;
};

[[nodiscard]] CommandLine parse_command_line(int argc, char** argv);
void print_help();

}  // namespace perftest
