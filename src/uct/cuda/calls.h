// The functions of the CUDA driver that Weft uses, found at run time, and their errors.
#pragma once

#include <cuda.h>

#include "uct/base/common.h"

// cuda.h turns many of these names into those of their current versions, such as cuMemAlloc_v2.
// clang-format off
#define WEFT_CUDA_CALLS(X)                                                                                          \
  X(cuCtxGetId) X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName)        \
  X(cuDeviceGetPCIBusId) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxRetain) X(cuDeviceTotalMem)               \
  X(cuDriverGetVersion) X(cuEventCreate) X(cuEventDestroy) X(cuEventQuery) X(cuEventRecord) X(cuGetErrorName)       \
  X(cuInit) X(cuIpcCloseMemHandle) X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuLaunchHostFunc) X(cuLaunchKernel) \
  X(cuMemAlloc) X(cuMemAllocManaged) X(cuMemFree) X(cuMemGetHandleForAddressRange) X(cuMemHostGetDevicePointer)     \
  X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuModuleGetFunction)            \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuPointerGetAttributes) X(cuPointerSetAttribute) X(cuStreamCreate)        \
  X(cuStreamDestroy) X(cuStreamSynchronize) X(cuThreadExchangeStreamCaptureMode)
// clang-format on

// Makes a call, and gives a Status whose message names it and its error.
#define WEFT_CUDA(calls, function, ...) (calls).check(#function, (calls).function(__VA_ARGS__))

namespace weft::uct::cuda {

struct Calls {
  static Result<Calls> load();

  Status check(const char* function, CUresult result) const {
    return result == CUDA_SUCCESS ? Status::kOk : explain(function, result);
  }
  Status explain(const char* function, CUresult result) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_DECLARE(function) decltype(&::function) function = nullptr;
  WEFT_CUDA_CALLS(WEFT_DECLARE)  // NOLINT(readability-identifier-naming): the driver's names
#undef WEFT_DECLARE

  int version = 0;  // 12040 for 12.4
};

// Every address of the process has one meaning for the driver, whatever memory it lies in.
inline CUdeviceptr to_driver(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }
inline std::byte* from_driver(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace weft::uct::cuda
