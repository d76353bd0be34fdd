// Follows a stream's work by its marks.
#include "uct/base/gpu/queue.h"

#include "uct/base/gpu/stager.h"

namespace weft::uct {

void Errand::abandon() {
  if (queue != nullptr) static_cast<void>(std::exchange(queue, nullptr)->stream().wait());
  unlink();
}

void GpuQueue::await(Errand& errand) {
  errand.queue = this;
  errand.mark = marked_ + 1;
  errands_.push_back(errand);
  stager_.keep_polling();
}

void GpuQueue::mark() {
  if (errands_.empty() || errands_.back().mark <= marked_) return;
  if (const Status status = stream_->mark(); failed(status)) return fail_all(status);
  ++marked_;
}

void GpuQueue::poll() {
  mark();
  if (errands_.empty()) return;
  Result<size_t> passed = stream_->take_passed_marks();
  if (!passed.ok()) return fail_all(passed.status());
  passed_ += *passed;
  while (!errands_.empty() && errands_.front().mark <= passed_) stager_.end(errands_.front());
}

void GpuQueue::finish() {
  if (!errands_.empty()) static_cast<void>(stream_->wait());
  while (!errands_.empty()) stager_.end(errands_.front());
}

bool GpuQueue::arm(Worker& worker) {
  if (errands_.empty() || signalled_ == marked_) return true;
  if (failed(stream_->signal_when_done(worker))) return false;
  signalled_ = marked_;
  return true;
}

// A driver does not say which work has failed.
void GpuQueue::fail_all(Status status) {
  for (Errand& errand : errands_) errand.failure.capture(status);
  finish();
}

}  // namespace weft::uct
