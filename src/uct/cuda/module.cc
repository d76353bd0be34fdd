// The module of cuda_copy: its driver asks CUDA's what each buffer is, and keeps a Gpu for each context that it meets.
#include "uct/base/module.h"

#include <list>

#include "ucs/sys/text.h"
#include "uct/base/context.h"
#include "uct/cuda/cuda_gpu.h"

namespace weft::uct::cuda {
namespace {

// What the driver says of GPU memory. It writes a truth value in one byte or in four.
struct Attributes {
  CUcontext context = nullptr;  // null for stream-ordered memory, and for what cuMemMap has mapped
  int ordinal = 0;
  uint64_t id = 0;
  CUdeviceptr base = 0;
  size_t size = 0;
  unsigned syncs_copies = 0;
};

class CudaDriver final : public GpuDriver {
 public:
  explicit CudaDriver(const Calls& calls) : calls_(calls) {}

  Result<MemoryInfo> locate(const void* address) override;
  bool is_surely_host(const void* address) const noexcept override;
  Result<std::span<const GpuInfo>> list() override;
  Result<Gpu*> open(unsigned index) override;

 private:
  CUresult ask_type(const void* address, MemoryType& found) const;
  Result<MemoryType> type_of(const void* address) const;
  Result<Attributes> attributes_of(const void* address) const;
  Result<GpuInfo> describe(int ordinal) const;
  Result<CudaGpu*> gpu_of(CUcontext context, int ordinal);
  Result<CudaGpu*> primary_gpu(int ordinal);

  const Calls calls_;
  std::mutex mutex_;
  std::list<CudaGpu> gpus_;
  std::vector<GpuInfo> devices_;
};

// ---- Buffers

// Every host buffer takes this call, so it asks for no more than it must.
inline CUresult CudaDriver::ask_type(const void* address, MemoryType& found) const {
  unsigned type = 0;
  unsigned is_managed = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  auto values = std::to_array<void*>({&type, &is_managed});
  const CUresult result = calls_.cuPointerGetAttributes(names.size(), names.data(), values.data(), to_driver(address));
  found = is_managed != 0 ? MemoryType::kCudaManaged
                          : (type == CU_MEMORYTYPE_DEVICE ? MemoryType::kCuda : MemoryType::kHost);
  return result == CUDA_ERROR_NOT_INITIALIZED ? CUDA_SUCCESS : result;  // until it is started, it has no memory
}

bool CudaDriver::is_surely_host(const void* address) const noexcept {
  MemoryType type{};
  return ask_type(address, type) == CUDA_SUCCESS && type == MemoryType::kHost;
}

Result<MemoryType> CudaDriver::type_of(const void* address) const {
  MemoryType type{};
  const CUresult result = ask_type(address, type);
  if (result == CUDA_SUCCESS) return type;
  if (int count = 0; calls_.cuDeviceGetCount(&count) != CUDA_SUCCESS) return MemoryType::kHost;  // it would not start
  return calls_.explain("cuPointerGetAttributes", result);
}

Result<Attributes> CudaDriver::attributes_of(const void* address) const {
  Attributes found;
  std::array names{CU_POINTER_ATTRIBUTE_CONTEXT,    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_BUFFER_ID,  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS};
  auto values =
      std::to_array<void*>({&found.context, &found.ordinal, &found.id, &found.base, &found.size, &found.syncs_copies});
  WEFT_TRY(WEFT_CUDA(calls_, cuPointerGetAttributes, names.size(), names.data(), values.data(), to_driver(address)));
  return found;
}

Result<MemoryInfo> CudaDriver::locate(const void* address) {
  const MemoryType type = WEFT_TRY(type_of(address));
  if (type == MemoryType::kHost) return MemoryInfo{};
  const Attributes found = WEFT_TRY(attributes_of(address));
  const std::lock_guard lock(mutex_);
  CudaGpu* gpu = WEFT_TRY(found.context != nullptr ? gpu_of(found.context, found.ordinal) : primary_gpu(found.ordinal));
  const bool is_fixed = type == MemoryType::kCuda && found.context != nullptr;
  // Otherwise the program's cudaMemcpy may return before its data is there for a peer or a device to read.
  if (is_fixed && found.syncs_copies == 0) {
    const CudaGpu::Visit visiting = WEFT_TRY(gpu->visit());
    const unsigned on = 1;
    calls_.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, to_driver(address));
  }
  return MemoryInfo{type, gpu, found.id, found.base, found.size, is_fixed};
}

// ---- Contexts, with the mutex held

// A handle may come to stand for another context, which its id does not.
Result<CudaGpu*> CudaDriver::gpu_of(CUcontext context, int ordinal) {
  ContextId id = 0;
  WEFT_TRY(WEFT_CUDA(calls_, cuCtxGetId, context, &id));
  const auto known = std::ranges::find(gpus_, id, &CudaGpu::id);
  return known != gpus_.end() ? &*known : &gpus_.emplace_back(calls_, context, id, ordinal);
}

Result<CudaGpu*> CudaDriver::primary_gpu(int ordinal) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  WEFT_TRY(WEFT_CUDA(calls_, cuDeviceGet, &device, ordinal));
  WEFT_TRY(WEFT_CUDA(calls_, cuDevicePrimaryCtxRetain, &context, device));
  Result<CudaGpu*> gpu = gpu_of(context, ordinal);
  if (gpu.ok()) {
    (*gpu)->keep_primary(device);
  } else {
    calls_.cuDevicePrimaryCtxRelease(device);
  }
  return gpu;
}

