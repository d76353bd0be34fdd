// The server's port, where anything may knock.
#pragma once

#include "control.h"
#include "descriptor.h"
#include "test_spec.h"

namespace perftest {

constexpr Duration kGreetingTime = std::chrono::seconds(3);

struct Client {
  Control control;
  TestSpec test;
};

// Waits for the first connection that greets properly. Each of the others is dropped with a line on standard error,
// and holds nobody up. Empty if the deadline comes first.
[[nodiscard]] std::optional<Client> await_client(Descriptor listener, const std::string& token,
                                                 Time deadline = Time::max());

}  // namespace perftest
