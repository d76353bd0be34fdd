// A path is one way for operations to travel. The suite runs over each.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::test {

// Where a test's regions come from: weft_memory_allocate, or weft_memory_register on private pages.
enum class Backing { kAllocated, kRegistered };

// What the sides of a test have in common. Each includes those before it.
enum class Sharing { kNothing, kProcess, kContext, kWorker };

constexpr std::uint32_t kEveryOperation = (1 << 7) - 1;
constexpr std::uint32_t kEveryPutAndGet = (1 << 6) - 1;

struct Path {
  [[nodiscard]] bool is(std::string_view name_of_transport) const { return name_of_transport == transport; }
  [[nodiscard]] bool is_verbs() const { return is("rc") || is("ud"); }

  [[nodiscard]] bool tells_stopped_from_dead() const { return !is("ud") && !is("ofi"); }
  const char* name;
  const char* transport;  // Every endpoint between the sides must choose it.
  const char* settings;   // Separated by spaces.
  Backing backing;
  std::uint32_t native;  // The WEFT_OP_ bits that a key to a region must report.
  Sharing sharing = Sharing::kNothing;
};

// TEST_PATHS=verbs or TEST_PATHS=ofi lists the paths of that module instead of the built-in ones.
const std::vector<Path>& all_paths();

}  // namespace weft::test
