// Runs the two sides as the two ranks of a job. Rank 0 is the client.
#pragma once

#include <memory>

#include "command_line.h"
#include "control.h"
#include "launcher.h"
#include "test_spec.h"

namespace perftest {

struct Meeting {
  Control control;
  std::string token;
  std::optional<TestSpec> first_test;  // For the server.
};

// Connects the two, and lets the launcher go. On one host each takes its half of the CPUs, as with --pair.
[[nodiscard]] Meeting meet(std::unique_ptr<Launcher> launcher, const CommandLine& line);

}  // namespace perftest
