// Whether a plug-in can meet GPU memory at all.
#pragma once

#include <weft/weft.h>

#include <string_view>

namespace weft {

// It does not start the driver, as asking for the GPUs would.
inline bool has_gpu_driver(weft_context_t* context) {
  weft_device_attr_t device{};
  device.size = sizeof device;
  for (size_t index = 0; weft_context_query_device(context, index, &device) == WEFT_OK; ++index) {
    if (device.unusable == nullptr && std::string_view(device.transport) == "cuda_copy") return true;
  }
  return false;
}

}  // namespace weft