// ---- Devices

Result<GpuInfo> CudaDriver::describe(int ordinal) const {
  CUdevice device = 0;
  std::array<char, 256> name{};
  std::array<char, 32> bus_id{};
  size_t memory = 0;
  WEFT_TRY(WEFT_CUDA(calls_, cuDeviceGet, &device, ordinal));
  WEFT_TRY(WEFT_CUDA(calls_, cuDeviceGetName, name.data(), name.size() - 1, device));
  WEFT_TRY(WEFT_CUDA(calls_, cuDeviceGetPCIBusId, bus_id.data(), bus_id.size() - 1, device));
  WEFT_TRY(WEFT_CUDA(calls_, cuDeviceTotalMem, &memory, device));
  return GpuInfo{MemoryType::kCuda, name.data(), bus_id.data(), memory};
}

Result<std::span<const GpuInfo>> CudaDriver::list() {
  const std::lock_guard lock(mutex_);
  if (!devices_.empty()) return devices_;
  int count = 0;
  if (const CUresult result = calls_.cuInit(0); result == CUDA_SUCCESS) {
    WEFT_TRY(WEFT_CUDA(calls_, cuDeviceGetCount, &count));
  } else if (result != CUDA_ERROR_NO_DEVICE) {
    static_cast<void>(calls_.explain("cuInit", result));
    return fail(Status::kNoDevice, "the CUDA driver does not start: %s", last_error());
  }
  if (count == 0)
    return fail(Status::kNoDevice, "the CUDA driver has no device: see nvidia-smi and CUDA_VISIBLE_DEVICES");
  std::vector<GpuInfo> devices;
  devices.reserve(static_cast<std::size_t>(count));
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(WEFT_TRY(describe(ordinal)));
  return devices_ = std::move(devices);
}

Result<Gpu*> CudaDriver::open(unsigned index) {
  const size_t count = WEFT_TRY(list()).size();
  if (index >= count) return fail(Status::kInvalid, "there is no GPU %u: the CUDA driver has %zu", index, count);
  const std::lock_guard lock(mutex_);
  return WEFT_TRY(primary_gpu(int(index)));
}

Result<std::unique_ptr<Driver>> open_driver(Context& context) {
  const Calls calls = WEFT_TRY(Calls::load());
  auto driver = std::make_unique<CudaDriver>(calls);
  context.add_device({.transport = "cuda_copy",
                      .device = "memory",
                      .detail = ucs::format("CUDA driver %d.%d", calls.version / 1000, calls.version % 1000 / 10),
                      .reaches_peers = false});
  context.gpus().set_driver(*driver);
  return driver;
}

}  // namespace
}  // namespace weft::uct::cuda

extern "C" WEFT_API const weft::uct::Module weft_module{weft::uct::cuda::open_driver};
