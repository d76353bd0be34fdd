// Gives a stream its work, and follows it.
#include "uct/cuda/stream.h"

#include <algorithm>

#include "uct/base/worker.h"

namespace weft::uct::cuda {

using Visit = CudaGpu::Visit;

Status Stream::open() {
  const Visit visiting = WEFT_TRY(gpu_.visit());
  return WEFT_CUDA(calls_, cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
}

Stream::~Stream() {
  gpu_.forget(*this);
  const auto visiting = gpu_.visit();
  if (!visiting.ok() || stream_ == nullptr) return;
  calls_.cuStreamSynchronize(stream_);
  for (CUevent event : events_) calls_.cuEventDestroy(event);
  calls_.cuStreamDestroy(stream_);
}

Status Stream::copy(void* to, const void* from, size_t length) {
  const Visit visiting = WEFT_TRY(gpu_.visit());
  return WEFT_CUDA(calls_, cuMemcpyAsync, to_driver(to), to_driver(from), length, stream_);
}

Status Stream::apply(std::byte* word, const weft_atomic_t& atomic, uint64_t* old_value) {
  const Visit visiting = WEFT_TRY(gpu_.visit());
  CUfunction kernel = WEFT_TRY(gpu_.atomic_kernel());
  CUdeviceptr place = 0;
  WEFT_TRY(WEFT_CUDA(calls_, cuMemHostGetDevicePointer, &place, old_value, 0));
  weft_atomic_t copy = atomic;
  auto parameters = std::to_array<void*>({&word, &copy.operand, &copy.compare, &place, &copy.op, &copy.width});
  return WEFT_CUDA(calls_, cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream_, parameters.data(), nullptr);
}

Status Stream::add_event() {
  events_.reserve(events_.size() + 1);
  CUevent event = nullptr;
  WEFT_TRY(WEFT_CUDA(calls_, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
  events_.push_back(event);
  return Status::kOk;
}

Status Stream::mark() {
  const Visit visiting = WEFT_TRY(gpu_.visit());
  if (marks_ == events_.size()) WEFT_TRY(ucs::without_exceptions([&] { return add_event(); }));
  WEFT_TRY(WEFT_CUDA(calls_, cuEventRecord, events_[marks_], stream_));
  ++marks_;
  return Status::kOk;
}

Result<size_t> Stream::take_passed_marks() {
  const Visit visiting = WEFT_TRY(gpu_.visit());
  size_t passed = 0;
  for (; passed < marks_; ++passed) {
    const CUresult result = calls_.cuEventQuery(events_[passed]);
    if (result == CUDA_ERROR_NOT_READY) break;
    WEFT_TRY(calls_.check("cuEventQuery", result));
  }
  std::rotate(events_.begin(), events_.begin() + ptrdiff_t(passed), events_.end());
  marks_ -= passed;
  return passed;
}

// The function runs on a thread of the driver's, where it must not block nor call the driver.
Status Stream::signal_when_done(Worker& worker) {
  const Visit visiting = WEFT_TRY(gpu_.visit());
  const auto signal = [](void* sleeper) { static_cast<Worker*>(sleeper)->signal(); };
  return WEFT_CUDA(calls_, cuLaunchHostFunc, stream_, signal, &worker);
}

Status Stream::wait() {
  const Visit visiting = WEFT_TRY(gpu_.visit());
  return WEFT_CUDA(calls_, cuStreamSynchronize, stream_);
}

}  // namespace weft::uct::cuda
