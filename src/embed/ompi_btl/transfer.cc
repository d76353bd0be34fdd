// Puts, gets and atomics under way.
//
// Open MPI's flush names no peer. weft_worker_flush would also wait until every rank that we sent a message to has
// handled it, however long that rank computes. So each transfer learns by itself when its target has it, and a flush
// waits for those that are older. Only a short put cannot learn that: it leaves its peer to be flushed.
#include "transfer.h"

#include <deque>

#include "failure.h"
#include "key_cache.h"
#include "mutex.h"
#include "operation.h"
#include "parameters.h"
#include "pool.h"
#include "worker.h"

namespace weft::btl {
namespace {

class Transfer : public Operation<Transfer> {
 public:
  weft_status_t attempt();
  void finish(weft_status_t status);

  Request request{};
  CachedKey* key = nullptr;  // Null for a flush.
  CachedKey overflow_key;
  std::uint64_t ticket = 0;
  Transfer* older = nullptr;
  Transfer* newer = nullptr;

 private:
  [[nodiscard]] bool is_short() const {
    return request.size < parameters.short_size && request.size <= request.peer->path().max_short;
  }
  [[nodiscard]] bool leaves_flush_for_later() const {
    return request.action == Action::kPut && request.callback == nullptr && is_short();
  }
  [[nodiscard]] weft_iov_t local_piece() const {
    return {request.local, request.size, memory_of(request.local_handle)};
  }
  weft_status_t put(weft_endpoint_t* endpoint);
  weft_status_t get(weft_endpoint_t* endpoint);

  std::uint64_t unwanted_result_ = 0;
};

// The transfers under way, in the order in which they began.
class Ledger {
 public:
  // Null when memory has run out.
  Transfer* begin(const Request& request) {
    const std::lock_guard lock(mutex_);
    Transfer* transfer = enter(request);
    if (transfer != nullptr) {
      transfer->key = &keys_.acquire(*request.peer, request.remote_handle, transfer->overflow_key);
    }
    return transfer;
  }

  void end(Transfer* transfer, bool needs_flush) {
    const std::lock_guard lock(mutex_);
    Peer* peer = transfer->request.peer;
    if (needs_flush && !std::exchange(peer->unflushed, true)) unflushed_.push_back(peer);
    if (transfer->key != nullptr) KeyCache::release(*transfer->key, transfer->overflow_key);
    (transfer->older != nullptr ? transfer->older->newer : oldest_) = transfer->newer;
    (transfer->newer != nullptr ? transfer->newer->older : newest_) = transfer->older;
    pool_.give_back(transfer);
  }

  std::size_t unflushed_peers() {
    const std::lock_guard lock(mutex_);
    return unflushed_.size();
  }

  // Turns the first unflushed peer into a transfer in one step, so that another thread's flush sees one or the other.
  // Null if none is left.
  Transfer* begin_flush() {
    const std::lock_guard lock(mutex_);
    if (unflushed_.empty()) return nullptr;
    Request request{};
    request.action = Action::kFlush;
    request.peer = unflushed_.front();
    request.peer->unflushed = false;
    unflushed_.pop_front();
    Transfer* transfer = enter(request);
    if (transfer == nullptr) end_job("cannot flush " + request.peer->name(), "out of memory");
    return transfer;
  }

  std::uint64_t last_ticket() {
    const std::lock_guard lock(mutex_);
    return last_ticket_;
  }

  bool ended_through(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    return oldest_ == nullptr || oldest_->ticket > ticket;
  }

 private:
  Transfer* enter(const Request& request) {
    Transfer* transfer = pool_.take();
    if (transfer == nullptr) return nullptr;
    transfer->request = request;
    transfer->key = nullptr;
    transfer->ticket = ++last_ticket_;
    transfer->older = newest_;
    transfer->newer = nullptr;
    (newest_ != nullptr ? newest_->newer : oldest_) = transfer;
    newest_ = transfer;
    return transfer;
  }

