// Allocates memory that peers can map, and keeps the ledger.
#include "uct/shm/domain.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "ucs/sys/random.h"
#include "uct/base/context.h"
#include "uct/base/region.h"
#include "uct/shm/shm.h"

namespace weft::uct::shm {
namespace {

constexpr uint32_t kSlotsPerGrowth = 512;

}  // namespace

class Domain::SharedAllocation final : public Allocation {
 public:
  SharedAllocation(Domain& domain, std::byte* pages) : domain_(domain) { data = pages; }

  ~SharedAllocation() override {
    std::unique_lock lock(domain_.mutex_);
    const auto segment = domain_.segments_.extract(data);
    if (segment) domain_.revoke(segment.mapped().stamp);
    lock.unlock();  // before the unmapping, which takes a while
  }

 private:
  Domain& domain_;
};

class Domain::StampedRegion final : public Registration {
 public:
  explicit StampedRegion(Domain& domain) : domain_(domain) {}

  ~StampedRegion() override {
    const std::lock_guard lock(domain_.mutex_);
    domain_.revoke(part.region);
  }

  bool add_key_parts(EnvelopeWriter& key) const override {
    if (share) return key.add_part(kCode, ucs::bytes_of(GpuKeyPart{part.region, part.address, *share}));
    return key.add_part(kCode, ucs::bytes_of(part));
  }

  KeyPart part{};
  std::optional<GpuShare> share;

 private:
  Domain& domain_;
};

Domain::Domain(ucs::SharedSegment ledger, uint64_t first_stamp)
    : MemoryDomain(kCode), ledger_(std::move(ledger)), next_stamp_(first_stamp) {}

Result<std::unique_ptr<Domain>> Domain::create() {
  const uint64_t first_stamp = WEFT_TRY(ucs::random_value<uint64_t>()) / 2 + 1;  // so that it never comes round to zero
  return std::make_unique<Domain>(WEFT_TRY(ucs::SharedSegment::create("weft-ledger", sizeof(Ledger), 1)), first_stamp);
}

// This replaces the list that libc registered for the thread, which takes no robust mutex of its own. Where the call is
// denied, the word stays clear, and peers learn of a death from the socket alone.
void Domain::watch_over_process() {
  ledger().life.store(gettid(), std::memory_order_relaxed);
  robust_entry_.next = &robust_head_.list;
  robust_head_.list.next = &robust_entry_;
  robust_head_.futex_offset =
      long(reinterpret_cast<uintptr_t>(&ledger().life) - reinterpret_cast<uintptr_t>(&robust_entry_));
  syscall(SYS_set_robust_list, &robust_head_, sizeof robust_head_);
}

Result<Stamp> Domain::issue_stamp() {
  if (free_slots_.empty()) {
    if (slots_used_ == Ledger::kSlots)
      return fail(Status::kNoMemory, "all %zu places in the ledger are taken", Ledger::kSlots);
    if (slots_used_ % kSlotsPerGrowth == 0) {
      const uint32_t backed = slots_used_ + kSlotsPerGrowth;
      WEFT_TRY(ledger_.reserve(offsetof(Ledger, stamps) + slots_used_ * sizeof(uint64_t),
                               kSlotsPerGrowth * sizeof(uint64_t)));
      if (free_slots_.capacity() < backed) free_slots_.reserve(size_t{2} * backed);  // so that revoke cannot fail
      ledger().slots_backed.store(backed, std::memory_order_relaxed);
    }
    free_slots_.push_back(slots_used_++);
  }
  const Stamp stamp{free_slots_.back(), next_stamp_++};
  free_slots_.pop_back();
  ledger().stamps[stamp.slot].store(stamp.value, std::memory_order_relaxed);  // whatever carries the key orders it
  return stamp;
}

void Domain::revoke(const Stamp& stamp) {
  if (stamp.value == 0) return;
  ledger().stamps[stamp.slot].store(0, std::memory_order_relaxed);
  free_slots_.push_back(stamp.slot);
}

Result<std::unique_ptr<MemoryDomain::Allocation>> Domain::allocate(size_t length) {
  auto memory =
      std::make_shared<ucs::SharedSegment>(WEFT_TRY(ucs::SharedSegment::create("weft-memory", length, length)));
  auto allocation = std::make_unique<SharedAllocation>(*this, memory->mapping.data());
  const std::lock_guard lock(mutex_);
  Segment& segment = segments_[allocation->data] = {std::move(memory), {}};
  segment.stamp = WEFT_TRY(issue_stamp());
  return allocation;
}

Result<std::unique_ptr<MemoryDomain::Registration>> Domain::register_region(const Region& region,
                                                                            const weft_memory_params_t& /*params*/) {
  auto stamped = std::make_unique<StampedRegion>(*this);
  if (region.gpu() != nullptr) stamped->share = region.context().gpus().share(region.memory());
  const std::lock_guard lock(mutex_);
  Result<Stamp> stamp = issue_stamp();
  if (!stamp.ok()) return Status::kUnsupported;
  KeyPart& part = stamped->part;
  part.region = *stamp;
  part.address = reinterpret_cast<uintptr_t>(region.data());

  if (const auto below = segments_.lower_bound(region.data()); below != segments_.end()) {
    const Range whole{.origin = reinterpret_cast<uintptr_t>(below->first),
                      .length = below->second.memory->mapping.size()};
    if (whole.covers(part.address, region.range().length)) {
      part.segment = below->second.stamp;
      part.segment_offset = part.address - whole.origin;
    }
  }
  return stamped;
}

std::shared_ptr<const ucs::SharedSegment> Domain::find_segment(uint64_t stamp) {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, segment] : segments_) {
    if (segment.stamp.value == stamp) return segment.memory;
  }
  return nullptr;
}

}  // namespace weft::uct::shm
