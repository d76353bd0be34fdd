// An endpoint: one end of a link, with every operation on top of it.
//
// weft_connect makes one end, and the peer's worker makes the other, a reply endpoint, which differs only in who owns
// it. All calls need the worker's lock.
//   endpoint.cc          admission, the pending queue, failure and closing
//   endpoint_message.cc  messages, and the frames that arrive
//   endpoint_memory.cc   remote keys, put, get and atomics
#pragma once

#include <memory>
#include <string>

#include "ucs/datastruct/arbiter.h"
#include "uct/base/gate.h"
#include "uct/base/initiator.h"
#include "uct/base/target.h"
#include "uct/base/worker.h"

namespace weft::uct {

struct PendingLink {
  static void*& next(weft_pending_t& request) { return request.reserved[0]; }
};

class Endpoint final : public ListNode<InWorker>, public ListNode<InTraffic>, private ucs::ArbiterGroup {
 public:
  // A long transfer sends this much, then lets the rest of the worker have a turn.
  static constexpr size_t kBytesPerTurn = 4 << 20;

  // It joins its worker. The handle goes with it, unless that holds a memo.
  Endpoint(EndpointHandle& handle, Link& link) noexcept;
  ~Endpoint();

  // ---- The public operations. Their arguments have been checked, as far as that needs no lock.

  // For at most kFewBytes. It calls nothing, so that its caller needs no stack frame.
  enum class Express { kRefused, kNeedsLink, kSent, kMustNotify };
  [[gnu::always_inline]] Express send_express(unsigned id, const void* data, size_t length) {
    if (gate_.any(Gate::kForFrames) || !has_credit()) [[unlikely]]
      return Express::kRefused;
    ExpressLane& lane = link_->express_;
    if (!lane.writer.write_few(ExpressLane::kTagBase + id, data, length)) [[unlikely]]
      return Express::kNeedsLink;
    counters_.sent.add(length);
    ucs::light_fence();  // the reader sets the bell, and then runs a heavy fence
    return lane.bell->load(std::memory_order_relaxed) == 0 ? Express::kSent : Express::kMustNotify;
  }
  Status send_short(unsigned id, Bytes data, unsigned flags) {
    WEFT_TRY(admit_message());
    return send_admitted(id, data, flags);
  }
  Status send_admitted(unsigned id, Bytes data, unsigned flags) {
    if (!link_->send(FrameType(id), data, (flags & WEFT_MORE) != 0)) [[unlikely]]
      return refuse();
    counters_.sent.add(data.size());
    return Status::kOk;
  }
  Status send_bcopy(unsigned id, const Copier<weft_pack_t>& pack, unsigned flags);
  Status send_zcopy(unsigned id, const Buffers& buffers, unsigned flags, weft_completion_t* completion);

  // Likewise. False unless the range is mapped, and nothing stands in the way.
  [[gnu::always_inline]] bool put_express(const void* data, size_t length, uint64_t address, const RemoteKey& key) {
    std::byte* to = direct(key, address, length, WEFT_ACCESS_REMOTE_WRITE);
    if (to == nullptr) [[unlikely]]
      return false;
    ucs::copy_few_bytes(to, data, length);
    counters_.puts.add(length);
    return true;
  }
  // Whether a short put may go straight to put_by_device.
  [[nodiscard]] bool admits_device_put(size_t length, uint64_t address, const RemoteKey& key) const {
    return !gate_.any(Gate::kForNative) && key.native.life == nullptr &&
           (key.native.operations & WEFT_OP_PUT_SHORT) != 0 && (key.range.access & WEFT_ACCESS_REMOTE_WRITE) != 0 &&
           key.range.covers(address, length);
  }
  Status put_by_device(Bytes data, uint64_t address, const RemoteKey& key, unsigned flags) {
    return count_copied_put(link_->put(data, key, address, (flags & WEFT_MORE) != 0), data.size());
  }
  Status put_short(Bytes data, uint64_t address, RemoteKey& key, unsigned flags);
  Status put_bcopy(const Copier<weft_pack_t>& pack, uint64_t address, RemoteKey& key, unsigned flags);
  Status put_zcopy(const Buffers& buffers, uint64_t address, RemoteKey& key, unsigned flags,
                   weft_completion_t* completion);

  // `layout` is the WEFT_OP_ bit.
  Status get(uint32_t layout, const Buffers& buffers, uint64_t address, RemoteKey& key, weft_completion_t* completion);
  Status get_bcopy(const Copier<weft_unpack_t>& unpack, uint64_t address, RemoteKey& key,
                   weft_completion_t* completion);

  // It fetches unless `result` has no piece.
  Status atomic(const weft_atomic_t& atomic, const Buffers& result, uint64_t address, RemoteKey& key, unsigned flags,
                weft_completion_t* completion);

  Result<RemoteKey*> unpack_key(Bytes packed);
  Result<RemoteKey*> key_from_number(uint64_t number);
  void attach(RemoteKey& key);
  bool try_attach(RemoteKey& key);  // for a key that has not been used yet, and so needs no fence

