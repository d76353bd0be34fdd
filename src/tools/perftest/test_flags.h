// The flags that describe a test, as opposed to where it runs and how it is reported.
#pragma once

#include <span>

#include "flag.h"
#include "test_spec.h"

namespace perftest {

[[nodiscard]] std::span<const Flag<TestSpec>> test_flags();

// Checks each flag alone. The result may be incomplete, as a server's is.
[[nodiscard]] TestSpec read_test_flags(std::span<const TypedFlag> flags);

// Also checks the flags against each other, and fills in the defaults.
[[nodiscard]] TestSpec make_test(std::span<const TypedFlag> flags);

}  // namespace perftest
