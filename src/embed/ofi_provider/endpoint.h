// An RDM endpoint: one Weft worker, its lanes to peers, and the start and end of every operation.
#pragma once

#include <deque>

#include "address_vector.h"
#include "completion_queue.h"
#include "counter.h"
#include "lane.h"

namespace weft::ofi {

// The tag spaces and the handlers of the provider's protocol.
enum Space : uint32_t { kTagged, kUntagged };
enum Handler : unsigned { kAtomicRequest, kAtomicAnswer, kRemoteData };

// Marks the fi_inject calls, which report only errors, however the queue was bound.
inline constexpr uint64_t kNoEntry = uint64_t{1} << 60;
inline constexpr uint64_t kInjected = FI_INJECT | kNoEntry;

// What every data transfer call says.
struct Request {
  fi_addr_t peer;
  void* context;
  uint64_t flags;
};

class Endpoint : public Object<Endpoint, fid_ep> {
 public:
  // The transmitting or the receiving half.
  struct Side {
    Use<CompletionQueue> queue;
    bool is_ready = false;      // enabled, with a queue
    uint64_t flags = 0;         // for the calls that take none
    uint64_t forced_flags = 0;  // FI_COMPLETION, unless the binding is selective
  };

  Endpoint(Domain& owner, const fi_info& info, void* context);
  ~Endpoint();

  // ---- For libfabric. These take the domain's lock.

  int bind(fid_t other, uint64_t flags);
  int control(int command, void* argument);

  template <class Body>
  [[gnu::always_inline]] ssize_t enter(Body body) noexcept {
    const std::lock_guard lock(domain->mutex);
    return guarded([&]() -> ssize_t { return body(); });
  }

  // Starts an operation of the kind that its entry will show. `post(lane, operation)` hands it to Weft, and gives
  // Weft's status. The operation's completion, Lane::on_sent unless `post` chose another, then runs once, now or later.
  template <class Post>
  [[gnu::always_inline]] ssize_t transmit(Lane::Kind lane_kind, uint64_t kind, const Request& request, Post post) {
    require((request.flags & ~(kTransmitFlags | FI_MORE | FI_REMOTE_CQ_DATA | kNoEntry)) == 0, FI_EBADFLAGS,
            "the operation has a flag that is not supported, such as FI_FENCE");
    Operation& operation = prepare(transmitting, kind, request);
    Lane* lane = lane_for(operation, lane_kind, request.peer);
    if (lane == nullptr) return 0;
    if (lane_kind == Lane::kMemory && lane->under_way >= kQueueSize) return try_again();
    weft_completion_t* completion = operation.when_done(Lane::on_sent);
    operation.unlink();
    const weft_status_t status = post(*lane, operation);
    if (status == WEFT_NO_RESOURCE) {
      recycle(operation);
      return try_again();
    }
    operation.lane = lane;
    operation.lane_closes = lane->closes;
    ++lane->under_way;
    if (status != WEFT_IN_PROGRESS) completion->callback(completion, status);
    return 0;
  }

  // ---- For the rest of the provider, with the lock held.

  // Stays in the pool until it is unlinked, put in a list or ended, so a call that is refused has nothing to undo.
  Operation& spare_operation() { return spare_.empty() ? grow_pool() : spare_.front(); }
  void recycle(Operation& operation) { spare_.push_front(operation); }

  Operation& prepare(const Side& side, uint64_t kind, const Request& request) {
    require(side.is_ready, FI_EOPBADSTATE,
            "the endpoint is not enabled, or has no completion queue for this direction");
    Operation& operation = spare_operation();
    operation.entry = {.op_context = request.context, .flags = kind};
    operation.flags =
        (request.flags & kNoEntry) != 0 ? request.flags & ~FI_COMPLETION : request.flags | side.forced_flags;
    operation.counter = counter_for(kind);
    operation.error = 0;
    operation.overflow = operation.sender = 0;
    operation.lane = nullptr;
    return operation;
  }

