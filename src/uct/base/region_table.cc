// Registers, allocates and releases memory.
#include "uct/base/region_table.h"

#include <thread>

#include "ucs/sys/random.h"
#include "ucs/sys/text.h"
#include "uct/base/context.h"

namespace weft::uct {
namespace {

struct PrivatePages final : MemoryDomain::Allocation {
  explicit PrivatePages(ucs::Mapping pages) : mapping(std::move(pages)) { data = mapping.data(); }
  ucs::Mapping mapping;
};

Result<MemoryInfo> examine(const Gpus& gpus, const void* data, size_t length, const weft_memory_params_t& params) {
  if (length > UINTPTR_MAX - reinterpret_cast<uintptr_t>(data)) {
    return fail(Status::kInvalid, "cannot register %zu bytes at %p: they pass the end of the address space", length,
                data);
  }
  const MemoryInfo memory = WEFT_TRY(gpus.locate(data, length, MemoryType(params.type)));
  if (memory.gpu != nullptr && params.atomics_device != nullptr) {
    return fail(Status::kUnsupported, "%s cannot have an atomics_device: its GPU does them", to_string(memory.type));
  }
  if (memory.gpu != nullptr || (params.flags & WEFT_MEMORY_UNPINNED) != 0) return memory;
  if (length <= PTRDIFF_MAX && ucs::is_mapped(data, length)) return memory;
  return fail(Status::kInvalid,
              "cannot register %zu bytes at %p: they are not all mapped. A range with holes needs "
              "WEFT_MEMORY_UNPINNED",
              length, data);
}

// Looking at every page would cost as much as pinning them. The first tells of a constant or a read-only mapping.
Result<uint16_t> grant_access(const void* data, size_t length, const weft_memory_params_t& params, bool is_on_host) {
  constexpr uint32_t kWriting = WEFT_ACCESS_LOCAL_WRITE | WEFT_ACCESS_REMOTE_WRITE | WEFT_ACCESS_REMOTE_ATOMIC;
  const uint32_t access = (params.access == 0 ? uint32_t{WEFT_ACCESS_ALL} : params.access) | WEFT_ACCESS_LOCAL_READ;
  const bool is_checked =
      is_on_host && (access & kWriting) != 0 && length != 0 && (params.flags & WEFT_MEMORY_UNPINNED) == 0;
  if (!is_checked || ucs::is_accessible(data, 1, true)) return uint16_t(access);
  if (params.access == 0) return uint16_t(access & ~kWriting);
  return fail(Status::kInvalid,
              "cannot register %zu bytes at %p for writing: they are read-only, or a device's mapping", length, data);
}

}  // namespace

Result<Region*> RegionTable::add(Context& context, void* data, size_t length, const weft_memory_params_t& params,
                                 std::string_view sole_device) {
  const MemoryInfo memory = WEFT_TRY(examine(context.gpus(), data, length, params));
  const uint16_t access = WEFT_TRY(grant_access(data, length, params, memory.gpu == nullptr));
  const auto address = reinterpret_cast<uintptr_t>(data);
  const Range range{.key = params.key,
                    .origin = (params.flags & WEFT_MEMORY_ZERO_BASED) != 0 ? 0 : address,
                    .length = length,
                    .access = access,
                    .flags = uint16_t(params.flags | unsigned(memory.type) << Range::kTypeShift),
                    .misalignment = uint32_t(address % 8)};
  auto region = std::make_shared<Region>(context, static_cast<std::byte*>(data), range, memory);
  region->sole_device_ = sole_device;
  for (MemoryDomain* domain : domains_) {
    auto registration = domain->register_region(*region, params);
    if (registration.status() == Status::kUnsupported) continue;
    region->registrations_.push_back({domain->code(), WEFT_TRY(std::move(registration))});
    if (auto* added = region->registrations_.back().registration.get(); added->does_atomics()) region->atomics_ = added;
  }
  if (params.atomics_device != nullptr) {
    if (region->atomics_ == nullptr) {
      return fail(Status::kUnsupported, "no device in use is named \"%s\" and has atomics: see weft_info -d",
                  ucs::printable(params.atomics_device).c_str());
    }
    region->range_.flags |= Range::kDeviceAtomics;
  }

  const std::lock_guard lock(mutex_);
  if ((params.flags & WEFT_MEMORY_CHOSEN_KEY) == 0) region->range_.key = WEFT_TRY(fresh_key());
  if (regions_.emplace(region->range_.key, region).second) return region.get();
  return fail(Status::kExists, "key %" PRIu64 " is already in use in this context", params.key);
}

Result<uint64_t> RegionTable::fresh_key() {
  if (random_keys_left_ == 0) {
    random_keys_ = WEFT_TRY(ucs::random_value<decltype(random_keys_)>());
    random_keys_left_ = random_keys_.size();
  }
  return random_keys_[--random_keys_left_];
}

Result<Region*> RegionTable::allocate(Context& context, size_t length, const weft_memory_params_t& params) {
  if (length > PTRDIFF_MAX)
    return fail(Status::kNoMemory, "cannot allocate %zu bytes: no machine has that much", length);
  const auto type = MemoryType(params.type);
  auto allocation =
      WEFT_TRY(is_on_gpu(type) ? context.gpus().allocate(type, params.gpu, length)
                               : allocate_pages(ucs::align_up(std::max<size_t>(length, 1), ucs::page_size())));
  Region* region = WEFT_TRY(add(context, allocation->data, length, params));
  region->allocation_ = std::move(allocation);
  return region;
}

Result<std::unique_ptr<MemoryDomain::Allocation>> RegionTable::allocate_pages(size_t length) {
  ucs::Failure passed_over;
  for (MemoryDomain* domain : domains_) {
    auto allocation = domain->allocate(length);
    if (allocation.ok()) return allocation;
    if (allocation.status() != Status::kUnsupported) passed_over.capture(allocation.status());
  }
  auto pages = std::make_unique<PrivatePages>(WEFT_TRY(ucs::Mapping::anonymous(length)));
  if (passed_over) log_.info("allocating private memory, which peers cannot map: %s", passed_over.message());
  return pages;
}

void RegionTable::release(Region& region) {
  std::shared_ptr<Region> keep;  // caches may hold the empty shell for longer
  {
    const std::lock_guard lock(mutex_);
    keep = std::move(regions_.extract(region.range_.key).mapped());
  }
  region.life_.store(0);  // sequentially consistent with RegionReader::pin: it sees this, or we see its pin
  {
    const std::lock_guard lock(readers_mutex_);
    for (const RegionReader& reader : readers_) {
      while (reader.pinned_.load() == &region) std::this_thread::yield();
    }
  }
  region.finish_gpu_work();
  region.registrations_.clear();
  region.allocation_.reset();
}

std::shared_ptr<const Region> RegionTable::find(uint64_t key) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(key);
  return found == regions_.end() ? nullptr : found->second;
}

