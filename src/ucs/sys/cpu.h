// All that depends on the processor. Wide copies are left to libc, which chooses its instructions at run time.
#pragma once

#include <cstddef>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace weft::ucs {

inline constexpr size_t kCacheLine = 64;

// Data written by different cores stays this far apart, as many processors fetch lines in pairs.
inline constexpr size_t kFalseSharingRange = 128;

#if defined(__x86_64__)

inline void cpu_relax() { __builtin_ia32_pause(); }

// The earliest 64-bit Intel processors fault on the instruction.
inline const bool kHasWritePrefetch = [] {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_PRFCHW) != 0;
}();

// Only if kHasWritePrefetch.
inline void prefetch_for_write(const void* address) { asm("prefetchw %0" : : "m"(*static_cast<const char*>(address))); }

#else

inline void cpu_relax() {
#if defined(__aarch64__)
  asm volatile("isb");  // yield is a no-op on most cores
#endif
}

inline constexpr bool kHasWritePrefetch = true;

inline void prefetch_for_write(const void* address) { __builtin_prefetch(address, 1); }

#endif

}  // namespace weft::ucs
