// Reads GPU memory through staging buffers, and sends it.
#include "uct/base/gpu/outflow.h"

#include "uct/base/endpoint.h"
#include "uct/base/gpu/settings.h"
#include "uct/base/gpu/stager.h"

namespace weft::uct {
namespace {

// Enough buffers that neither the GPU nor the link waits for the other.
constexpr size_t kDepth = 4;

}  // namespace

Outflow::Outflow(Endpoint& endpoint, GpuQueues& queues, const Pieces& source, size_t length, const Region* region)
    : endpoint_(endpoint),
      stager_(endpoint.worker().stager()),
      queues_(queues),
      region_(Region::keep(region)),
      chunk_(std::clamp(length / kDepth, kShortestStagingBuffer, stager_.pool().buffer_size())),
      unsent_(source.first(length)),
      unread_(unsent_) {}

void Outflow::stop() {
  StagingUser::unlink();
  if (!buffers_.empty()) buffers_.back().errand.abandon();
  while (!buffers_.empty()) put_back(buffers_.front());
}

Status Outflow::read_ahead() {
  return buffers_.empty() && !is_queued() && !failure_ && stager_.pool().has_spare() ? read_one() : Status::kOk;
}

Status Outflow::send(FrameType type) {
  if (!buffers_.empty()) StagingUser::unlink();  // its link may have room again
  Link& link = endpoint_.link();
  while (unsent_.remaining() != 0) {
    WEFT_TRY(read());
    if (buffers_.empty() || buffers_.front().errand.linked()) return Status::kNoResource;
    StagingBuffer& buffer = buffers_.front();
    WEFT_TRY(buffer.errand.failure.raise());

    const Bytes ready = buffer.room.first(buffer.used).subspan(sent_of_first_);
    const Bytes piece = ready.first(std::min(ready.size(), endpoint_.iface().properties().max_piece));
    const size_t taken =
        is_data(type) ? link.send_data(type, piece) : (link.send(type, ready, false) ? ready.size() : 0);
    if (taken == 0) {
      stager_.pool().note_full_link(*this);
      return Status::kNoResource;
    }
    unsent_.advance(taken);
    stager_.counters().staged_bytes += taken;
    endpoint_.initiator().note_step();
    sent_of_first_ += taken;
    if (sent_of_first_ == buffer.used) put_back(buffer);
  }
  return Status::kOk;
}

// It queues only for its first buffer.
Status Outflow::read() {
  WEFT_TRY(failure_.raise());
  while (unread_.remaining() != 0 && buffer_count_ < kDepth) {
    if (buffers_.empty() ? is_queued() : !stager_.pool().has_free()) break;
    WEFT_TRY(read_one());
  }
  return Status::kOk;
}

Status Outflow::read_one() {
  Result<StagingBuffer*> taken = stager_.pool().take(*this, queues_.gpu);
  if (taken.status() == Status::kNoResource) return Status::kOk;
  failure_.capture(taken.ok() ? fill(**taken) : taken.status());
  return failure_.raise();
}

Status Outflow::fill(StagingBuffer& buffer) {
  buffer.keeper = this;
  buffers_.push_back(buffer);
  ++buffer_count_;
  queues_.out.await(buffer.errand);
  while (buffer.used < chunk_ && unread_.remaining() != 0) {
    std::byte* const to = &buffer.room[buffer.used];
    const Bytes from = unread_.front(chunk_ - buffer.used);
    const auto copy = [&] { return queues_.out.stream().copy(to, from.data(), from.size()); };
    if (!unread_.is_on_gpu(0)) {
      std::memcpy(to, from.data(), from.size());
    } else {
      WEFT_TRY(region_ != nullptr ? region_->start_gpu_work(copy) : copy());
    }
    buffer.used += from.size();
    unread_.advance(from.size());
  }
  queues_.out.mark();
  return Status::kOk;
}

void Outflow::put_back(StagingBuffer& buffer) {
  --buffer_count_;
  sent_of_first_ = 0;
  stager_.pool().put(buffer);
}

void Outflow::on_turn() {
  if (failed(read_one())) endpoint_.on_writable();
}

void Outflow::on_filled() { endpoint_.on_writable(); }

// If the GPU is still writing to one, on_filled brings it back here by way of its full link.
void Outflow::give_up_buffers() {
  if (buffers_.back().errand.linked()) return;
  while (!buffers_.empty()) put_back(buffers_.front());
  unread_ = unsent_;
}

}  // namespace weft::uct