  void succeed(Operation& operation) {
    if (operation.lane != nullptr) --operation.lane->under_way;
    if (operation.counter != nullptr) operation.counter->count(Counter::kSuccesses);
    (operation.flags & FI_COMPLETION) != 0 ? queue_for(operation).push(operation) : recycle(operation);
  }
  void fail(Operation& operation, int code, const char* message);
  void end(Operation& operation, weft_status_t status) {
    status == WEFT_OK ? succeed(operation) : fail(operation, code_of(status), weft_last_error());
  }

  // Null if it is not connected yet.
  [[nodiscard]] Lane* find_lane(Lane::Kind kind, fi_addr_t peer) const {
    Lane* lane = peer < lanes_[kind].size() ? lanes_[kind][peer].get() : nullptr;
    return lane != nullptr && lane->connection != nullptr ? lane : nullptr;
  }
  // Connects if need be. Null if that cannot be done, and the operation has then failed.
  Lane* lane_for(Operation& operation, Lane::Kind kind, fi_addr_t peer) {
    Lane* lane = find_lane(kind, peer);
    return lane != nullptr ? lane : connect(operation, kind, peer);
  }
  void forget(fi_addr_t peer);

  // Flushes wait for the next progress, so that one serves a whole burst of operations.
  void flush_soon(Lane& lane);
  unsigned progress() {
    if (to_flush_ != nullptr) start_flushes();
    return weft_worker_progress(worker());
  }
  ssize_t try_again();
  // Only progress reads the receiver's credit, and a caller that injects has no other reason for it.
  void pace_injects(size_t length) {
    injected_bytes_ += length;
    if (injected_bytes_ < kInjectedBytesPerProgress) return;
    injected_bytes_ = 0;
    progress();
  }
  bool arm();

  [[nodiscard]] Counter* counter_for(uint64_t kind) const { return counters_[counter_slot(kind)].get(); }
  [[nodiscard]] fi_addr_t source_of(const Operation& operation) const;
  [[nodiscard]] weft_worker_t* worker() const { return worker_.get(); }
  [[nodiscard]] int descriptor() const { return descriptor_; }

  const Use<Domain> domain;
  const uint64_t caps;
  Side transmitting;
  Side receiving;
  OperationList posted;        // the receives that Weft has
  OperationList waiting_turn;  // a multi-receive buffer that is filling, then the untagged receives posted after it
  size_t min_multi_receive = 64;

 private:
  struct Destroy {
    void operator()(weft_worker_t* worker) const { weft_worker_destroy(worker); }
  };

  static constexpr size_t kInjectedBytesPerProgress = 32 << 10;
  static constexpr std::array<uint64_t, 4> kCounted = {FI_SEND, FI_RECV, FI_READ, FI_WRITE};
  static constexpr size_t counter_slot(uint64_t kind) {
    size_t slot = 0;
    while (slot < kCounted.size() && (kind & kCounted[slot]) == 0) ++slot;
    return slot;
  }

  [[nodiscard]] CompletionQueue& queue_for(const Operation& operation) const {
    return *((operation.entry.flags & (FI_SEND | FI_READ | FI_WRITE)) != 0 ? transmitting : receiving).queue;
  }

  void bind_queue(CompletionQueue& queue, uint64_t flags);
  void bind_counter(Counter& counter, uint64_t flags);
  void enable();
  int access_flags(int command, uint64_t& flags);
  Operation& grow_pool();
  Lane* connect(Operation& operation, Lane::Kind kind, fi_addr_t peer);
  void start_flushes();

  OperationList spare_;
  Lane* to_flush_ = nullptr;
  std::array<std::vector<std::unique_ptr<Lane>>, 2> lanes_;  // by kind, then by address
  std::array<Use<Counter>, kCounted.size() + 1> counters_;   // the last stays null, for what is not counted
  Use<AddressVector> addresses_;
  std::deque<Operation> operations_;
  size_t injected_bytes_ = 0;
  bool is_enabled_ = false;
  bool is_armed_ = false;
  int descriptor_ = -1;
  std::unique_ptr<weft_worker_t, Destroy> worker_;
};

}  // namespace weft::ofi
