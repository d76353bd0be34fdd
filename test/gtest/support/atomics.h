// Checks of every atomic, for whichever way a key does them.
#pragma once

#include "support/side.h"

namespace weft::test {

// These two use the first 32 bytes.
void check_posted_atomics(const Remote& remote);
void check_fetching_atomics(Side& side, const Remote& remote);

// The first word must be zero.
void check_order_of_atomics(Side& side, const Remote& remote, std::uint64_t steps);

}  // namespace weft::test
