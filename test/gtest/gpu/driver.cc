// Loads the driver, and gives the tests GPU memory.
#include "gpu/driver.h"

#include <dlfcn.h>

namespace weft::test {
namespace {

void* library = nullptr;
std::atomic<bool> is_started = false;

CUcontext primary_context() {
  static auto* const primary = [] {
    CUcontext context = nullptr;
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    is_started = true;
    return context;
  }();
  return primary;
}

CUdeviceptr pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace

void load_gpu_driver() {
  const char* name = std::getenv("TEST_CUDA_DRIVER");
  if (library == nullptr) library = dlopen(name != nullptr ? name : "libcuda.so.1", RTLD_NOW);
  if (library == nullptr) fail(dlerror());
}

void* driver_function(const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr) fail(dlerror());
  return function;
}

void expect_cuda(CUresult result, Where where) {
  if (result != CUDA_SUCCESS) fail("a call to the CUDA driver gave error " + std::to_string(result), where);
}

InContext::InContext(CUcontext context) {
  static const auto push = DRIVER(cuCtxPushCurrent);
  expect_cuda(push(context != nullptr ? context : primary_context()));
}

InContext::~InContext() {
  static const auto pop = DRIVER(cuCtxPopCurrent);
  CUcontext left = nullptr;
  expect_cuda(pop(&left));
}

// By the name that both CUDA 12 and 13 have.
CUcontext make_context() {
  primary_context();
  CUcontext context = nullptr;
  expect_cuda(reinterpret_cast<CUresult (*)(CUcontext*, unsigned, CUdevice)>(driver_function("cuCtxCreate_v2"))(
      &context, 0, 0));
  CUDA(cuCtxPopCurrent, &context);
  return context;
}

bool is_in_gpu_memory(const void* address) {
  if (!is_started) return false;
  static const auto get_attributes = DRIVER(cuPointerGetAttributes);
  unsigned type = 0;
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* place = &type;
  return get_attributes(1, &name, &place, pointer(address)) == CUDA_SUCCESS && type == CU_MEMORYTYPE_DEVICE;
}

// It waits for no stream of Weft's.
void copy_with_gpu(void* to, const void* from, std::size_t length) {
  const InContext in_context;
  CUDA(cuMemcpy, pointer(to), pointer(from), length);
  CUDA(cuStreamSynchronize, nullptr);
}

std::uint8_t* allocate_on_gpu(weft_memory_type_t type, std::size_t length) {
  const InContext in_context;
  CUdeviceptr address = 0;
  type == kManaged ? CUDA(cuMemAllocManaged, &address, length, CU_MEM_ATTACH_GLOBAL)
                   : CUDA(cuMemAlloc, &address, length);
  return bytes_at(address, length).data();
}

void free_on_gpu(std::uint8_t* bytes) {
  const InContext in_context;
  CUDA(cuMemFree, pointer(bytes));
}

}  // namespace weft::test
