// A path is one way for operations to travel. The suite runs over each.
#pragma once

#include <weft/weft.h>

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
  [[nodiscard]] bool has_gpu() const { return local != WEFT_MEMORY_TYPE_HOST || remote != WEFT_MEMORY_TYPE_HOST; }

  const char* name;
  const char* transport;  // Every endpoint between the sides must choose it.
  const char* settings;   // Separated by spaces.
  Backing backing;
  std::uint32_t native;  // The WEFT_OP_ bits that a key to a region must report.
  Sharing sharing = Sharing::kNothing;

  weft_memory_type_t local = WEFT_MEMORY_TYPE_HOST;   // Of the buffers of sends, puts, gets and atomics.
  weft_memory_type_t remote = WEFT_MEMORY_TYPE_HOST;  // Of regions, and of the buffers of tagged receives.
  bool is_direct = false;                             // Between those two, long data is not staged.
  bool has_dma_buf = false;                           // The device is made to take the stand-in's.
};

// TEST_PATHS=verbs or TEST_PATHS=ofi lists the paths of that module instead of the built-in ones.
// TEST_MEMORY=gpu lists some of them with each pairing of memory types instead, as in shm_host_gpu.
const std::vector<Path>& all_paths();

}  // namespace weft::test
