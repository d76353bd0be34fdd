// The first words on a control connection: the client states the test, and the server agrees to it.
#pragma once

#include <span>

#include "control.h"
#include "flag.h"
#include "test_spec.h"

namespace perftest {

void greet_server(Control& control, std::span<const TypedFlag> test, Duration patience);

// Answers a client's first frame and gives its test. Throws if that is no greeting, having told the client why.
[[nodiscard]] TestSpec answer_greeting(Control& control, const Fields& frame);

}  // namespace perftest
