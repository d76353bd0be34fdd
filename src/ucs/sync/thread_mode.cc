// The debug build's check of thread modes.
#include "ucs/sync/thread_mode.h"

#include <unistd.h>

namespace weft::ucs {

const char* to_string(ThreadMode mode) {
  if (mode == ThreadMode::kSingle) return "single";
  return mode == ThreadMode::kSerialized ? "serialized" : "multi";
}

ThreadModeCheck::ThreadModeCheck(ThreadMode mode, const Log& log)
    : mode_(mode), log_(log), occupant_(mode == ThreadMode::kSingle ? gettid() : 0) {}

void ThreadModeCheck::enter() {
  if (mode_ == ThreadMode::kMulti) return;
  const pid_t caller = gettid();
  pid_t occupant = 0;
  if (occupant_.compare_exchange_strong(occupant, caller) || occupant == caller) {
    ++depth_;
  } else if (!reported_.exchange(true)) {
    const bool single = mode_ == ThreadMode::kSingle;
    log_.error("thread %d broke the thread mode \"%s\": it called a worker %s thread %d. Create the worker with %s",
               caller, to_string(mode_), single ? "that belongs to" : "during a call by", occupant,
               single ? "WEFT_THREAD_SERIALIZED or WEFT_THREAD_MULTI" : "WEFT_THREAD_MULTI, or order the calls");
  }
}

void ThreadModeCheck::leave() {
  if (mode_ == ThreadMode::kMulti || occupant_ != gettid()) return;
  if (--depth_ == 0 && mode_ == ThreadMode::kSerialized) occupant_ = 0;
}

}  // namespace weft::ucs
