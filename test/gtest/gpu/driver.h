// The tests' own calls to the CUDA driver, and to its stand-in.
#pragma once

#include <cuda.h>

#include "cuda/stand_in.h"
#include "support/harness.h"

#define TEST_QUOTE(name) #name

// A function of whichever driver is loaded: DRIVER(cuInit)(0). Tests that use the stand-in's have StandIn in their
// names.
#define DRIVER(function) reinterpret_cast<decltype(&(function))>(::weft::test::driver_function(TEST_QUOTE(function)))

// Calls it, and expects success.
#define CUDA(function, ...) ::weft::test::expect_cuda(DRIVER(function)(__VA_ARGS__))

namespace weft::test {

void* driver_function(const char* name);
void expect_cuda(CUresult result, Where where = {});

// Makes a context current for a while: by default GPU 0's primary one, for which it starts the driver.
class InContext {
 public:
  explicit InContext(CUcontext context = nullptr);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();
};

// A new one, which is not current.
CUcontext make_context();

inline Buffer bytes_at(CUdeviceptr address, std::size_t length) {
  return {reinterpret_cast<std::uint8_t*>(address), length};  // NOLINT(performance-no-int-to-ptr)
}

inline weft_gpu_counters_t gpu_counters(const Side& side) { return query(weft_worker_gpu_counters, side.worker()); }

}  // namespace weft::test
