// Runs both sides of a test on this machine, as two processes.
#pragma once

#include <span>

#include "report.h"
#include "test_spec.h"

namespace perftest {

// Call it before any thread is started. No port is opened, and the server never outlives this process.
void run_pair(const TestSpec& spec, std::span<const unsigned> cpus, Report& report);

}  // namespace perftest
