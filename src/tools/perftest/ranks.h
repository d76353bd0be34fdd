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

// These connect the two, and let the launcher go. On one host each takes its half of the CPUs, as with --pair.
[[nodiscard]] Meeting meet_server(std::unique_ptr<Launcher>& launcher, const CommandLine& line);
// Empty if the client has withdrawn, so that its message and exit status are those of the job.
[[nodiscard]] std::optional<Meeting> meet_client(std::unique_ptr<Launcher>& launcher, const CommandLine& line);

// For a rank that has failed before it could meet the other. A launcher may leave that one waiting.
void withdraw(Launcher& launcher);

}  // namespace perftest