  Mutex mutex_;
  std::uint64_t last_ticket_ = 0;
  Transfer* oldest_ = nullptr;
  Transfer* newest_ = nullptr;
  std::deque<Peer*> unflushed_;
  Pool<Transfer> pool_;
  KeyCache keys_;
};

Ledger ledger;

weft_status_t Transfer::attempt() {
  weft_endpoint_t* endpoint = request.peer->path().endpoint;
  if (request.action == Action::kPut) return put(endpoint);
  if (request.action == Action::kGet) return get(endpoint);
  if (request.action == Action::kFlush) return weft_endpoint_flush(endpoint, 0, completion());
  // Even if nobody wants the result, its arrival is the cheapest proof that the target has been changed.
  void* result = request.local != nullptr ? request.local : &unwanted_result_;
  return weft_atomic_fetch(endpoint, &request.atomic, result, request.remote, key->rkey, buffer_flag, completion());
}

weft_status_t Transfer::put(weft_endpoint_t* endpoint) {
  if (!is_short()) {
    const weft_iov_t piece = local_piece();
    return weft_put_zcopy(endpoint, &piece, 1, request.remote, key->rkey, WEFT_REMOTE_COMPLETE, completion());
  }
  const weft_status_t status =
      weft_put_short(endpoint, request.local, request.size, request.remote, key->rkey, buffer_flag);
  return status != WEFT_OK || leaves_flush_for_later() ? status : weft_endpoint_flush(endpoint, 0, completion());
}

weft_status_t Transfer::get(weft_endpoint_t* endpoint) {
  if (is_short())
    return weft_get_short(endpoint, request.local, request.size, request.remote, key->rkey, buffer_flag, completion());
  const weft_iov_t piece = local_piece();
  return weft_get_zcopy(endpoint, &piece, 1, request.remote, key->rkey, buffer_flag, completion());
}

void Transfer::finish(weft_status_t status) {
  if (status == WEFT_OK) {
    request.call_back();
  } else if (status != WEFT_ERR_CANCELED) {  // Only MPI_Finalize cancels, when nobody waits any more.
    request.peer->fail("cannot reach the memory of");
  }
  ledger.end(this, status == WEFT_OK && leaves_flush_for_later());
}

// osc/rdma retries its puts and gets until they are taken, which keeps a flood in bounded memory. They are the ones
// without a local handle. The rest must be queued: ob1 retries only when something else completes, and osc/rdma posts
// atomics from callbacks, where its retry loop could make no progress.
bool caller_retries(const Request& request) {
  return request.action != Action::kAtomic && request.local_handle == nullptr;
}

}  // namespace

int start_transfer(const Request& request) {
  weft_endpoint_t* endpoint = request.peer->path().endpoint;
  Transfer* transfer = ledger.begin(request);
  if (transfer == nullptr) return OPAL_ERR_OUT_OF_RESOURCE;
  const weft_status_t status = caller_retries(request) ? transfer->attempt() : transfer->attempt_or_queue(endpoint);
  if (status == WEFT_NO_RESOURCE) {
    ledger.end(transfer, false);
    return OPAL_ERR_OUT_OF_RESOURCE;
  }
  if (status != WEFT_IN_PROGRESS) transfer->finish(status);
  return OPAL_SUCCESS;
}

void flush_transfers() {
  // Both steps are bounded at the start, so a flush ends though other threads keep posting.
  for (std::size_t left = ledger.unflushed_peers(); left > 0; --left) {
    Transfer* flush = ledger.begin_flush();
    if (flush == nullptr) break;
    const weft_status_t status = flush->attempt();
    if (status != WEFT_IN_PROGRESS) flush->finish(status);
  }
  const std::uint64_t ticket = ledger.last_ticket();
  // Progress at least once: a rank that polls a window with get and flush must still serve the others.
  do {
    opal_progress();
  } while (!ledger.ended_through(ticket));
}

}  // namespace weft::btl
