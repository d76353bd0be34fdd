// Spares a machine without the CUDA driver the loading of the module.
#include "uct/cuda/cuda_paths.h"

#include <dlfcn.h>

#include "uct/base/context.h"
#include "uct/base/module.h"

namespace weft::uct::cuda {

// Loading the driver does not start it. It must be there from the beginning, as the program may start it at any time.
Result<std::unique_ptr<Driver>> open_copy(Context& context) {
  if (dlopen(kDriverLibrary, RTLD_NOW | RTLD_LOCAL) == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is the thread's own
    return fail(Status::kNoDevice, "the CUDA driver was not found: %s", dlerror());
  }
  return open_module("weft_cuda", context);
}

Result<std::unique_ptr<Driver>> open_ipc(Context& context) {
  WEFT_TRY(context.gpus().start_sharing());
  context.add_device({.transport = "cuda_ipc", .device = "memory", .carrier = "shm"});
  return nullptr;
}

}  // namespace weft::uct::cuda
