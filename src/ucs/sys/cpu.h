// All that depends on the processor. Wide copies are left to libc, which chooses its instructions at run time.
#pragma once

#include <cstddef>

namespace weft::ucs {

inline constexpr size_t kCacheLine = 64;

// Data written by different cores stays this far apart, as many processors fetch lines in pairs.
inline constexpr size_t kFalseSharingRange = 128;

inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // yield is a no-op on most cores
#endif
}

// Takes lines whose contents no longer matter out of other cores' caches, by storing a zero in each. Those stores wait
// for their lines all at once, where a copy waits for a few at a time. A prefetch would not do: it was measured to have
// no effect on AMD's Zen 4, for a line that this core had written before.
inline void claim_lines(std::byte* first, size_t length) {
  for (size_t offset = 0; offset < length; offset += kCacheLine) static_cast<volatile std::byte*>(first)[offset] = {};
}

}  // namespace weft::ucs
