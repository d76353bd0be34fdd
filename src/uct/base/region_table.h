// A context's registered memory, by key, and how workers reach it while other threads register and release.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "ucs/sys/log.h"
#include "uct/base/region.h"

namespace weft::uct {

class RegionReader;

// Any thread may call it.
class RegionTable {
 public:
  explicit RegionTable(const ucs::Log& log) : log_(log) {}

  // Only while the context is opening.
  void add_domain(MemoryDomain& domain) { domains_.push_back(&domain); }

  // With `sole_device`, which must outlive the region, no other device pins it.
  Result<Region*> add(Context& context, void* data, size_t length, const weft_memory_params_t& params,
                      std::string_view sole_device = {});
  Result<Region*> allocate(Context& context, size_t length, const weft_memory_params_t& params);

  // Once it returns, no worker of this process touches the memory for a peer.
  void release(Region& region);

  // Null if there is none.
  std::shared_ptr<const Region> find(uint64_t key);

 private:
  friend class RegionReader;

  Result<std::unique_ptr<MemoryDomain::Allocation>> allocate_pages(size_t length);
  Result<uint64_t> fresh_key();

  const ucs::Log& log_;
  std::vector<MemoryDomain*> domains_;

  std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<Region>> regions_;
  std::array<uint64_t, 32> random_keys_{};
  size_t random_keys_left_ = 0;

  std::mutex readers_mutex_;
  List<RegionReader> readers_;
};

// One worker's way into the table. It caches look-ups, and announces the one region that it is touching, for which a
// release then waits. So workers that serve the same region write to no common line.
class RegionReader : public ListNode<> {
 public:
  // Keeps a region from being released. A worker holds one at a time, and never across a callback.
  class Pin {
   public:
    Pin(Pin&& other) noexcept : region_(other.region_), slot_(std::exchange(other.slot_, nullptr)) {}
    ~Pin() {
      if (slot_ != nullptr) slot_->store(nullptr, std::memory_order_release);  // pairs with RegionTable::release
    }
    const Region* operator->() const { return region_; }
    const Region& operator*() const { return *region_; }

   private:
    friend class RegionReader;
    Pin(const Region* region, std::atomic<const Region*>& slot) : region_(region), slot_(&slot) {}

    const Region* region_;
    std::atomic<const Region*>* slot_;
  };

  explicit RegionReader(RegionTable& table);
  ~RegionReader();

  Result<Pin> pin(uint64_t key);

  // Also checks that the bytes may be touched with that right, and that touching them will not fault.
  Result<Pin> pin(uint64_t key, uint64_t address, uint64_t length, uint32_t right);

 private:
  friend class RegionTable;

  RegionTable& table_;
  std::atomic<const Region*> pinned_ = nullptr;
  std::array<std::shared_ptr<const Region>, 32> cache_;
};

}  // namespace weft::uct
