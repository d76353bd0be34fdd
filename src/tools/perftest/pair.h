// Runs both sides of each test on this machine, as two processes.
#pragma once

#include <span>

#include "batch.h"
#include "report.h"

namespace perftest {

// Call it before any thread is started. No port is opened, and the server never outlives this process.
void run_pair(std::span<const Test> tests, std::span<const unsigned> cpus, Report& report);

}  // namespace perftest
