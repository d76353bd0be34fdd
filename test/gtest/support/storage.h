// Memory of any type, which tests reach by calls of their own to the CUDA driver, and never through Weft.
//
// TEST_CUDA_DRIVER names the driver's file, such as test/cuda's stand-in. Without it, the system's is used.
#pragma once

#include <utility>

#include "support/basics.h"

namespace weft::test {

constexpr weft_memory_type_t kHost = WEFT_MEMORY_TYPE_HOST;
constexpr weft_memory_type_t kDevice = WEFT_MEMORY_TYPE_CUDA;
constexpr weft_memory_type_t kManaged = WEFT_MEMORY_TYPE_CUDA_MANAGED;

// Before a context is made, so that Weft finds this driver. It does not start it.
void load_gpu_driver();

// None of these changes the calling thread's CUDA context.
bool is_in_gpu_memory(const void* address);
void copy_with_gpu(void* to, const void* from, std::size_t length);
std::uint8_t* allocate_on_gpu(weft_memory_type_t type, std::size_t length);
void free_on_gpu(std::uint8_t* bytes);

class Storage {
 public:
  Storage(weft_memory_type_t type, View contents);
  Storage(weft_memory_type_t type, std::size_t length) : Storage(type, Bytes(length)) {}
  Storage(Storage&& other) noexcept : host_(std::move(other.host_)), bytes_(std::exchange(other.bytes_, {})) {}
  ~Storage();

  [[nodiscard]] Buffer bytes() const { return bytes_; }
  [[nodiscard]] weft_iov_t piece() const { return {bytes_.data(), bytes_.size(), nullptr}; }

 private:
  Bytes host_;
  Buffer bytes_;
};

}  // namespace weft::test
