// What to measure: the tests that exist, and one of them with all its parameters.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "clock.h"

namespace perftest {

enum class Operation { kMessage, kTag, kPut, kGet, kAdd, kFetchAdd, kSwap, kCompareSwap };

[[nodiscard]] constexpr bool is_message(Operation operation) { return operation <= Operation::kTag; }
[[nodiscard]] constexpr bool is_atomic(Operation operation) { return operation >= Operation::kAdd; }

// Whether the result comes back to the initiator, so that completion proves the transfer.
[[nodiscard]] constexpr bool fetches(Operation operation) {
  return operation == Operation::kGet || operation >= Operation::kFetchAdd;
}

enum class Shape {
  kPingPong,  // The server answers each operation with one of its own.
  kOneByOne,  // A stream in which, by default, each operation waits for the one before.
  kStream
};

struct TestKind {
  const char* name;
  const char* description;
  Operation operation;
  Shape shape;
};

inline constexpr std::array<TestKind, 13> kTests = {{
    {"am_lat", "active message latency", Operation::kMessage, Shape::kPingPong},
    {"put_lat", "put latency", Operation::kPut, Shape::kPingPong},
    {"add_lat", "atomic add latency", Operation::kAdd, Shape::kPingPong},
    {"get", "get latency", Operation::kGet, Shape::kOneByOne},
    {"fadd", "atomic fetch-and-add latency", Operation::kFetchAdd, Shape::kOneByOne},
    {"swap", "atomic swap latency", Operation::kSwap, Shape::kOneByOne},
    {"cswap", "atomic compare-and-swap latency", Operation::kCompareSwap, Shape::kOneByOne},
    {"am_bw", "active message bandwidth and rate", Operation::kMessage, Shape::kStream},
    {"put_bw", "put bandwidth and rate", Operation::kPut, Shape::kStream},
    {"get_bw", "get bandwidth and rate", Operation::kGet, Shape::kStream},
    {"add_mr", "atomic add rate", Operation::kAdd, Shape::kStream},
    {"tag_lat", "tagged message latency", Operation::kTag, Shape::kPingPong},
    {"tag_bw", "tagged message bandwidth and rate", Operation::kTag, Shape::kStream},
}};

enum class Layout { kShort, kBcopy, kZcopy };
inline constexpr std::array kLayoutNames = {"short", "bcopy", "zcopy"};

enum class WaitMode { kPoll, kSleep };
inline constexpr std::array kWaitModeNames = {"poll", "sleep"};

// From WEFT_MEMORY_TYPE_HOST on.
inline constexpr std::array kMemoryTypeNames = {"host", "cuda", "cuda-managed"};
[[nodiscard]] constexpr bool is_on_gpu(weft_memory_type_t type) { return type != WEFT_MEMORY_TYPE_HOST; }
[[nodiscard]] constexpr unsigned buffer_flag(weft_memory_type_t type) {
  return is_on_gpu(type) ? WEFT_ANY_BUFFER : WEFT_HOST_BUFFER;
}

inline constexpr std::array kThreadModeNames = {"single", "serialized", "multi"};

// Threads may share a worker, and each needs two of its handler ids.
inline constexpr unsigned kMostThreads = WEFT_HANDLER_COUNT / 2;

// Where a phase ends: at whichever of the two comes first.
struct Limit {
  std::optional<std::uint64_t> iterations;
  std::optional<Duration> duration;
};

struct TestSpec {
  TestKind kind{};
  std::string transport;  // These two are empty to let Weft choose.
  std::string device;
  std::optional<Layout> layout;
  std::vector<std::size_t> sizes = {8};  // One round for each.
  std::vector<std::size_t> pieces;       // Of a scattered message, whose total is the only size; else empty.
  bool sweep = false;
  Limit warm_up;
  Limit measured;
  std::uint64_t outstanding = 0;  // Operations that may await their completion, in each thread.
  std::uint64_t window = 0;       // Messages that may await their handler, in each thread; 0 leaves it to Weft.
  unsigned threads = 1;
  weft_thread_mode_t thread_mode = WEFT_THREAD_SINGLE;
  std::optional<WaitMode> wait_mode;
  weft_memory_type_t local_type = WEFT_MEMORY_TYPE_HOST;    // Where sends come from, and where results go.
  weft_memory_type_t exposed_type = WEFT_MEMORY_TYPE_HOST;  // What the peer reaches, and where messages go.
  bool registered = false;  // The buffers on the host are ordinary memory, not Weft's own.
  bool verify = false;

  [[nodiscard]] bool is_ping_pong() const { return kind.shape == Shape::kPingPong; }
  [[nodiscard]] bool shares_worker() const { return thread_mode != WEFT_THREAD_SINGLE; }
  [[nodiscard]] bool uses_gpu() const { return is_on_gpu(local_type) || is_on_gpu(exposed_type); }
  [[nodiscard]] bool demands_cma() const { return transport == "cma"; }
};

}  // namespace perftest
