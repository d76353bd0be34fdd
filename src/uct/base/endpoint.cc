// An endpoint's admission of operations, its pending queue, and its end.
//
// Failing or closing only shuts the gate and schedules advance(), so it is safe from anywhere. advance() then lets go
// of the link, runs the callbacks that are owed, and frees the endpoint once nothing refers to it.
#include "uct/base/endpoint.h"

#include "ucs/sys/text.h"
#include "uct/base/gpu/gpu_target.h"
#include "uct/base/gpu/stager.h"

namespace weft::uct {

Endpoint::Endpoint(EndpointHandle& handle, Link& link) noexcept
    : worker_(handle.worker()),
      link_(&link),
      max_bcopy_(handle.max_bcopy()),
      arrival_{{.data = nullptr, .length = 0, .sender = handle.peer(), .reply = &handle, .id = 0}},
      iface_(handle.iface()),
      references_(is_reply() ? 0 : 1),
      deadline_(worker_.event_loop(), Action::bind<&Endpoint::on_deadline>(this)) {
  handle.endpoint_ = link.endpoint_ = this;
  worker_.add_endpoint(*this);
}

Endpoint::~Endpoint() {
  iface_.past_counters() += counters_;
  handle().endpoint_ = nullptr;
  if (handle().memo_ != nullptr) return;
  worker_.dormancy().note_end(handle());
  delete &handle();
}

// ---- Admission

Status Endpoint::admit_slowly(uint32_t bits) {
  if (gate_.any(Gate::kShut)) return why_shut();
  if (gate_.any(Gate::kPending) && !(in_pending_callback_ && worker_.is_progressing_here())) return refuse();
  if (gate_.any(bits & Gate::kFences)) WEFT_TRY(initiator_.pass_fence());
  if (gate_.any(bits & (Gate::kBacklog | Gate::kOwesAnswers))) return refuse();
  gate_.clear(bits & Gate::kFlushed);
  worker_.note_traffic(*this);
  return Status::kOk;
}

// Data can be copied from a GPU while that of earlier operations is still being sent.
uint32_t Endpoint::gate_for_staging() const {
  return worker_.stager().pool().has_spare() ? Gate::kForFrames & ~Gate::kBacklog : Gate::kForFrames;
}

Status Endpoint::refuse() {
  if (gate_.any(Gate::kShut)) return why_shut();
  ++counters_.no_resource;
  worker_.note_traffic(*this);
  return Status::kNoResource;
}

Status Endpoint::why_shut() const {
  return failure_ ? failure_.raise()
                  : fail(Status::kCanceled, "the endpoint to worker %016" PRIx64 " is closed", peer());
}

Status Endpoint::flush(weft_completion_t* completion) {
  return gate_.any(Gate::kShut) ? why_shut() : initiator_.flush(completion, nullptr);
}

Status Endpoint::flush_for(FlushGroup& group) {
  if (is_flushed()) return Status::kOk;
  if (link_ != nullptr && !failure_) return initiator_.flush(nullptr, &group);
  gate_.set(Gate::kFlushed);  // so that it fails one flush of the worker, and not every later one
  static_cast<void>(initiator_.take_unreported());
  return closed_ ? Status::kOk : why_shut();
}

Status Endpoint::fence() {
  if (gate_.any(Gate::kShut)) return why_shut();
  initiator_.fence();
  return Status::kOk;
}

bool Endpoint::is_flushed() const {
  return gate_.all(Gate::kFlushed) && !initiator_.has_operations() && !initiator_.has_unreported();
}

bool Endpoint::is_quiet() const { return is_flushed() && pending_.empty() && !layer_is_waiting(); }

// ---- The pending queue

Status Endpoint::add_pending(weft_pending_t& request) {
  if (decltype(pending_)::is_queued(request)) {
    return fail(Status::kInvalid, "the pending request is already queued, or was not zeroed before its first use");
  }
  pending_.push_back(request);
  ++counters_.pending;
  if (gate_.any(Gate::kShut)) {
    worker_.schedule(advance_);
  } else {
    gate_.set(Gate::kPending);
    worker_.note_traffic(*this);
    worker_.schedule_pending(*this);
  }
  return Status::kOk;
}

ucs::ArbiterGroup::Outcome Endpoint::serve_one() {
  if (gate_.any(Gate::kShut)) return Outcome::kEmpty;  // advance() tells them
  weft_pending_t* request = pending_.pop_front();
  if (request == nullptr) {
    gate_.clear(Gate::kPending);
    return Outcome::kEmpty;
  }
  weft_status_t result = WEFT_OK;
  in_pending_callback_ = true;
  {
    const ucs::BiasedLock::Released released(worker_.lock());
    result = request->callback(request, WEFT_OK);
  }
  in_pending_callback_ = false;
  if (result != WEFT_NO_RESOURCE) {
    gate_.set(Gate::kPending, !pending_.empty());
    return Outcome::kServed;
  }
  if (!decltype(pending_)::is_queued(*request)) pending_.push_front(*request);
  return Outcome::kBlocked;
}

// ---- Failure and closing

void Endpoint::on_failure(Status status) {
  GpuTarget* gpu_target = target_.gpu_target();
  if (gpu_target == nullptr || !gpu_target->hold_failure(status)) fail_now(status);
}

void Endpoint::fail_now(Status status) {
  shut(fail(status, "the endpoint %s worker %016" PRIx64 " over %s/%s failed: %s", is_reply() ? "from" : "to", peer(),
            iface_.properties().transport, iface_.properties().device.c_str(), last_error()));
}

void Endpoint::shut(Status status) {
  failure_.capture(status);
  gate_.set(Gate::kShut);
  worker_.schedule(advance_);
}

Status Endpoint::close(bool force, weft_completion_t* completion) {
  if (is_reply()) return fail(Status::kInvalid, "a reply endpoint belongs to Weft, and cannot be closed");
  if (closed_) return fail(Status::kInvalid, "the endpoint is already closed");
  closed_ = true;
  gate_.set(Gate::kShut);
  worker_.layer().on_close(*this);
  if (force) cancel(Status::kCanceled, "the endpoint was closed by force");
  if (link_ != nullptr && may_let_go()) let_go();
  if (link_ != nullptr) deadline_.start(worker_.limits().close_timeout);

  release();
  worker_.schedule(advance_);
  // From its own error callback, that one is as good as over.
  const bool in_callback = in_pending_callback_ || (in_error_callback_ && !worker_.is_progressing_here());
  if (link_ == nullptr && !initiator_.has_operations() && pending_.empty() && !in_callback) return Status::kOk;
  close_completion_ = completion;
  return Status::kInProgress;
}

void Endpoint::abandon() {
  failure_reported_ = true;
  cancel(Status::kCanceled, "the worker was destroyed");
}

void Endpoint::on_deadline() {
  if (!failure_) close_status_ = Status::kTimedOut;
  cancel(Status::kCanceled, "the endpoint was closed, and the operation did not finish within WEFT_CLOSE_TIMEOUT");
}

void Endpoint::cancel(Status status, const char* why) {
  failure_.capture(fail(status, "%s", why));
  gate_.set(Gate::kShut);
  if (link_ != nullptr) let_go();
  worker_.schedule(advance_);
}

void Endpoint::on_idle() {
  if (closed_) worker_.schedule(advance_);
}

Status Endpoint::hold() {
  ++holds_;
  retain();
  return Status::kOk;
}

Status Endpoint::unhold() {
  if (holds_ == 0) return fail(Status::kInvalid, "the endpoint is not held");
  --holds_;
  release();
  return Status::kOk;
}

void Endpoint::release() {
  if (--references_ == 0 && link_ == nullptr) worker_.schedule(advance_);
}

void Endpoint::advance() {
  if (GpuTarget* gpu_target = target_.gpu_target()) {
    if (const Status status = gpu_target->resume(); failed(status)) give_up(status);
  }
  if (link_ != nullptr && !failure_) pump();
  if (!gate_.any(Gate::kShut)) return;
  if (link_ != nullptr && may_let_go()) let_go();
  if (link_ != nullptr && failure_ && worker_.has_gpus()) worker_.stager().stop_outflows_of(*this);
  notify();
}

void Endpoint::pump() {
  if (const Status status = target_.pump(); failed(status)) refuse_peer(status);
  initiator_.pump();
  if (layer_part_ != nullptr) layer_part_->pump();
}

bool Endpoint::may_let_go() {
  if (!failure_) return !initiator_.is_waiting_for_user();
  if (initiator_.is_landing()) return false;  // those have all that they need of the peer
  if (!refusal_) return true;
  std::array<std::byte, kSmallestMaxFrame> space;
  ByteWriter frame(space);
  write_refusal(frame, refusal_.raise());
  return link_->send(FrameType::kRefusal, frame.written(), false);
}

void Endpoint::let_go() {
  deadline_.stop();
  if (layer_part_ != nullptr && layer_part_->has_exposed_buffers()) link_->recall();
  std::exchange(link_, nullptr)->close();
  target_.reset();
  ucs::Failure cause;
  cause.capture(why_shut());
  worker_.layer().on_end(*this, cause);
  initiator_.fail_all(cause);
}

void Endpoint::notify() {
  for (size_t left = pending_.size(); left != 0; --left) {  // not those that the callbacks add
    weft_pending_t* request = pending_.pop_front();
    const Status status = closed_ ? fail(Status::kCanceled, "the endpoint was closed") : why_shut();
    in_pending_callback_ = true;
    {
      const ucs::BiasedLock::Released released(worker_.lock());
      request->callback(request, to_public(status));
    }
    in_pending_callback_ = false;
  }
  if (link_ != nullptr) return;

  worker_.run_completions();
  if (!closed_ && (!is_reply() || holds_ != 0) && !std::exchange(failure_reported_, true)) {
    in_error_callback_ = true;
    worker_.report_failure(*this, failure_);
    in_error_callback_ = false;
  }
  if (!pending_.empty() || initiator_.has_operations()) return worker_.schedule(advance_);
  if (weft_completion_t* completion = std::exchange(close_completion_, nullptr)) {
    // No flush can come now to tell of an operation that had no completion.
    Status status =
        close_status_ == Status::kOk ? initiator_.take_unreported() : fail(close_status_, "%s", failure_.message());
    if (status == Status::kCanceled) status = Status::kOk;
    const ucs::BiasedLock::Released released(worker_.lock());
    completion->callback(completion, to_public(status));
  }
  if (references_ == 0 && pending_.empty() && close_completion_ == nullptr) delete this;
}

// ---- Lying dormant

bool Endpoint::is_at_rest() const {
  const bool is_referred_to = references_ != holds_ + (is_reply() ? 0 : 1);  // by a key, say, or a kept message
  return !gate_.any(Gate::kShut) && !is_referred_to && !advance_.linked() && pending_.empty() && has_credit() &&
         !initiator_.has_operations() && !initiator_.has_unreported() && target_.is_at_rest() &&
         (layer_part_ == nullptr || layer_part_->is_at_rest()) && link_->is_at_rest();
}

void Endpoint::transcribe(ucs::Memo& memo) {
  memo(gate_, holds_, counters_.sent.bytes, counters_.received.bytes);
  if (handle().memo_ != nullptr) {  // it is waking: credit needs these totals, but its interface has counted them
    iface_.past_counters().sent.bytes -= counters_.sent.bytes;
    iface_.past_counters().received.bytes -= counters_.received.bytes;
    references_ += holds_;
  }
  memo.above(counters_.sent.cost(), credit_);
  target_.transcribe(memo);
  worker_.layer().transcribe(*this, memo);
}

// ---- For whoever is looking into a hang

bool Endpoint::is_waiting() const {
  return link_ != nullptr && (initiator_.is_waiting() || !pending_.empty() || layer_is_waiting());
}

void Endpoint::watch_for_stall(Time time) {
  const uint64_t accepted =
      counters_.sent.count + counters_.puts.count + counters_.gets.count + counters_.atomics.count;
  const uint64_t moves =
      initiator_.steps() + (initiator_.is_waiting() ? 0 : accepted);  // others may pass one that is stuck
  const bool moved = std::exchange(stall_.moves, moves) != moves;
  const bool refused = std::exchange(stall_.refusals, counters_.no_resource) != counters_.no_resource;
  // A caller that was refused may be asleep, and so not be refused again.
  const bool still_refused = stall_.since != ucs::kNever && link_ != nullptr && (!has_credit() || link_->is_full());
  if (moved || !(is_waiting() || refused || still_refused)) {
    stall_.since = refused ? time : ucs::kNever;
    stall_.logged = false;
    return;
  }
  stall_.since = std::min(stall_.since, time);
  if (time - stall_.since < worker_.limits().stall_warning || std::exchange(stall_.logged, true)) return;
  worker_.log().warn("worker %016" PRIx64 " has made no progress for %.3g s on its %s", worker_.identity().id,
                     ucs::to_seconds(time - stall_.since), describe().c_str());
}

std::string Endpoint::describe() const {
  std::vector<std::string> facts;
  const auto add = [&](bool holds, const std::string& fact) {
    if (holds && !fact.empty()) facts.push_back(fact);
  };
  add(bool(failure_), failure_.message());
  add(closed_, "closing");
  add(true, initiator_.describe());
  if (layer_part_ != nullptr) add(true, layer_part_->describe());
  add(!pending_.empty(), ucs::format("%zu pending requests wait for room", pending_.size()));
  add(!has_credit(), "messages wait for credit: the peer is not progressing, or keeps too many");
  add(gate_.any(Gate::kFences), "a fence holds back later operations");
  add(true, target_.describe());
  add(facts.empty(), "nothing is queued");
  if (link_ != nullptr) add(true, link_->describe());
  return ucs::format("%s worker %016" PRIx64 " over %s: %s", is_reply() ? "reply endpoint for" : "endpoint to", peer(),
                     iface_.name().c_str(), ucs::join(facts, "; ").c_str());
}

}  // namespace weft::uct
