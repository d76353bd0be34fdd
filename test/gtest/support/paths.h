// A path is one way for operations to travel. The suite runs over each.
#pragma once

#include <cstdint>
#include <vector>

namespace weft::test {

// Where a test's regions come from: weft_memory_allocate, or weft_memory_register on private pages.
enum class Backing { kAllocated, kRegistered };

// What the sides of a test have in common. Each includes those before it.
enum class Sharing { kNothing, kProcess, kContext, kWorker };

constexpr std::uint32_t kEveryOperation = (1 << 7) - 1;

struct Path {
  const char* name;
  const char* transport;  // Every endpoint between the sides must choose it.
  const char* settings;   // Separated by spaces.
  Backing backing;
  std::uint32_t native;  // The WEFT_OP_ bits that a key to a region must report.
  Sharing sharing = Sharing::kNothing;
};

const std::vector<Path>& all_paths();

}  // namespace weft::test
