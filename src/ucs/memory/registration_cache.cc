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

      reuse_check_(options.monitor != Monitor::kUserfaultfd),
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
    return janitor_.start("weft-cache", [this] { run_janitor(); });
  }));
}

void RegistrationCache::run_janitor() {
  for (uint32_t rings = changes_.rings(); !is_stopping_; rings = changes_.rings()) {
    unpin_retired();
    changes_.wait(rings, monitor_ != nullptr ? monitor_->tidy() : kNever);
  }
}

void RegistrationCache::release_slowly(Entry& entry) {
  {
    const std::lock_guard lock(lock_);
    if (--entry.users != 0 || entry.state == Entry::State::kFiled) return;
    if (entry.state == Entry::State::kSetAside) return file(entry, std::move(entry.place));
  }
  delete &entry;
}

Result<RegistrationCache::Entry*> RegistrationCache::acquire_slowly(PinningDevice& device, const void* address,
                                                                    size_t length, uint32_t rights) {
  const AddressRange bytes = AddressRange::of(address, length);
  if (length == 0 || bytes.end > page_mask_) {
    return fail(Status::kInvalid, "cannot register %zu bytes at %p: that is no range of memory", length, address);
  }
  const Key key{&device, {bytes.begin & page_mask_, (bytes.end + ~page_mask_) & page_mask_}, rights};

  const char* const unusable = why_unusable();
  if (unusable != nullptr && options_.monitor != Monitor::kOff && !has_warned_.exchange(true)) {
    log_.warn("registrations are not cached, which slows large transfers: %s", unusable);
  }
  const bool may_hit = wait_until_settled(key.range);

  std::unique_lock lock(lock_);
  apply_changes();
  if (Key* cached = may_hit ? index_.find(key) : nullptr) return use(cached);
  return miss(key, unusable == nullptr && options_.max_entries != 0 && key.range.length() <= options_.max_bytes, lock);
}

Result<RegistrationCache::Entry*> RegistrationCache::miss(const Key& key, bool may_keep,
                                                          std::unique_lock<BiasedLock>& lock) {
  ++counters_.misses;
  std::unique_ptr<Entry> entry(new (std::nothrow) Entry(key));
  if (entry == nullptr) return fail(Status::kNoMemory, "the heap is exhausted");

  // It is listed, then watched, then pinned, so a change cannot slip between the steps.
  pinning_.push_back(*entry);
  lock.unlock();
  const Status status = without_exceptions([&] {
    if (may_keep && monitor_ != nullptr) {
      entry->watch = monitor_->watch(key.range);
      may_keep = entry->watch != nullptr;
    }
    auto* const address = reinterpret_cast<std::byte*>(key.range.begin);
    entry->pinned = WEFT_TRY(pin_uncached(*key.device, address, key.range.length(), key.rights));
    return Status::kOk;
  });
  lock.lock();
  apply_changes();
  entry->unlink();
  if (status == Status::kOk && may_keep && !entry->has_changed) admit(*entry);
  if (entry->state == Entry::State::kUncached) entry->watch.reset();
  const bool has_retired = !retired_.empty();
  lock.unlock();

  if (has_retired) unpin_retired();
  WEFT_TRY(status);
  return entry.release();
}

// While another thread is unmapping, an entry may stand for pages that have just gone. Pinning anew is always right.
bool RegistrationCache::wait_until_settled(AddressRange pages) {
  reuse_check_.refresh();
  if (monitor_ == nullptr || reuse_check_.rules_out(pages) || monitor_->is_settled()) return true;
  for (const Time deadline = after(kPatienceWithUnmapping); !monitor_->is_settled(); sched_yield()) {
    if (now() >= deadline) return false;
  }
  return true;
}

// Each refusal evicts twice as much as the one before. The last try follows an eviction that found nothing, as another
// thread may have made the room.
Result<std::unique_ptr<Pinned>> RegistrationCache::pin_uncached(PinningDevice& device, std::byte* address,
                                                                size_t length, uint32_t rights) {
  for (size_t room = length;; room = make_room(device, room) ? 2 * room : 0) {
    auto pinned = device.pin(address, length, rights);
    if (pinned.status() != Status::kNoMemory || room == 0) return pinned;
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
    ByAge::node_type place = ByAge{{0, &entry}}.extract(0);
    index_.insert(entry);
    ++admissions_;
    entry.last_used = ++clock_;
    file(entry, std::move(place));
    return Status::kOk;
  }));
}

// False if there was nothing to unpin. The device's own go first: it may lack keys, and not locked memory.
bool RegistrationCache::make_room(PinningDevice& device, size_t length) {
  std::unique_lock lock(lock_);
  apply_changes();
  const bool has_retired = !retired_.empty() || evict(&device, length) != 0 || evict(nullptr, length) != 0;
  lock.unlock();
  unpin_retired();
  return has_retired;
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
  counters.hits = clock_ - admissions_;
  counters.entries = index_.size();
  counters.bytes = index_.bytes();
  return counters;
}

void RegistrationCache::file(Entry& entry, ByAge::node_type place) {
  place.key() = entry.filed_at = entry.last_used;
  by_age_.insert(std::move(place));
  entry.state = Entry::State::kFiled;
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
  if (entry.state == Entry::State::kFiled) by_age_.erase(entry.filed_at);
  entry.state = Entry::State::kUncached;
  entry.watch.reset();
  if (entry.users == 0) retired_.push_back(entry);
}

// Retires the oldest idle entries of a device, or of any if it is null, until they come to `bytes`. Returns their size.
size_t RegistrationCache::evict(const PinningDevice* device, size_t bytes) {
  size_t evicted = 0;
  uint64_t age = 0;
  for (auto next = by_age_.begin(); next != by_age_.end(); next = by_age_.upper_bound(age)) {
    age = next->first;
    Entry& entry = *next->second;
    if (entry.users != 0) {
      entry.place = by_age_.extract(next);
      entry.state = Entry::State::kSetAside;
    } else if (entry.last_used != age) {
      file(entry, by_age_.extract(next));
    } else if (device == nullptr || entry.device == device) {
      retire(entry);
      ++counters_.evictions;
      evicted += entry.range.length();
      if (evicted >= bytes) break;
    }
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
  while (const Entry* entry = retired.pop_front()) delete entry;
}

}  // namespace weft::ucs
