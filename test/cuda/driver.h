// The state of the stand-in, all under one lock.
#pragma once

#include <cuda.h>
#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these

struct CUctx_st {
  unsigned long long id = 0;  // zero while it is inactive
  int device = 0;
  int references = 0;  // of a primary one
};

struct CUstream_st {
  struct Work {
    std::function<void()> action;
    std::chrono::steady_clock::time_point due;
    bool is_host_function;
  };

  // Does the work up to a count, or only as much of it as is due. Returns whether it has got there.
  bool advance(uint64_t until, bool waits);
  void add(std::function<void()> action, bool is_host_function = false);

  CUcontext context;
  std::deque<Work> queue = {};
  uint64_t done = 0;
  uint64_t added = 0;
};

// NOLINTEND(readability-identifier-naming)

namespace stand_in {

struct Allocation {
  enum Kind { kPlain, kManaged, kPooled, kMapped, kImported };

  Kind kind;
  uint64_t id;
  size_t size;
  CUcontext context;
  int device;
  off_t offset;      // in its owner's file
  std::byte* bytes;  // where they can be touched
  bool syncs_copies = false;
};

struct Function {
  long calls = 0;
  int error = 0;
  long good_calls = 0;
};

struct Driver {
  // Null unless it has all the bytes.
  std::pair<const CUdeviceptr, Allocation>* find(CUdeviceptr address, size_t length = 1);
  // Where the stand-in can touch memory of any kind. Null for a range that leaves its allocation.
  std::byte* reach(CUdeviceptr address, size_t length);
  [[nodiscard]] bool is_pinned(CUdeviceptr address, size_t length) const;
  void finish_all_work();
  void free_memory_of(CUcontext context);

  std::mutex mutex;
  std::atomic<bool> is_started = false;
  std::map<std::string, Function, std::less<>> functions;
  uint64_t last_id = 0;

  std::deque<CUctx_st> contexts;  // the primary ones first
  int devices = 0;

  int file = -1;
  off_t file_used = 0;
  std::map<CUdeviceptr, Allocation> allocations;
  std::map<CUdeviceptr, size_t> pinned;

  std::list<CUstream_st> streams;
  std::condition_variable has_host_function;
  bool has_thread = false;
  bool is_held = false;
  long pageable_copies = 0;
};

Driver& driver();
std::vector<CUcontext>& context_stack();

// What a function needs.
enum Need { kNothing, kStarted, kContext };

// Counts a call, with the lock held, and gives the error that it is to fail with.
CUresult admit(std::string_view function, Need need);

inline CUcontext current() { return context_stack().empty() ? nullptr : context_stack().back(); }

}  // namespace stand_in

// Opens each function of the driver.
#define ENTER(need)                                     \
  const std::lock_guard lock(stand_in::driver().mutex); \
  if (const CUresult refusal = stand_in::admit(__func__, need); refusal != CUDA_SUCCESS) return refusal
