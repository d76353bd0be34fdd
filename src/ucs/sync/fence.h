// Fences whose whole cost falls on the side that is rarely taken.
//
// Two threads that each store a flag and then load the other's need a full fence on both sides. With these, the busy
// side only stops the compiler, and the rare side has the kernel run a fence on every core that runs a busy side.
#pragma once

#include <atomic>

namespace weft::ucs {

enum class FenceScope {
  kProcess,  // this process's threads
  kMachine,  // the threads of every process that enabled this scope
};

// False where the kernel lacks membarrier or a filter denies it: both sides must then use real fences. It takes some
// milliseconds if the process already has threads.
bool enable_heavy_fence(FenceScope scope);

void heavy_fence(FenceScope scope);

inline void light_fence() { std::atomic_signal_fence(std::memory_order_seq_cst); }

// A real fence. It is an atomic update because ThreadSanitizer supports no standalone fence.
inline void full_fence() {
#if defined(__SANITIZE_THREAD__)
  static std::atomic<int> word;
  word.fetch_add(0);
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

}  // namespace weft::ucs
