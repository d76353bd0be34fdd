// What step_counter.cc offers to the program into which it is preloaded.
#pragma once

#include <cstdint>

namespace bench {

struct Steps {
  std::uint64_t instructions;
  std::uint64_t doorbells;
};

}  // namespace bench

extern "C" {
[[gnu::weak]] void bench_start_steps();
[[gnu::weak]] bench::Steps bench_stop_steps();
}