  Status flush(weft_completion_t* completion);
  Status fence();
  Status add_pending(weft_pending_t& request);
  Status close(bool force, weft_completion_t* completion);
  Status hold();
  Status unhold();

  // ---- For the layer above.

  [[gnu::always_inline]] Status admit_for_layer() { return admit(Gate::kForFrames); }

  // `write(room)` writes the frame. False if the link is full.
  template <class Write>
  [[gnu::always_inline]] bool write_frame(FrameType type, size_t length, bool more, Write write) {
    ExpressLane& lane = link_->express_;
    const bool is_express = lane.writer.takes(length);
    std::byte* room = is_express ? lane.writer.room() : link_->reserve(length);
    if (room == nullptr) [[unlikely]]
      return false;
    write(room);
    if (!is_express) {
      link_->commit(type, length, more);
      return true;
    }
    lane.writer.commit(ExpressLane::kTagBase + uint32_t(type), length);
    ucs::light_fence();  // as in send_express
    if (lane.bell->load(std::memory_order_relaxed) != 0) [[unlikely]]
      link_->notify();
    return true;
  }

  // Not in its own counters, against which credit is checked.
  void count_layer_message(size_t length) {
    iface_.past_counters().sent.add(length);
    initiator_.note_step();
  }

  // With what came of a frame. An error ends the endpoint, and gives false.
  bool accept_or_refuse(Status status) {
    if (failed(status)) [[unlikely]]
      refuse_peer(status);
    return !failed(status);
  }

  std::unique_ptr<LayerPart>& layer_part() { return layer_part_; }
  [[nodiscard]] bool has_ended() const { return link_ == nullptr; }
  [[nodiscard]] bool is_closed() const { return closed_; }  // by its user, who may still hold it
  Status why_shut() const;

  // ---- For its link.

  // Only from progress, as it may run a handler. That may close the link: check before the next frame. False is a hint
  // that later frames would be better left for the next poll.
  [[gnu::always_inline]] bool receive(FrameType type, Bytes frame) {
    if (is_message(type)) [[likely]] {
      receive_message(unsigned(type), frame);
    } else if (type >= FrameType::kLayerData) {
      return (gate_.any(Gate::kForInput) && sets_aside(type, frame)) || worker_.layer().receive(*this, type, frame);
    } else {
      receive_protocol(type, frame);
    }
    return true;
  }
  [[gnu::always_inline]] void receive_message(unsigned id, Bytes data) {
    arrival_.data = data.data();
    arrival_.length = data.size();
    arrival_.id = id;
    deliver(arrival_);
  }

  // Receives up to `length` bytes of a data frame where they belong. `read` fills some of what it is given and returns
  // how much, which is also the result. Only while takes_data_in_place holds.
  size_t receive_in_place(FrameType type, size_t length, ucs::Method<size_t(MutableBytes)> read);
  [[nodiscard]] bool takes_data_in_place() const;
  [[nodiscard]] bool is_deaf() const { return bool(failure_); }

  // These run no callback, and never call the link back.
  void on_writable() { worker_.schedule(advance_); }
  void on_transferred(Operation& operation, Status status) { initiator_.on_transferred(operation, status); }
  void on_failure(Status status);  // the cause is in last_error()
  void shut(Status status);        // the same, where the message names the peer already

  // ---- For its worker and its two halves.

  [[gnu::always_inline]] void deliver(const Message& message) {
    const Worker::Handler handler = worker_.handler(message.id);

    if (handler.function == nullptr || gate_.any(Gate::kForInput)) [[unlikely]]
      return set_aside(message);
    counters_.received.add(message.length);
    {
      const ucs::BiasedLock::Released released(worker_.lock());
      handler.function(handler.arg, &message);
    }
    if (target_.should_grant(received_cost())) [[unlikely]]
      review_credit(message.length);
  }

  // False if some is left. An error ends the endpoint, as the peer awaits the rest.
  bool send_staged(Outflow& outflow, FrameType type);
  void give_up(Status status);  // ends it, and tells the peer why; the cause is in last_error()

  Status refuse();  // an operation met back-pressure, unless the endpoint has just failed
  void on_idle();   // none of the user's operations is unfinished
  void abandon();   // the worker is being destroyed
  Status flush_for(FlushGroup& group);
  void watch_for_stall(Time time);

  // For lying dormant.
  [[nodiscard]] bool is_at_rest() const;
  void transcribe(ucs::Memo& memo);

  // Keep the object, though not its link, from being freed.
  void retain() { ++references_; }
  void release();

