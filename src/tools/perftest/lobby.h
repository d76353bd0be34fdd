// The server's port, where anything may knock.
#pragma once

#include "control.h"
#include "descriptor.h"
#include "test_spec.h"

namespace perftest {

struct Client {
  Control control;
  TestSpec test;
};

// Waits for the first connection that greets properly. Each of the others is dropped with a line on standard error,
// and holds nobody up.
[[nodiscard]] Client await_client(Descriptor listener, const std::string& token);

}  // namespace perftest
