// The stand-in's streams, and the work on them.
#include <algorithm>
#include <array>
#include <cstring>
#include <thread>
#include <utility>

#include "driver.h"
#include "stand_in.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// NOLINTBEGIN(readability-identifier-naming)
struct CUevent_st {
  CUstream stream = nullptr;
  uint64_t position = 0;
};
struct CUmod_st {};
struct CUfunc_st {};
// NOLINTEND(readability-identifier-naming)

namespace {

// About what a short copy takes on a real GPU.
constexpr auto kDelay = 5us;

CUresult check(CUstream stream) {
  const bool is_known = std::ranges::any_of(driver().streams, [&](const CUstream_st& own) { return &own == stream; });
  if (!is_known) std::abort();  // a real driver would crash less reliably
  return stream->context == current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

// Nobody asks for the work before a host function, so a thread does it.
[[noreturn]] void serve_host_functions() {
  std::unique_lock lock(driver().mutex);
  for (;;) {
    bool is_left = false;
    for (CUstream_st& stream : driver().streams) {
      if (std::ranges::any_of(stream.queue, &CUstream_st::Work::is_host_function))
        is_left |= !stream.advance(stream.added, false);
    }
    is_left ? void(driver().has_host_function.wait_for(lock, 100us)) : driver().has_host_function.wait(lock);
  }
}

template <class Word>
uint64_t apply(std::byte* place, uint32_t op, Word operand, Word compare) {
  const std::atomic_ref word(*reinterpret_cast<Word*>(place));
  for (Word old = word;;) {
    const std::array<Word, 6> results{old + operand, old & operand, old | operand,
                                      old ^ operand, operand,       old == compare ? operand : old};
    if (word.compare_exchange_weak(old, results.at(op))) return old;
  }
}

}  // namespace

void CUstream_st::add(std::function<void()> action, bool is_host_function) {
  queue.push_back({std::move(action), Clock::now() + kDelay, is_host_function});
  ++added;
}

bool CUstream_st::advance(uint64_t until, bool waits) {
  for (; done < until && (waits || (!driver().is_held && queue.front().due <= Clock::now())); ++done) {
    queue.front().action();
    queue.pop_front();
  }
  return done >= until;
}

void Driver::finish_all_work() {
  for (CUstream_st& stream : streams) stream.advance(stream.added, true);
}

// ---- For tests

void stand_in_hold(bool is_held) {
  const std::lock_guard lock(driver().mutex);
  driver().is_held = is_held;
}

long stand_in_unfinished() {
  const std::lock_guard lock(driver().mutex);
  long count = 0;
  for (const CUstream_st& stream : driver().streams)
    count += std::ranges::count(stream.queue, false, &CUstream_st::Work::is_host_function);
  return count;
}

long stand_in_pageable_copies() {
  const std::lock_guard lock(driver().mutex);
  return driver().pageable_copies;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// ---- Streams and events

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER(kContext);
  if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_NOT_SUPPORTED;
  *stream = &driver().streams.emplace_back(CUstream_st{current()});
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER(kContext);
  if (const CUresult result = check(stream); result != CUDA_SUCCESS) return result;
  if (!stream->queue.empty()) std::abort();  // it would go on, on memory that may be gone
  driver().streams.remove_if([&](const CUstream_st& own) { return &own == stream; });
  return CUDA_SUCCESS;
}

// An error that it reports has ended the stream's work.
CUresult cuStreamSynchronize(CUstream stream) {
  const std::lock_guard lock(driver().mutex);
  if (stream != nullptr && check(stream) == CUDA_SUCCESS) stream->advance(stream->added, true);
  const CUresult refusal = admit(__func__, kContext);
  return refusal != CUDA_SUCCESS || stream == nullptr ? refusal : check(stream);
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  ENTER(kContext);
  static auto& all = *new std::deque<CUevent_st>;
  *event = &all.emplace_back();
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER(kContext);
  *event = {};
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(kContext);
  *event = {stream, stream->added};
  return check(stream);
}

CUresult cuEventQuery(CUevent event) {
  ENTER(kStarted);
  return event->stream->advance(event->position, false) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

// ---- Work

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t length) {
  ENTER(kContext);
  std::byte* destination = driver().reach(to, length);
  const std::byte* source = driver().reach(from, length);
  if (destination == nullptr || source == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::memmove(destination, source, length);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t length, CUstream stream) {
  ENTER(kContext);
  if (const CUresult result = check(stream); result != CUDA_SUCCESS) return result;
  std::byte* destination = driver().reach(to, length);
  const std::byte* source = driver().reach(from, length);
  if (destination == nullptr || source == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto is_pageable = [&](CUdeviceptr address) {
    return driver().find(address) == nullptr && !driver().is_pinned(address, length);
  };
  if (is_pageable(to) || is_pageable(from)) ++driver().pageable_copies;
  stream->add([=] { std::memmove(destination, source, length); });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t length, CUstream stream) {
  ENTER(kContext);
  if (driver().find(to, length) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  stream->add([=, destination = driver().reach(to, length)] { std::memset(destination, value, length); });
  return check(stream);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  ENTER(kContext);
  stream->add([=] { function(argument); }, true);
  if (!std::exchange(driver().has_thread, true)) std::thread(serve_host_functions).detach();
  driver().has_host_function.notify_one();
  return check(stream);
}

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  ENTER(kContext);
  static CUmod_st only;
  *module = &only;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule /*module*/) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* /*name*/) {
  ENTER(kContext);
  static CUfunc_st only;
  *function = &only;
  return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(readability-named-parameter)
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream stream, void** parameters, void**) {
  ENTER(kContext);
  const auto wide = [&](int index) { return *static_cast<uint64_t*>(parameters[index]); };
  const auto narrow = [&](int index) { return *static_cast<uint32_t*>(parameters[index]); };
  const uint32_t width = narrow(5);
  if (driver().find(wide(0), width) == nullptr || !driver().is_pinned(wide(3), 8)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  stream->add([width, word = driver().reach(wide(0), width), operand = wide(1), compare = wide(2),
               old = reinterpret_cast<uint64_t*>(driver().reach(wide(3), 8)), op = narrow(4)] {
    *old = width == 8 ? apply<uint64_t>(word, op, operand, compare) : apply<uint32_t>(word, op, operand, compare);
  });
  return check(stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
