// One put, get or atomic from start to callback, and the flush that waits for them.
#pragma once

#include <weft/weft.h>

#include <cstddef>
#include <cstdint>

#include "open_mpi.h"
#include "peer.h"
#include "registration.h"

namespace weft::btl {

enum class Action { kPut, kGet, kAtomic, kFlush };

// What Open MPI asked for.
struct Request {
  Action action;
  Peer* peer;
  void* local;  // For an atomic: where its result goes, or null.
  Handle* local_handle;
  std::uint64_t remote;
  const Handle* remote_handle;
  std::size_t size;
  weft_atomic_t atomic;
  mca_btl_base_rdma_completion_fn_t callback;  // Due once the target has it. Null for a put that a flush will cover.
  void* callback_context;
  void* callback_data;

  void call_back() const {
    if (callback != nullptr) {
      callback(&btl_module, peer, local, local_handle, callback_context, callback_data, OPAL_SUCCESS);
    }
  }
};

// Returns an OPAL status. The callback may run before it returns.
int start_transfer(const Request& request);

// Returns when the transfers that any thread started before the call have reached their targets and called back.
void flush_transfers();

}  // namespace weft::btl
