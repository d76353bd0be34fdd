// A context's view of GPUs: where a buffer lies, and the memory that peers on this machine share. Any thread may call
// it.
#pragma once

#include <atomic>

#include "uct/base/gpu/allocation_cache.h"
#include "uct/base/gpu/gpu.h"

namespace weft::uct {

// An allocation, as it goes into a key for peers on this machine.
struct GpuShare {
  uint64_t owner;  // the context; zero if that shares nothing
  uint64_t id;
  uint64_t base;
  uint64_t size;  // zero if only its owner can reach it
  GpuHandle handle;
};

class Gpus {
 public:
  Gpus(const ucs::Settings& settings, const ucs::Log& log) : log_(log), mappings_(settings) {}

  // Only while the context is opening.
  void set_driver(GpuDriver& driver) { driver_ = &driver; }
  void go_without(std::string reason) { why_none_ = std::move(reason); }
  Status start_sharing();

  [[nodiscard]] bool has_driver() const { return driver_ != nullptr; }
  [[nodiscard]] bool shares() const { return identity_ != 0; }
  [[nodiscard]] const std::string& why_none() const { return why_none_; }
  Result<GpuDriver*> driver() const;

  // Fails for GPU memory that ends before the bytes do, or that is not of the type stated.
  Result<MemoryInfo> locate(const void* data, size_t length, MemoryType stated = MemoryType::kUnknown) const;
  [[nodiscard]] bool is_surely_host(Iov iov) const noexcept;  // only with a driver
  Result<Placement> place(Iov iov, MemoryType stated) const;

  Result<GpuMemory> allocate(MemoryType type, unsigned index, size_t length) const;
  Status copy(void* to, const void* from, size_t length) const;

  [[nodiscard]] GpuShare share(const MemoryInfo& allocation) const;

  // Where the GPU finds the byte that the owner has at `address`, for as long as the pointer is kept.
  Result<std::shared_ptr<std::byte>> map(Gpu& gpu, const GpuShare& share, uint64_t address, size_t length);

  void unmap_all_of(uint64_t owner) { mappings_.forget(owner); }

  // Warns, once, that a peer's memory is staged, for the reason in last_error().
  void note_unmapped();

 private:
  const ucs::Log& log_;
  GpuDriver* driver_ = nullptr;
  std::string why_none_;
  uint64_t identity_ = 0;
  AllocationCache<MemoryDomain::Allocation> mappings_;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace weft::uct
