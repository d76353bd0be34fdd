// Hits, misses, eviction and invalidation.
#include "ucs/memory/registration_cache.h"

#include <sched.h>

#include "ucs/memory/mapping.h"

namespace weft::ucs {
namespace {

using namespace std::chrono_literals;

// About what a small registration costs.
constexpr Duration kPatienceWithUnmapping = 100us;

}  // namespace

RegistrationCache::RegistrationCache(const Options& options, const Log& log)
    : options_(options),
      log_(log),
      page_mask_(page_size() - 1),
      lock_(ThreadMode::kMulti, enable_heavy_fence(FenceScope::kProcess)) {}

RegistrationCache::~RegistrationCache() {
  is_stopping_ = true;
  changes_.ring();
  janitor_.join();
  evict(nullptr, SIZE_MAX);
  unpin_retired();
  if (monitor_ != nullptr) monitor_->unsubscribe(changes_);
}

const char* RegistrationCache::why_unusable() {
  if (!has_started_) {
    const std::lock_guard lock(starting_);
    if (!has_started_) (this->*start_)();
    has_started_ = true;
  }
  return unusable_ ? unusable_.message() : nullptr;
}

void RegistrationCache::start() {
  unusable_.capture(without_exceptions([this] {
    if (options_.monitor == Monitor::kOff) return fail(Status::kUnsupported, "the cache is turned off");
    if (options_.monitor == Monitor::kUserfaultfd) {
      monitor_ = WEFT_TRY(MappingMonitor::share());
      monitor_->subscribe(changes_);
    }
    WEFT_TRY(janitor_.start("weft-cache", [this] { run_janitor(); }));
    running_monitor_ = monitor_.get();
    return Status::kOk;
  }));
}

void RegistrationCache::run_janitor() {
  for (uint32_t rings = changes_.rings(); !is_stopping_; rings = changes_.rings()) {
    unpin_retired();
    changes_.wait(rings, monitor_ != nullptr ? monitor_->tidy() : kNever);
  }
}

Result<RegistrationCache::Handle> RegistrationCache::acquire(PinningDevice& device, const void* address, size_t length,
                                                             uint32_t rights) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const uintptr_t last = begin + length - 1;
  if (length == 0 || last < begin || (last | page_mask_) == UINTPTR_MAX) [[unlikely]]
    return fail(Status::kInvalid, "cannot register %zu bytes at %p: that is no range of memory", length, address);
  const Key key{&device, {begin & ~page_mask_, (last | page_mask_) + 1}, rights};

  // An entry that is admitted after the monitor was found missing here is newer than the caller's buffer.
  MappingMonitor* monitor = running_monitor_.load(std::memory_order_acquire);  // pairs with start
  if (monitor == nullptr || monitor->is_settled()) [[likely]] {
    const std::lock_guard lock(lock_);
    if (Entry* entry = changes_.has_changes() ? nullptr : use_cached(key)) [[likely]]
      return Handle(entry);
  }
  return acquire_slowly(key);
}

inline RegistrationCache::Entry* RegistrationCache::use_cached(const Key& key) {
  auto* entry = static_cast<Entry*>(index_.find(key));
  if (entry == nullptr) return nullptr;
  if (entry->users++ == 0) entry->unlink();
  ++counters_.hits;
  return entry;
}

void RegistrationCache::release(Entry& entry) {
  {
    const std::lock_guard lock(lock_);
    if (--entry.users != 0) return;
    if (entry.is_cached) return idle_.push_back(entry);
  }
  delete &entry;
}

[[gnu::noinline]] Result<RegistrationCache::Handle> RegistrationCache::acquire_slowly(const Key& key) {
  const char* const unusable = why_unusable();
  if (unusable != nullptr && options_.monitor != Monitor::kOff && !has_warned_.exchange(true)) {
    log_.warn("registrations are not cached, which slows large transfers: %s", unusable);
  }
  const bool may_hit = wait_until_settled();

  std::unique_lock lock(lock_);
  apply_changes();
  if (Entry* cached = may_hit ? use_cached(key) : nullptr) return Handle(cached);
  ++counters_.misses;
  std::unique_ptr<Entry> entry(new (std::nothrow) Entry(key, *this));
  if (entry == nullptr) return fail(Status::kNoMemory, "the heap is exhausted");

  // It is listed, then watched, then pinned, so a change cannot slip between the steps.
  pinning_.push_back(*entry);
  lock.unlock();
  bool may_keep = unusable == nullptr && options_.max_entries != 0 && key.range.length() <= options_.max_bytes;
  const Status status = without_exceptions([&] {
    if (may_keep && monitor_ != nullptr) {
      entry->watch = monitor_->watch(key.range);
      may_keep = entry->watch != nullptr;
    }
    return pin(*entry);
  });
  lock.lock();
  apply_changes();
  entry->unlink();
  if (status == Status::kOk && may_keep && !entry->has_changed) admit(*entry);
  if (!entry->is_cached) entry->watch.reset();
  const bool has_retired = !retired_.empty();
  lock.unlock();

  if (has_retired) unpin_retired();
  WEFT_TRY(status);
  return Handle(entry.release());
}

