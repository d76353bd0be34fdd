// The kinds of memory that a buffer can lie in.
#pragma once

#include <cstdint>

namespace weft::ucs {

// The values are those of weft_memory_type_t, and travel in keys, which have room for 16.
enum class MemoryType : uint8_t { kUnknown, kHost, kCuda, kCudaManaged, kLast = kCudaManaged };

constexpr bool is_on_gpu(MemoryType type) { return type > MemoryType::kHost; }

constexpr const char* to_string(MemoryType type) {
  switch (type) {
    case MemoryType::kHost:
      return "host memory";
    case MemoryType::kCuda:
      return "CUDA device memory";
    case MemoryType::kCudaManaged:
      return "CUDA managed memory";
    default:
      return "memory of an unknown type";
  }
}

}  // namespace weft::ucs