RegionReader::RegionReader(RegionTable& table) : table_(table) {
  const std::lock_guard lock(table_.readers_mutex_);
  table_.readers_.push_back(*this);
}

RegionReader::~RegionReader() {
  const std::lock_guard lock(table_.readers_mutex_);
  unlink();
}

Result<RegionReader::Pin> RegionReader::pin(uint64_t key) {
  // Chosen keys may all be multiples of the cache's size, as addresses are.
  std::shared_ptr<const Region>& cached = cache_[(key * ucs::kGoldenRatio >> 32) % cache_.size()];
  if (!cached || cached->range().key != key || cached->life().load(std::memory_order_relaxed) != Region::kAlive) {
    cached = table_.find(key);
  }
  if (cached) {
    pinned_.store(cached.get());
    Pin pin(cached.get(), pinned_);
    if (cached->life().load() == Region::kAlive) return pin;
  }
  return fail(Status::kAccess, "key 0x%" PRIx64 " is unknown: it was released, or belongs to another process", key);
}

Result<RegionReader::Pin> RegionReader::pin(uint64_t key, uint64_t address, uint64_t length, uint32_t right) {
  Pin region = WEFT_TRY(pin(key));
  WEFT_TRY(region->range().check(address, length, right));
  if (region->may_have_holes() && !ucs::is_accessible(region->at(address), length, right != WEFT_ACCESS_REMOTE_READ)) {
    return fail(Status::kAccess, "%" PRIu64 " bytes at 0x%" PRIx64 " are not all mapped, or are protected", length,
                address);
  }
  return region;
}

}  // namespace weft::uct
