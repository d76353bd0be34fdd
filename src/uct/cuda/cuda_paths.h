// CUDA memory. cuda_copy lets every transport carry it, by staging; cuda_ipc is the path of shm that copies it
// directly.
//
// This file is part of the library. The rest of the folder is a module, which gives the driver the form of
// uct/base/gpu.
#pragma once

#include "uct/base/transport.h"

namespace weft::uct::cuda {

inline constexpr const char* kDriverLibrary = "libcuda.so.1";

Result<std::unique_ptr<Driver>> open_copy(Context& context);
Result<std::unique_ptr<Driver>> open_ipc(Context& context);

}  // namespace weft::uct::cuda
