// A CUDA stream that does not wait for the program's, with an event for each mark.
#pragma once

#include <vector>

#include "uct/cuda/cuda_gpu.h"

namespace weft::uct::cuda {

class Stream final : public GpuStream, public ListNode<> {
 public:
  explicit Stream(CudaGpu& gpu) : gpu_(gpu), calls_(gpu.calls()) {}
  ~Stream() override;
  Status open();

  Status copy(void* to, const void* from, size_t length) override;
  Status apply(std::byte* word, const weft_atomic_t& atomic, uint64_t* old_value) override;
  Status mark() override;
  Result<size_t> take_passed_marks() override;
  Status signal_when_done(Worker& worker) override;
  Status wait() override;

 private:
  Status add_event();

  CudaGpu& gpu_;
  const Calls& calls_;
  CUstream stream_ = nullptr;
  std::vector<CUevent> events_;  // those of the marks, oldest first, and then the spare ones
  size_t marks_ = 0;
};

}  // namespace weft::uct::cuda