  // Whether that is a normal end: a peer may close once it has the replies that it wanted.
  [[nodiscard]] bool may_end_with(Status status) const { return is_reply() && status == Status::kPeerClosed; }
  [[nodiscard]] bool is_quiet() const;
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] Worker& worker() const { return worker_; }
  [[nodiscard]] Interface& iface() const { return iface_; }
  [[nodiscard]] Link& link() const { return *link_; }
  [[nodiscard]] WorkerId peer() const { return arrival_.sender; }
  [[nodiscard]] size_t max_bcopy() const { return max_bcopy_; }
  [[nodiscard]] bool is_reply() const { return handle().is_reply(); }
  [[nodiscard]] EndpointHandle& handle() const { return static_cast<EndpointHandle&>(*arrival_.reply); }
  [[nodiscard]] Status status() const { return closed_ && !failure_ ? Status::kCanceled : failure_.status(); }
  [[nodiscard]] const Counters& counters() const { return counters_; }
  [[nodiscard]] uint64_t received_cost() const { return counters_.received.cost(); }
  Gate& gate() { return gate_; }
  Initiator& initiator() { return initiator_; }
  Target& target() { return target_; }

 private:
  // How an access is to go, once it has been admitted. It is mapped if `pointer` is set.
  struct Route {
    std::byte* pointer = nullptr;
    bool native = false;
  };

  [[gnu::always_inline]] Status admit(uint32_t bits) { return gate_.any(bits) ? admit_slowly(bits) : Status::kOk; }
  [[gnu::always_inline]] Status admit_message(uint32_t bits = Gate::kForFrames) {
    WEFT_TRY(admit(bits));
    return has_credit() ? Status::kOk : refuse();
  }
  [[nodiscard]] uint32_t gate_for_staging() const;
  [[nodiscard]] bool has_credit() const { return counters_.sent.cost() < credit_; }
  [[gnu::always_inline]] std::byte* direct(const RemoteKey& key, uint64_t address, size_t length,
                                           uint32_t right) const {
    return gate_.any(Gate::kForNative) ? nullptr : key.native.direct(key.range, address, length, right);
  }
  Status admit_slowly(uint32_t bits);

  Result<Route> route(RemoteKey& key, uint64_t address, size_t length, uint32_t right, uint32_t operation);
  Result<Route> route(RemoteKey& key, uint64_t address, const Buffers& buffers, uint32_t right, uint32_t operation);
  Status vet(RemoteKey& key, uint64_t address, size_t length, uint32_t right);
  Result<OperationPtr> create(Operation::Kind kind, const Buffers& buffers, weft_completion_t* completion);
  Status transfer(OperationPtr& operation, Iov iov, uint64_t address, RemoteKey& key);
  Status get(OperationPtr operation, const Route& way, Iov iov, uint64_t address, RemoteKey& key);
  Status count_copied_put(Status status, size_t length) {
    if (status == Status::kNoResource) return refuse();
    initiator_.note_copied_put();
    return count(status, counters_.puts, length, false);
  }
  template <class Fill>
  Status put_in_one_piece(const Route& route, size_t length, uint64_t address, RemoteKey& key, unsigned flags,
                          Fill fill);
  Status stream(Operation::Kind kind, const Buffers& buffers, const RangeHeader& range, unsigned flags,
                weft_completion_t* completion);
  template <class AnyTally>
  Status count(Status status, AnyTally& tally, size_t length, bool emulated) {
    if (failed(status)) return status;
    tally.add(length);
    counters_.emulated += emulated ? 1 : 0;
    return status;
  }

  void receive_protocol(FrameType type, Bytes frame);
  Status dispatch(FrameType type, Bytes frame);
  void review_credit(size_t last_length);
  bool sets_aside(FrameType type, Bytes frame);
  void set_aside(const Message& message);
  void refuse_peer(Status status);
  void end_with_refusal(Status status, const char* deed);
  void fail_now(Status status);

  Outcome serve_one() override;
  void advance();
  void pump();
  bool may_let_go();
  void let_go();
  void cancel(Status status, const char* why);
  void notify();
  void on_deadline();
  [[nodiscard]] bool is_flushed() const;
  [[nodiscard]] bool is_waiting() const;
  [[nodiscard]] bool layer_is_waiting() const { return layer_part_ != nullptr && layer_part_->is_waiting(); }

  // The data path's own line.
  Worker& worker_;
  Link* link_;  // null once it has been closed
  Gate gate_;
  uint32_t max_bcopy_;
  uint64_t credit_ = kInitialCredit;
  Counters counters_;
  Message arrival_;  // the fields that never change are filled once

  Interface& iface_;
  Initiator initiator_{*this};
  Target target_{*this};
  std::unique_ptr<LayerPart> layer_part_;
  ucs::RequestQueue<weft_pending_t, PendingLink> pending_;
  bool in_pending_callback_ = false;

  uint32_t references_;
  uint32_t holds_ = 0;  // of those, from weft_endpoint_hold
  ucs::Failure failure_;
  ucs::Failure refusal_;  // owed to the peer
  bool failure_reported_ = false;
  bool in_error_callback_ = false;
  bool closed_ = false;
  weft_completion_t* close_completion_ = nullptr;
  Status close_status_ = Status::kOk;
  ucs::Callback advance_{Action::bind<&Endpoint::advance>(this)};
  ucs::Timer deadline_;

  struct {
    uint64_t moves = 0;
    uint64_t refusals = 0;
    Time since = ucs::kNever;
    bool logged = false;
  } stall_;
};

}  // namespace weft::uct
