// One CUDA context: a GPU's primary one, which the runtime uses, or any other that the program has made.
#pragma once

#include <mutex>

#include "uct/base/gpu/gpu.h"
#include "uct/cuda/calls.h"

namespace weft::uct::cuda {

class Stream;

using ContextId = unsigned long long;  // NOLINT(google-runtime-int): as the driver has it

class CudaGpu final : public Gpu {
 public:
  // Makes its context the calling thread's for a while.
  class Visit {
   public:
    explicit Visit(const Calls& calls) : calls_(&calls) { calls_->cuThreadExchangeStreamCaptureMode(&mode_); }
    Visit(Visit&& other) noexcept : calls_(std::exchange(other.calls_, nullptr)), mode_(other.mode_) {}
    ~Visit();

   private:
    const Calls* calls_;
    // In any other, a call of Weft's would spoil a graph that some thread of the program is capturing.
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  CudaGpu(const Calls& calls, CUcontext context, ContextId id, unsigned index);
  ~CudaGpu();

  // Fails once the program has destroyed or reset the context, and with it all that was made in it.
  Result<Visit> visit() const;

  // Takes over one reference to a primary context.
  void keep_primary(CUdevice device);

  Result<CUfunction> atomic_kernel();  // during a visit

  [[nodiscard]] const Calls& calls() const { return calls_; }
  [[nodiscard]] ContextId id() const { return id_; }

  [[nodiscard]] unsigned index() const override { return index_; }
  Result<std::unique_ptr<GpuStream>> open_stream() override;
  void wait_for_streams() override;
  Status copy(void* to, const void* from, size_t length) override;
  Result<std::unique_ptr<ucs::Pinned>> pin(MutableBytes pages) override;
  Result<GpuMemory> allocate(MemoryType type, size_t length) override;
  Result<GpuHandle> share(const MemoryInfo& allocation) override;
  Result<GpuMemory> map(const GpuHandle& handle) override;
  Result<ucs::Descriptor> export_dma_buf(MutableBytes pages) override;

  void forget(Stream& stream);

 private:
  template <class Start>
  Status run_at_once(Start start);

  const Calls& calls_;
  CUcontext context_;
  const ContextId id_;
  const unsigned index_;
  std::optional<CUdevice> primary_of_;

  std::mutex streams_mutex_;
  List<Stream> streams_;

  std::mutex mutex_;  // guards the rest, which are made on first use
  CUstream own_stream_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction atomic_kernel_ = nullptr;
};

}  // namespace weft::uct::cuda
