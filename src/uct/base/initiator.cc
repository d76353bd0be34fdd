// Sees an endpoint's own operations through.
#include "uct/base/initiator.h"

#include "ucs/sync/fence.h"
#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"
#include "uct/base/gpu/stager.h"

namespace weft::uct {

using Kind = Operation::Kind;

void RetireOperation::operator()(Operation* operation) const {
  Endpoint& endpoint = operation->endpoint;
  --endpoint.initiator().alive_;
  endpoint.worker().operation_pool().destroy(*operation);
}

Result<OperationPtr> Initiator::create(Kind kind, weft_completion_t* completion) {
  OperationPtr operation(WEFT_TRY(endpoint_.worker().operation_pool().make(endpoint_, kind, completion)));
  ++alive_;
  return operation;
}

Operation& Initiator::adopt(OperationPtr operation) {
  unfinished_.push_back(*operation);
  users_ += operation->is_internal() ? 0 : 1;
  overtakable_ += operation->can_be_overtaken() ? 1 : 0;
  return *operation.release();
}

Operation& Initiator::adopt_for_layer(OperationPtr operation) {
  Operation& adopted = adopt(std::move(operation));
  if (adopted.completion != nullptr) List<Operation, InIssueOrder>::remove(adopted);
  return adopted;
}

void Initiator::enqueue(Operation& operation) {
  unsent_.push_back(operation);
  endpoint_.gate().set(Gate::kBacklog);
}

Status Initiator::stream(OperationPtr operation) {
  if (operation->data.gpu() != nullptr) return stage(std::move(operation));
  if (!send_header(*operation)) return endpoint_.refuse();
  const bool sent = send_data(*operation);
  if (sent && !operation->needs_answer) return Status::kOk;
  enqueue(adopt(std::move(operation)));
  if (sent) pump();
  return Status::kInProgress;
}

Status Initiator::request(OperationPtr operation, FrameType type, Bytes header) {
  if (!ask(*operation, type, header)) return endpoint_.refuse();
  adopt(std::move(operation));
  return Status::kInProgress;
}

Status Initiator::transfer(OperationPtr& operation, Iov iov, RemoteKey& key, uint64_t address) {
  // The background thread finishes transfers too, so a caller that never progresses might never find the link full.
  constexpr size_t kMostCompletionsDue = 1024;
  if (endpoint_.worker().completions_due() >= kMostCompletionsDue) return endpoint_.refuse();
  operation->native = true;
  operation->range = {key.range.key, address, operation->data.remaining()};
  const Status status = endpoint_.link().transfer(*operation, iov, key, address);
  operation->native = status != Status::kUnsupported;
  if (status == Status::kInProgress) adopt(std::move(operation));
  return status == Status::kNoResource ? endpoint_.refuse() : status;
}

void Initiator::on_transferred(Operation& operation, Status status) {
  if (status != Status::kUnsupported) return finish(operation, status);
  // A flush that covers it may have been answered already, so a put asks for an answer of its own.
  operation.needs_header = operation.kind == Kind::kPut;
  operation.needs_answer = true;
  enqueue(operation);
  endpoint_.on_writable();
}

Status Initiator::enquire(RemoteKey& key) {
  key.enquiry = &adopt(WEFT_TRY(create(Kind::kEnquiry, nullptr)));
  key.enquiry->key = &key;
  key.enquiry->needs_answer = true;
  enqueue(*key.enquiry);
  pump();
  return Status::kOk;
}

bool Initiator::send_header(const Operation& operation) {
  const RangeHeader& range = operation.range;
  if (operation.kind == Kind::kPut) return endpoint_.link().send(FrameType::kPut, ucs::bytes_of(range), true);
  const MessageHeader header{uint32_t(range.key), uint32_t(range.length)};
  return endpoint_.link().send(FrameType::kMessageStart, ucs::bytes_of(header), true);
}

// False if some is left.
bool Initiator::send_data(Operation& operation) {
  if (operation.outflow != nullptr) {
    if (!endpoint_.send_staged(*operation.outflow, FrameType::kRequestData)) return false;
    operation.data = {};
  }
  const size_t max_piece = endpoint_.iface().properties().max_piece;
  for (size_t sent = 0; operation.data.remaining() != 0;) {
    if (sent >= Endpoint::kBytesPerTurn) {
      endpoint_.on_writable();
      return false;
    }
    const size_t taken = endpoint_.link().send_data(FrameType::kRequestData, operation.data.front(max_piece));
    if (taken == 0) return false;
    operation.data.advance(taken);
    sent += taken;
    ++steps_;
  }
  return true;
}

// False if the link is full, or the peer already owes as many answers as it may.
bool Initiator::ask(Operation& operation, FrameType type, Bytes header) {
  if (asked_ >= endpoint_.worker().limits().max_outstanding || !endpoint_.link().send(type, header, false))
    return false;
  operation.needs_answer = true;
  unanswered_.push_back(operation);
  ++asked_;
  return true;
}

void Initiator::pump() {
  while (!unsent_.empty()) {
    Operation& operation = unsent_.front();
    if (operation.needs_header && !send_header(operation)) return;
    operation.needs_header = false;
    if (operation.sends_data() && !send_data(operation)) return;
    if (!operation.needs_answer) {
      finish(operation, Status::kOk);
    } else if (operation.kind == Kind::kEnquiry) {
      const uint64_t key = operation.key != nullptr ? operation.key->range.key : 0;
      if (!ask(operation, FrameType::kDescribeKey, ucs::bytes_of(key))) return;
    } else if (operation.kind == Kind::kGet) {
      if (!ask(operation, FrameType::kGet, ucs::bytes_of(operation.range))) return;
    } else if (!ask(operation, FrameType::kFlush, {})) {
      return;
    }
  }
  endpoint_.gate().clear(Gate::kBacklog);
}

Status Initiator::on_answer(FrameType type, Bytes data) {
  if (unanswered_.empty()) return fail(Status::kProtocol, "an answer came without a request");
  Operation& operation = unanswered_.front();
  const size_t expected = operation.data.remaining();

  if (type == FrameType::kAnswerData) {
    if (data.empty() || data.size() > expected || operation.unpack != nullptr) {
      return fail(Status::kProtocol, "%zu bytes came for a request that awaits %zu", data.size(), expected);
    }
    ++steps_;
    operation.data.scatter(data);
    if (operation.data.remaining() != 0) return Status::kOk;
  } else if (operation.kind == Kind::kEnquiry) {
    if (operation.key != nullptr && !data.empty()) WEFT_TRY(operation.key->learn(data));
    if (operation.key != nullptr) endpoint_.attach(*operation.key);
  } else if (data.size() != expected) {
    return fail(Status::kProtocol, "an answer has %zu bytes instead of %zu", data.size(), expected);
  } else if (operation.unpack != nullptr) {
    operation.unpack(operation.unpack_arg, data.data(), data.size());
  } else {
    operation.data.scatter(data);
  }
  answered(operation);
  return Status::kOk;
}

Result<MutableBytes> Initiator::answer_room(size_t length) {
  if (unanswered_.empty() || unanswered_.front().data.remaining() < length || unanswered_.front().unpack != nullptr) {
    return fail(Status::kProtocol, "%zu bytes came that no request awaits", length);
  }
  return unanswered_.front().data.room(length);
}

void Initiator::on_answer_placed(size_t length) {
  Operation& operation = unanswered_.front();
  ++steps_;
  operation.data.fill(length);
  if (operation.data.remaining() == 0) answered(operation);
}

void Initiator::answered(Operation& operation) {
  --asked_;
  operation.needs_answer = false;
  List<Operation, InStage>::remove(operation);
  if (operation.is_flush()) {
    finish_flushes();
  } else {
    finish(operation, Status::kOk);
  }
  if (!unsent_.empty()) pump();
}

void Initiator::finish(Operation& operation, Status status) {
  operation.failure.capture(status);
  if (operation.landing != nullptr) [[unlikely]] {
    if (!operation.failure && operation.landing->is_busy()) return await_landing(operation);
    operation.failure.capture(operation.landing->status());
  }
  conclude(operation);
  finish_flushes();
}

// A flush is over when it has its answer, and nothing from before it is left.
void Initiator::finish_flushes() {
  while (!unfinished_.empty() && unfinished_.front().is_flush() && !unfinished_.front().needs_answer) {
    Operation& flush = unfinished_.front();
    if (flush.kind == Kind::kFlush) flush.failure = std::exchange(unreported_, {});
    conclude(flush);
  }
}

void Initiator::conclude(Operation& operation) {
  OperationPtr owned(&operation);
  List<Operation, InIssueOrder>::remove(operation);
  users_ -= operation.is_internal() ? 0 : 1;
  overtakable_ -= operation.can_be_overtaken() ? 1 : 0;
  landings_ -= operation.awaits_landing && !operation.landing->reaches_peer() ? 1 : 0;
  operation.landing.reset();  // these two wait until no GPU touches the buffers
  operation.outflow.reset();
  ++steps_;

  if (operation.key != nullptr) operation.key->enquiry = nullptr;
  if (operation.kind == Kind::kFence) {
    fence_flush_started_ = false;
    if (!fenced_again_) endpoint_.gate().clear(Gate::kFences);
    endpoint_.on_writable();  // no frame need have come, so nothing else may wake those that it held back
  }
  if (operation.completion != nullptr || operation.group != nullptr) {
    endpoint_.worker().complete(std::move(owned));
  } else if (!unreported_) {
    unreported_ = std::move(operation.failure);
  }
  if (users_ == 0) endpoint_.on_idle();
}

void Initiator::fail_all(const ucs::Failure& failure) {
  asked_ = 0;
  must_drain_ = false;
  while (!unfinished_.empty()) {
    unfinished_.front().failure.capture(failure.raise());
    conclude(unfinished_.front());
  }
}

// Native puts that reported done have no operation. One that stands for them all lets a flush or a fence wait for them.
Status Initiator::drain() {
  if (!must_drain_) return Status::kOk;
  OperationPtr operation = WEFT_TRY(create(Kind::kDrain, nullptr));
  operation->native = true;
  must_drain_ = false;
  if (endpoint_.link().drain(*operation) == Status::kInProgress) adopt(std::move(operation));
  return Status::kOk;
}

Status Initiator::flush(weft_completion_t* completion, FlushGroup* group) {
  WEFT_TRY(drain());
  ucs::full_fence();  // stores to mapped memory have arrived once they have left this core
  // An answer proves that the peer lives. If none comes, the frames that did come may say why.
  if (endpoint_.gate().any(Gate::kFramesFlushed)) WEFT_TRY(endpoint_.link().check_peer());
  if (!has_operations() && endpoint_.gate().any(Gate::kFramesFlushed)) {
    endpoint_.gate().set(Gate::kFlushed);
    return unreported_ ? take_unreported() : Status::kOk;
  }
  WEFT_TRY(start_flush(Kind::kFlush, completion))->group = group;
  finish_flushes();
  return Status::kInProgress;
}

Result<Operation*> Initiator::start_flush(Kind kind, weft_completion_t* completion) {
  Operation& flush = adopt(WEFT_TRY(create(kind, completion)));
  flush.needs_answer = !endpoint_.gate().any(Gate::kFramesFlushed);
  endpoint_.gate().set(Gate::kFlushed);
  if (flush.needs_answer) {
    enqueue(flush);
    if (&unsent_.front() == &flush) pump();
  }
  return &flush;
}

// Frames keep their order by themselves, so a fence between frames costs nothing. The flush that any other fence needs
// is left to the first operation that it holds back.
void Initiator::fence() {
  if (const Status status = drain(); failed(status)) return endpoint_.on_failure(status);
  ucs::full_fence();
  if (unfinished_.empty() && endpoint_.gate().any(Gate::kFramesFlushed)) return;
  endpoint_.gate().set(overtakable_ != 0 ? Gate::kFences : Gate::kFenceNative);
  fenced_again_ = true;
}

Status Initiator::pass_fence() {
  if (unfinished_.empty() && endpoint_.gate().any(Gate::kFramesFlushed)) {
    endpoint_.gate().clear(Gate::kFences);
    return Status::kOk;
  }
  if (!fence_flush_started_) {
    WEFT_TRY(start_flush(Kind::kFence, nullptr));
    fence_flush_started_ = true;
    fenced_again_ = false;
  }
  return endpoint_.refuse();
}

std::string Initiator::describe() const {
  if (unfinished_.empty()) return "";
  constexpr std::array kNames{"message", "put", "get", "remote atomic", "flush", "fence", "key look-up", "flush"};
  const Operation& oldest = unfinished_.front();
  const char* wait = "for the peer to answer, which takes its progress";
  if (oldest.awaits_landing) {
    wait = "for a GPU to copy its data";
  } else if (oldest.native) {
    wait = "for the transport to move its data";
  } else if (!unsent_.empty() && &unsent_.front() == &oldest) {
    wait = oldest.outflow != nullptr ? "for a GPU, or for room to send" : "for room to send";
  }
  return ucs::format("%zu operations are under way; the oldest, a %s with %zu bytes to go, waits %s",
                     unfinished_.count(), kNames[size_t(oldest.kind)],
                     oldest.outflow != nullptr ? oldest.outflow->remaining() : oldest.data.remaining(), wait);
}

}  // namespace weft::uct
