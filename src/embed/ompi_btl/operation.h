// Takes one operation through back-pressure and completion.
#pragma once

#include <weft/weft.h>

namespace weft::btl {

// `Self` supplies attempt(), which calls Weft once, and finish(status), which runs when a deferred operation is over.
template <class Self>
class Operation : private weft_pending_t, private weft_completion_t {
 public:
  Operation() : weft_pending_t{retry, {}}, weft_completion_t{complete} {}

  // Like attempt(), but back-pressure becomes WEFT_IN_PROGRESS. From then on, another thread may finish and free it.
  [[nodiscard]] weft_status_t attempt_or_queue(weft_endpoint_t* endpoint) {
    const weft_status_t status = static_cast<Self*>(this)->attempt();
    if (status != WEFT_NO_RESOURCE) return status;
    static_cast<weft_pending_t&>(*this) = {retry, {}};
    const weft_status_t queued = weft_pending_add(endpoint, this);
    return queued == WEFT_OK ? WEFT_IN_PROGRESS : queued;
  }

 protected:
  [[nodiscard]] weft_completion_t* completion() { return this; }

 private:
  static weft_status_t retry(weft_pending_t* pending, weft_status_t status) {
    auto* self = static_cast<Self*>(static_cast<Operation*>(pending));
    if (status == WEFT_OK) status = self->attempt();
    if (status != WEFT_NO_RESOURCE && status != WEFT_IN_PROGRESS) self->finish(status);
    return status;
  }

  static void complete(weft_completion_t* completion, weft_status_t status) {
    static_cast<Self*>(static_cast<Operation*>(completion))->finish(status);
  }
};

}  // namespace weft::btl
