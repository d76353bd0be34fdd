// The first words of each test on a control connection: the client states the test, and the server agrees to it.
#pragma once

#include <span>

#include "control.h"
#include "flag.h"
#include "test_spec.h"

namespace perftest {

// The token is empty unless a launcher has brought the two together. A server takes only a client that has its own.
void greet_server(Control& control, std::span<const TypedFlag> test, const std::string& token, Duration patience);

// Answers a client's frame and gives its test. Throws if that is no greeting, having told the client why.
[[nodiscard]] TestSpec answer_greeting(Control& control, const Fields& frame, const std::string& token);

}  // namespace perftest
