// The flag WEFT_WAIT: a flush that returns only once it is over.
#pragma once

#include <atomic>

#include "uct/api/entry.h"

namespace weft::uct {

// Beforehand, as a flush that has started cannot be left with a completion on the stack.
inline Status check_flush(Worker& worker, unsigned flags, const weft_completion_t* completion) {
  WEFT_TRY(check_flags(flags, WEFT_WAIT));
  if (flags == 0) return check_completion(completion);
  if (completion != nullptr) return fail(Status::kInvalid, "with WEFT_WAIT it takes no completion");
  return worker.sleepers().check_may_wait();
}

class Awaited : private weft_completion_t {
 public:
  Awaited() : weft_completion_t{&Awaited::finish} {}

  // `start(completion)` returns as a public call does.
  template <class Start>
  weft_status_t run(Worker& worker, Start start) {
    weft_completion_t* self = this;
    if (const weft_status_t status = start(self); status != WEFT_IN_PROGRESS) return status;
    static_cast<void>(worker.sleepers().wait(&Awaited::is_over, this, Duration::max()));
    return to_public(failure_.raise());
  }

 private:
  static void finish(weft_completion_t* base, weft_status_t status) {
    auto* self = static_cast<Awaited*>(base);
    self->failure_.capture(Status(status));
    self->is_over_.store(true, std::memory_order_release);  // pairs with is_over, which may be on another thread
  }
  static int is_over(void* self) { return int(static_cast<Awaited*>(self)->is_over_.load(std::memory_order_acquire)); }

  ucs::Failure failure_;
  std::atomic<bool> is_over_ = false;
};

}  // namespace weft::uct
