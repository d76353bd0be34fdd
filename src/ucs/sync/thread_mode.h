// Thread modes, and the check by which a debug build names the threads that break one.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

#include "config.h"
#include "ucs/sys/log.h"

namespace weft::ucs {

inline constexpr bool kDebugBuild = WEFT_DEBUG_BUILD;

// The values are those of weft_thread_mode_t.
enum class ThreadMode { kSingle, kSerialized, kMulti };

const char* to_string(ThreadMode mode);

// Differs between living threads, is never 0 or 1, and costs one load.
inline uintptr_t current_thread() { return reinterpret_cast<uintptr_t>(__builtin_thread_pointer()); }

class ThreadModeCheck {
 public:
  ThreadModeCheck(ThreadMode mode, const Log& log);

  // Around each public call, with its callbacks. Only the first breach is logged.
  void enter();
  void leave();

 private:
  const ThreadMode mode_;
  const Log& log_;
  std::atomic<pid_t> occupant_;  // the creator in single; whoever is in a call in serialized
  unsigned depth_ = 0;
  std::atomic<bool> reported_ = false;
};

}  // namespace weft::ucs
