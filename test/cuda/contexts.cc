// The stand-in's contexts. A handle outlives a reset, and an id does not.
#include <utility>

#include "driver.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

namespace {

// Its streams are freed, so a sanitizer sees any later use of them.
void end(CUcontext context) {
  driver().finish_all_work();
  driver().streams.remove_if([&](const CUstream_st& stream) { return stream.context == context; });
  driver().free_memory_of(context);
  context->id = 0;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER(kStarted);
  *context = &driver().contexts.at(device);
  ++(*context)->references;
  if ((*context)->id == 0) (*context)->id = ++driver().last_id;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER(kStarted);
  CUctx_st& context = driver().contexts.at(device);
  if (context.references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--context.references == 0) end(&context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  ENTER(kStarted);
  end(&driver().contexts.at(device));
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  ENTER(kStarted);
  *flags = 0;
  *is_active = driver().contexts.at(device).id != 0 ? 1 : 0;
  return CUDA_SUCCESS;
}

// By its oldest name that is still in use, which every driver has.
extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice device) {  // NOLINT
  ENTER(kStarted);
  *context = &driver().contexts.emplace_back(CUctx_st{.id = ++driver().last_id, .device = device});
  context_stack().push_back(*context);
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  ENTER(kStarted);
  end(context);
  std::erase(context_stack(), context);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  ENTER(kStarted);
  *id = context->id;
  return *id != 0 ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER(kStarted);
  *context = current();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER(kStarted);
  context_stack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ENTER(kStarted);
  if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *context = current();
  context_stack().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(own, *mode);
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
