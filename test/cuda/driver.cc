// The stand-in's start, its devices, and what tests ask of it.
#include "driver.h"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>

#include "stand_in.h"

namespace stand_in {
namespace {

Function& function_named(std::string_view name) {
  name = name.substr(0, name.find('_'));
  const auto found = driver().functions.find(name);
  return found != driver().functions.end() ? found->second : driver().functions[std::string(name)];
}

const char* variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

[[gnu::constructor]] void read_failure() {
  const std::string text = variable("STAND_IN_FAIL", "");
  if (const size_t colon = text.find(':'); colon != std::string::npos) {
    stand_in_fail(text.substr(0, colon).c_str(), std::stoi(text.substr(colon + 1)), 0);
  }
}

CUresult check_device(CUdevice device) {
  return device >= 0 && device < driver().devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace

// It is never destroyed, as its thread never ends.
Driver& driver() {
  static Driver& one = *new Driver;
  return one;
}

std::vector<CUcontext>& context_stack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

CUresult admit(std::string_view function, Need need) {
  if (need != kNothing && !driver().is_started) return CUDA_ERROR_NOT_INITIALIZED;
  Function& called = function_named(function);
  ++called.calls;
  if (called.error != 0 && called.good_calls-- <= 0) return CUresult(called.error);
  if (need != kContext) return CUDA_SUCCESS;
  if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return current()->id != 0 ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

}  // namespace stand_in

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// ---- For tests

void stand_in_fail(const char* function, int error, int good_calls) {
  const std::lock_guard lock(driver().mutex);
  function_named(function).error = error;
  function_named(function).good_calls = good_calls;
}

long stand_in_calls(const char* function) {
  const std::lock_guard lock(driver().mutex);
  return function_named(function).calls;
}

// ---- The driver

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned /*flags*/) {
  ENTER(kNothing);
  if (driver().is_started) return CUDA_SUCCESS;
  if (!driver().contexts.empty()) return CUDA_ERROR_NOT_INITIALIZED;  // in a forked child
  driver().devices = std::stoi(variable("STAND_IN_DEVICES", "2"));
  if (driver().devices == 0) return CUDA_ERROR_NO_DEVICE;
  for (int device = 0; device < driver().devices; ++device) driver().contexts.push_back({.device = device});
  const auto unlock = [] { driver().mutex.unlock(); };
  pthread_atfork([] { driver().mutex.lock(); }, unlock,
                 [] {
                   driver().is_started = false;
                   driver().mutex.unlock();
                 });
  driver().is_started = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  ENTER(kNothing);
  *version = std::stoi(variable("STAND_IN_VERSION", "12080"));
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAMED(code) std::pair(code, #code)
  static const std::map<CUresult, const char*> names = {
      NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),   NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
      NAMED(CUDA_ERROR_INVALID_CONTEXT),        NAMED(CUDA_ERROR_INVALID_HANDLE),
      NAMED(CUDA_ERROR_INVALID_VALUE),          NAMED(CUDA_ERROR_NOT_INITIALIZED),
      NAMED(CUDA_ERROR_NOT_SUPPORTED),          NAMED(CUDA_ERROR_OUT_OF_MEMORY),
      NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH), NAMED(CUDA_ERROR_ALREADY_MAPPED)};
#undef NAMED
  *name = names.contains(error) ? names.at(error) : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER(kStarted);
  *count = driver().devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER(kStarted);
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  ENTER(kStarted);
  static_cast<void>(std::snprintf(name, length, "Stand-in GPU"));
  return check_device(device);
}

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  ENTER(kStarted);
  static_cast<void>(std::snprintf(id, length, "0000:%02x:00.0", 0xa0 + device));
  return check_device(device);
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  ENTER(kStarted);
  *bytes = size_t{16} << 30;
  return check_device(device);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