// While another thread is unmapping, an entry may stand for pages that have just gone. Pinning anew is always right.
bool RegistrationCache::wait_until_settled() {
  if (monitor_ == nullptr) return true;
  for (const Time deadline = after(kPatienceWithUnmapping); !monitor_->is_settled(); sched_yield()) {
    if (now() >= deadline) return false;
  }
  return true;
}

// Each refusal evicts twice as much as the one before. The last try follows an eviction that found nothing, as another
// thread may have made the room.
Status RegistrationCache::pin(Entry& entry) {
  auto* const address = reinterpret_cast<std::byte*>(entry.range.begin);
  for (size_t room = entry.range.length();;) {
    auto pinned = entry.device->pin(address, entry.range.length(), entry.rights);
    if (pinned.ok()) entry.pinned = std::move(*pinned);
    if (pinned.status() != Status::kNoMemory || room == 0) return pinned.status();
    room = make_room(*entry.device, room) ? 2 * room : 0;
  }
}

// Leaves the entry uncached if another thread was first, or if those in use fill the cache.
void RegistrationCache::admit(Entry& entry) {
  if (index_.find(entry) != nullptr) return;
  while (Key* needless = index_.find_within(entry)) retire(static_cast<Entry&>(*needless));
  while (index_.size() >= options_.max_entries || entry.range.length() > options_.max_bytes - index_.bytes()) {
    if (evict(nullptr, 1) == 0) return;
  }
  static_cast<void>(without_exceptions([&] {
    index_.insert(entry);
    entry.is_cached = true;
    return Status::kOk;
  }));
}

// Keys are the device's own, but the limit on locked memory is shared with the others.
bool RegistrationCache::make_room(PinningDevice& device, size_t length) {
  {
    const std::lock_guard lock(lock_);
    apply_changes();
    if (retired_.empty() && evict(&device, length) == 0) evict(nullptr, length);
  }
  unpin_retired();
  return has_unpinned_.exchange(false);
}

void RegistrationCache::forget(PinningDevice& device) {
  {
    const std::lock_guard lock(lock_);
    evict(&device, SIZE_MAX);
  }
  unpin_retired();
}

void RegistrationCache::invalidate(const void* address, size_t length) {
  if (length == 0 || !has_started_) return;
  changes_.open();
  changes_.push(AddressRange::of(address, length));
  changes_.close();
}

RegistrationCache::Counters RegistrationCache::counters() const {
  const BiasedLock::Borrowed borrowed(lock_);
  const_cast<RegistrationCache*>(this)->apply_changes();  // they have happened already
  Counters counters = counters_;
  counters.entries = index_.size();
  counters.bytes = index_.bytes();
  return counters;
}

void RegistrationCache::apply_changes() {
  changes_.drain([this](AddressRange range) {
    for (Entry& entry : pinning_) entry.has_changed = entry.has_changed || entry.range.overlaps(range);
    while (Key* stale = index_.find_overlapping(range)) {
      retire(static_cast<Entry&>(*stale));
      ++counters_.invalidations;
    }
  });
}

// One that is in use is unpinned by its last user.
void RegistrationCache::retire(Entry& entry) {
  index_.erase(entry);
  entry.is_cached = false;
  entry.watch.reset();
  if (entry.users == 0) retired_.push_back(entry);
}

// Retires the oldest idle entries of a device, or of any if it is null, until they come to `bytes`. Returns their size.
size_t RegistrationCache::evict(const PinningDevice* device, size_t bytes) {
  size_t evicted = 0;
  for (Entry& entry : idle_) {
    if (device != nullptr && entry.device != device) continue;
    retire(entry);
    ++counters_.evictions;
    evicted += entry.range.length();
    if (evicted >= bytes) break;
  }
  return evicted;
}

void RegistrationCache::unpin_retired() {
  const std::lock_guard unpinning(unpinning_);
  List<Entry> retired;
  {
    const BiasedLock::Borrowed borrowed(lock_);
    apply_changes();
    retired.take_all(retired_);
  }
  if (!retired.empty()) has_unpinned_ = true;
  while (const Entry* entry = retired.pop_front()) delete entry;
}

}  // namespace weft::ucs
