// The memory domain of shm: allocations that peers can map, and the ledger that tells them what is still registered.
#pragma once

#include <linux/futex.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ucs/memory/mapping.h"
#include "uct/base/transport.h"
#include "uct/shm/layout.h"

namespace weft::uct::shm {

class Domain final : public MemoryDomain {
 public:
  Domain(ucs::SharedSegment ledger, uint64_t first_stamp);
  static Result<std::unique_ptr<Domain>> create();

  Result<std::unique_ptr<Allocation>> allocate(size_t length) override;
  Result<std::unique_ptr<Registration>> register_region(const Region& region,
                                                        const weft_memory_params_t& params) override;

  // The allocation with that stamp; null if it has been freed.
  std::shared_ptr<const ucs::SharedSegment> find_segment(uint64_t stamp);

  // Ties the ledger's life word to the calling thread, which must end before the domain does.
  void watch_over_process();

  [[nodiscard]] int ledger_fd() const { return ledger_.fd.get(); }

 private:
  class SharedAllocation;
  class StampedRegion;

  struct Segment {
    std::shared_ptr<const ucs::SharedSegment> memory;
    Stamp stamp;
  };

  [[nodiscard]] Ledger& ledger() const { return *ledger_.mapping.at<Ledger>(); }
  Result<Stamp> issue_stamp();
  void revoke(const Stamp& stamp);

  ucs::SharedSegment ledger_;
  robust_list_head robust_head_{};
  robust_list robust_entry_{};

  std::mutex mutex_;
  uint64_t next_stamp_;  // starts at random, so that another process's key matches nothing here
  uint32_t slots_used_ = 0;
  std::vector<uint32_t> free_slots_;
  std::map<const std::byte*, Segment, std::greater<>> segments_;  // by address, downward
};

}  // namespace weft::uct::shm
