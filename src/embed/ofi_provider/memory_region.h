// Memory regions. A region's key is Weft's own, so a peer needs nothing more to reach it.
#pragma once

#include <cstddef>
#include <mutex>
#include <unordered_map>

#include "object.h"

namespace weft::ofi {

class Domain;
class MemoryRegion;

extern fi_ops_mr memory_table;

// The regions that peers can reach, for the atomics that the provider applies itself. Any thread may register at any
// threading level, so it has its own lock.
struct RegionTable {
  std::mutex mutex;
  std::unordered_map<uint64_t, const MemoryRegion*> by_key;
};

class MemoryRegion : public Object<MemoryRegion, fid_mr> {
 public:
  MemoryRegion(Domain& domain, const fi_mr_attr& attr, uint64_t flags);
  ~MemoryRegion();

  // Where a peer's access lands. Null unless it has all of `rights`, and every byte is inside and mapped.
  [[nodiscard]] std::byte* locate(uint64_t address, size_t length, uint64_t rights) const;

  [[nodiscard]] bool is_on_gpu() const { return is_on_gpu_; }

 private:
  struct Release {
    void operator()(weft_memory_t* memory) const { weft_memory_release(memory); }
  };

  [[nodiscard]] bool detect_gpu(fi_hmem_iface iface) const;
  void register_with_weft(uint64_t requested_key);

  Use<Domain> domain_;
  iovec range_{};
  uint64_t rights_;
  bool may_have_holes_ = true;
  bool is_on_gpu_ = false;
  std::unique_ptr<weft_memory_t, Release> memory_;  // null if peers have no right to it
};

}  // namespace weft::ofi
