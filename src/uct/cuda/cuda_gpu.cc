// A context's memory, and what lets others reach it.
#include "uct/cuda/cuda_gpu.h"

#include <bit>

#include "uct/cuda/atomic_kernel.h"
#include "uct/cuda/stream.h"

namespace weft::uct::cuda {
namespace {

// These two undo what made them, unless the context has taken it along.
class PinnedPages final : public ucs::Pinned {
 public:
  explicit PinnedPages(const CudaGpu& gpu) : gpu_(gpu) {}
  ~PinnedPages() override {
    if (const auto visit = gpu_.visit(); visit.ok() && data != nullptr) gpu_.calls().cuMemHostUnregister(data);
  }

  void* data = nullptr;

 private:
  const CudaGpu& gpu_;
};

class DeviceBytes final : public MemoryDomain::Allocation {
 public:
  DeviceBytes(const CudaGpu& gpu, CUresult (*undo)(CUdeviceptr)) : gpu_(gpu), undo_(undo) {}
  ~DeviceBytes() override {
    if (const auto visit = gpu_.visit(); visit.ok() && data != nullptr) undo_(to_driver(data));
  }

 private:
  const CudaGpu& gpu_;
  CUresult (*undo_)(CUdeviceptr);
};

}  // namespace

// ---- The context

CudaGpu::Visit::~Visit() {
  if (calls_ == nullptr) return;
  CUcontext left = nullptr;
  calls_->cuCtxPopCurrent(&left);
  calls_->cuThreadExchangeStreamCaptureMode(&mode_);
}

CudaGpu::CudaGpu(const Calls& calls, CUcontext context, ContextId id, unsigned index)
    : calls_(calls), context_(context), id_(id), index_(index) {}

CudaGpu::~CudaGpu() {
  if (const auto visiting = visit(); visiting.ok()) {
    if (own_stream_ != nullptr) calls_.cuStreamDestroy(own_stream_);
    if (module_ != nullptr) calls_.cuModuleUnload(module_);
  }
  if (primary_of_) calls_.cuDevicePrimaryCtxRelease(*primary_of_);
}

Result<CudaGpu::Visit> CudaGpu::visit() const {
  ContextId id = 0;
  WEFT_TRY(WEFT_CUDA(calls_, cuCtxGetId, context_, &id));
  if (id != id_) return fail(Status::kInvalid, "the CUDA context of GPU %u has been destroyed or reset", index_);
  WEFT_TRY(WEFT_CUDA(calls_, cuCtxPushCurrent, context_));
  return Visit(calls_);
}

void CudaGpu::keep_primary(CUdevice device) {
  if (std::exchange(primary_of_, device)) calls_.cuDevicePrimaryCtxRelease(device);
}

// ---- Work

Result<std::unique_ptr<GpuStream>> CudaGpu::open_stream() {
  auto stream = std::make_unique<Stream>(*this);
  WEFT_TRY(stream->open());
  const std::lock_guard lock(streams_mutex_);
  streams_.push_back(*stream);
  return stream;
}

void CudaGpu::forget(Stream& stream) {
  const std::lock_guard lock(streams_mutex_);
  stream.unlink();
}

void CudaGpu::wait_for_streams() {
  const std::lock_guard lock(streams_mutex_);
  for (Stream& stream : streams_) static_cast<void>(stream.wait());
}

// The driver's own synchronous calls would wait for the program's streams, and may return before a GPU has the data.
template <class Start>
Status CudaGpu::run_at_once(Start start) {
  const Visit visiting = WEFT_TRY(visit());
  {
    const std::lock_guard lock(mutex_);
    if (own_stream_ == nullptr) WEFT_TRY(WEFT_CUDA(calls_, cuStreamCreate, &own_stream_, CU_STREAM_NON_BLOCKING));
  }
  WEFT_TRY(start());
  return WEFT_CUDA(calls_, cuStreamSynchronize, own_stream_);
}

Status CudaGpu::copy(void* to, const void* from, size_t length) {
  return run_at_once(
      [&] { return WEFT_CUDA(calls_, cuMemcpyAsync, to_driver(to), to_driver(from), length, own_stream_); });
}

Result<CUfunction> CudaGpu::atomic_kernel() {
  const std::lock_guard lock(mutex_);
  if (module_ == nullptr) WEFT_TRY(WEFT_CUDA(calls_, cuModuleLoadData, &module_, kAtomicKernel));
  if (atomic_kernel_ == nullptr)
    WEFT_TRY(WEFT_CUDA(calls_, cuModuleGetFunction, &atomic_kernel_, module_, "weft_atomic"));
  return atomic_kernel_;
}

// ---- Memory

Result<std::unique_ptr<ucs::Pinned>> CudaGpu::pin(MutableBytes pages) {
  auto pinned = std::make_unique<PinnedPages>(*this);
  const Visit visiting = WEFT_TRY(visit());
  WEFT_TRY(WEFT_CUDA(calls_, cuMemHostRegister, pages.data(), pages.size(),
                     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
  pinned->data = pages.data();
  return pinned;
}

Result<GpuMemory> CudaGpu::allocate(MemoryType type, size_t length) {
  auto memory = std::make_unique<DeviceBytes>(*this, calls_.cuMemFree);
  const Status status = run_at_once([&] {
    CUdeviceptr start = 0;
    WEFT_TRY(type == MemoryType::kCudaManaged
                 ? WEFT_CUDA(calls_, cuMemAllocManaged, &start, length, CU_MEM_ATTACH_GLOBAL)
                 : WEFT_CUDA(calls_, cuMemAlloc, &start, length));
    memory->data = from_driver(start);
    return WEFT_CUDA(calls_, cuMemsetD8Async, start, 0, length, own_stream_);
  });
  WEFT_TRY(status);
  return memory;
}

Result<GpuHandle> CudaGpu::share(const MemoryInfo& allocation) {
  const Visit visiting = WEFT_TRY(visit());
  CUipcMemHandle handle{};
  WEFT_TRY(WEFT_CUDA(calls_, cuIpcGetMemHandle, &handle, allocation.base));
  return std::bit_cast<GpuHandle>(handle);
}

Result<GpuMemory> CudaGpu::map(const GpuHandle& handle) {
  auto memory = std::make_unique<DeviceBytes>(*this, calls_.cuIpcCloseMemHandle);
  const Visit visiting = WEFT_TRY(visit());
  CUdeviceptr start = 0;
  WEFT_TRY(WEFT_CUDA(calls_, cuIpcOpenMemHandle, &start, std::bit_cast<CUipcMemHandle>(handle),
                     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  memory->data = from_driver(start);
  return memory;
}

Result<ucs::Descriptor> CudaGpu::export_dma_buf(MutableBytes pages) {
  const Visit visiting = WEFT_TRY(visit());
  int fd = -1;
  WEFT_TRY(WEFT_CUDA(calls_, cuMemGetHandleForAddressRange, &fd, to_driver(pages.data()), pages.size(),
                     CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
  return ucs::Descriptor(fd);
}

}  // namespace weft::uct::cuda
