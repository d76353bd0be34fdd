// What a GPU's module supplies: uct/cuda is one. All that moves data with it is written once, in this folder.
//
//   GpuDriver  one for each context: tells which memory is a GPU's
//   Gpu        one for each GPU whose memory has been met
//   GpuStream  work that a GPU does in order, while the caller goes on
//
// Any thread may call a driver or a Gpu. No call changes what the thread's own calls to the vendor's library would do.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "ucs/memory/memory_type.h"
#include "ucs/memory/registration_cache.h"
#include "ucs/sys/descriptor.h"
#include "uct/base/transport.h"

namespace weft::uct {

using ucs::MemoryType;

// What a driver knows of an address.
struct MemoryInfo {
  [[nodiscard]] unsigned index() const;  // of its GPU, or zero
  [[nodiscard]] bool covers(const void* data, size_t length) const {
    const uint64_t offset = reinterpret_cast<uintptr_t>(data) - base;
    return offset <= size && length <= size - offset;
  }

  MemoryType type = MemoryType::kHost;
  Gpu* gpu = nullptr;  // this and the rest are for GPU memory only

  // The allocation. Its id is never reused, though its address is.
  uint64_t id = 0;
  uint64_t base = 0;
  uint64_t size = 0;

  // Its pages stay as they are until it is freed, so that another process or a device can keep hold of them.
  bool is_fixed = false;
};

// Lets another process on this machine map an allocation.
using GpuHandle = std::array<std::byte, 64>;

using GpuMemory = std::unique_ptr<MemoryDomain::Allocation>;

// It belongs to one worker. Host memory that it touches comes from Gpu::pin. Destroying it waits for its work.
class GpuStream {
 public:
  virtual ~GpuStream() = default;

  virtual Status copy(void* to, const void* from, size_t length) = 0;
  virtual Status apply(std::byte* word, const weft_atomic_t& atomic, uint64_t* old_value) = 0;

  // Marks the end of the work so far, and counts the marks that have been passed since it was last asked.
  virtual Status mark() = 0;
  virtual Result<size_t> take_passed_marks() = 0;

  // Has some other thread signal the worker once the work so far is done. If the work fails, that may never happen.
  virtual Status signal_when_done(Worker& worker) = 0;

  // Even after an error, none of the work so far touches memory any more.
  virtual Status wait() = 0;
};

class Gpu {
 public:
  [[nodiscard]] virtual unsigned index() const = 0;

  virtual Result<std::unique_ptr<GpuStream>> open_stream() = 0;
  virtual void wait_for_streams() = 0;

  // Between any two kinds of memory. It returns once the bytes are there.
  virtual Status copy(void* to, const void* from, size_t length) = 0;

  // Whole pages of host memory, for every GPU.
  virtual Result<std::unique_ptr<ucs::Pinned>> pin(MutableBytes pages) = 0;

  virtual Result<GpuMemory> allocate(MemoryType type, size_t length) = 0;  // zeroed

  // For a fixed allocation.
  virtual Result<GpuHandle> share(const MemoryInfo& allocation) = 0;
  virtual Result<GpuMemory> map(const GpuHandle& handle) = 0;

  // For whole pages.
  virtual Result<ucs::Descriptor> export_dma_buf(MutableBytes pages) = 0;

 protected:
  ~Gpu() = default;
};

inline unsigned MemoryInfo::index() const { return gpu != nullptr ? gpu->index() : 0; }

struct GpuInfo {
  MemoryType type;
  std::string name;
  std::string bus_id;
  uint64_t memory;
};

class GpuDriver : public Driver {
 public:
  Status open_interfaces(Worker& /*worker*/, Interfaces& /*interfaces*/) final { return Status::kOk; }

  // It never starts the vendor's library: until the program has, all memory is the host's.
  virtual Result<MemoryInfo> locate(const void* address) = 0;
  virtual bool is_surely_host(const void* address) const noexcept = 0;  // the same, at less cost

  // These do start it. The list is not empty, and lasts as long as the driver.
  virtual Result<std::span<const GpuInfo>> list() = 0;
  virtual Result<Gpu*> open(unsigned index) = 0;
};

}  // namespace weft::uct
