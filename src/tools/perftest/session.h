// One side of one test, from the first address to the last figure.
#pragma once

#include "control.h"
#include "report.h"
#include "test_spec.h"

namespace perftest {

enum class Role { kClient, kServer, kBoth };

// Both sides call it with the same test; a server has no report. If it throws, the peer has been told why.
void run_session(const TestSpec& spec, Role role, Control& control, Report* report);

}  // namespace perftest
