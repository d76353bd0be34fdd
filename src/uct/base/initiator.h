// The half of an endpoint that sees its own operations through: sending their frames, matching the answers, flush and
// fence.
#pragma once

#include <string>

#include "uct/base/frames.h"
#include "uct/base/operation.h"

namespace weft::uct {

class Initiator {
 public:
  explicit Initiator(Endpoint& endpoint) : endpoint_(endpoint) {}

  Result<OperationPtr> create(Operation::Kind kind, weft_completion_t* completion);

  // Each of these starts an operation whose endpoint has admitted it, and returns what its caller should.
  Status stream(OperationPtr operation);                                 // sends a header for its range, then the data
  Status request(OperationPtr operation, FrameType type, Bytes header);  // sends the header, and awaits the answer
  Status transfer(OperationPtr& operation, Iov iov, RemoteKey& key, uint64_t address);  // takes it if it starts
  Status enquire(RemoteKey& key);
  void on_transferred(Operation& operation, Status status);

  // Lets the operation's data in GPU memory be written to.
  Status prepare_landing(Operation& operation);
  // For a link that has a peer's GPU memory mapped: a transfer that the initiator finishes by itself.
  Status copy_on_gpu(Operation& operation, const std::shared_ptr<std::byte>& remote);
  // Starts and finishes an operation whose result is at hand.
  Status land(OperationPtr operation, Bytes result);

  // An operation that the layer above sees through, and ends with finish. A graceful close waits for it. A flush does
  // so only if it has no completion, as it may take the peer's program any time.
  Operation& adopt_for_layer(OperationPtr operation);
  void note_step() { ++steps_; }

  void note_copied_put() { must_drain_ = true; }
  Status flush(weft_completion_t* completion, FlushGroup* group);
  void fence();
  Status pass_fence();  // kOk once the fence holds nothing back

  // Sends what the link had no room for.
  void pump();
  Status on_answer(FrameType type, Bytes data);
  // Lets a transport receive an answer's data in place: where the next bytes go, then how many went there.
  Result<MutableBytes> answer_room(size_t length);
  void on_answer_placed(size_t length);

  void finish(Operation& operation, Status status);  // once its data has reached its GPU, if it has one
  void fail_all(const ucs::Failure& failure);

  Status take_unreported() { return std::exchange(unreported_, {}).raise(); }
  [[nodiscard]] bool has_unreported() const { return bool(unreported_); }

  [[nodiscard]] bool has_operations() const { return alive_ != 0; }  // finished ones count until their callbacks end
  [[nodiscard]] bool is_waiting() const { return !unfinished_.empty(); }
  [[nodiscard]] bool is_waiting_for_user() const { return users_ != 0; }
  [[nodiscard]] bool is_landing() const { return landings_ != 0; }
  [[nodiscard]] uint32_t steps() const { return steps_; }  // changes whenever anything moves
  [[nodiscard]] std::string describe() const;

 private:
  friend struct RetireOperation;

  Operation& adopt(OperationPtr operation);
  void enqueue(Operation& operation);
  Status stage(OperationPtr operation);
  void await_landing(Operation& operation);
  Result<Operation*> start_flush(Operation::Kind kind, weft_completion_t* completion);
  Status drain();
  bool send_header(const Operation& operation);
  bool send_data(Operation& operation);
  bool ask(Operation& operation, FrameType type, Bytes header);
  void answered(Operation& operation);
  void conclude(Operation& operation);
  void finish_flushes();

  Endpoint& endpoint_;
  List<Operation, InIssueOrder> unfinished_;
  List<Operation, InStage> unsent_;
  List<Operation, InStage> unanswered_;
  uint32_t alive_ = 0;
  uint32_t users_ = 0;        // of the unfinished, those that the user started
  uint32_t overtakable_ = 0;  // of the unfinished, those that a frame could overtake
  uint32_t asked_ = 0;        // the length of unanswered_
  uint32_t landings_ = 0;     // of the unfinished, those that wait only for a GPU
  uint32_t steps_ = 0;
  bool must_drain_ = false;
  bool fence_flush_started_ = false;
  bool fenced_again_ = false;  // since that flush started
  ucs::Failure unreported_;    // of an operation without a completion, for the next flush
};

}  // namespace weft::uct
