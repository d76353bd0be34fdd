// Finds the driver's functions.
#include "uct/cuda/calls.h"

#include <dlfcn.h>

#include "uct/cuda/cuda_paths.h"

namespace weft::uct::cuda {
namespace {

// The first with cuCtxGetId.
constexpr int kOldestVersion = 12000;

template <class Function>
Status find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr ? Status::kOk : fail(Status::kUnsupported, "the CUDA driver has no function %s", name);
}

}  // namespace

#define WEFT_QUOTE(name) #name
#define WEFT_FIND(function) WEFT_TRY(find(library, WEFT_QUOTE(function), calls.function));

Result<Calls> Calls::load() {
  void* library = dlopen(kDriverLibrary, RTLD_NOW | RTLD_NOLOAD);  // open_copy has loaded it for good
  Calls calls;
  WEFT_FIND(cuGetErrorName)
  WEFT_FIND(cuDriverGetVersion)
  WEFT_TRY(WEFT_CUDA(calls, cuDriverGetVersion, &calls.version));
  if (calls.version < kOldestVersion) {
    return fail(Status::kUnsupported, "the CUDA driver is of version %d.%d, and Weft needs 12.0", calls.version / 1000,
                calls.version % 1000 / 10);
  }
  WEFT_CUDA_CALLS(WEFT_FIND)
  return calls;
}

Status Calls::explain(const char* function, CUresult result) const {
  const char* name = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS)
    return fail(Status::kSystem, "%s failed with CUDA error %d", function, int(result));
  // The last two end when older mappings are closed.
  const bool is_shortage =
      result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_ALREADY_MAPPED || result == CUDA_ERROR_TOO_MANY_PEERS;
  return fail(is_shortage ? Status::kNoMemory : Status::kSystem, "%s failed with %s", function, name);
}

}  // namespace weft::uct::cuda
