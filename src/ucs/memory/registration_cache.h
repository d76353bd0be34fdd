// Keeps registrations with a device for reuse, for as long as their pages stay where they were.
//
// Changes to mappings arrive in a queue, from the monitor or from invalidate(). Whoever takes the cache's lock to look
// something up applies them first. A thread of the cache's own does so too, and unpins, in case nobody calls. Producers
// never take that lock, so it is safe to allocate and free under it. Devices are called with it released.
//
// A hit only notes the time in its entry. Eviction puts the entries in order as it comes to them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "ucs/datastruct/list.h"
#include "ucs/memory/change_queue.h"
#include "ucs/memory/mapping.h"
#include "ucs/memory/mapping_monitor.h"
#include "ucs/memory/registration_index.h"
#include "ucs/memory/reuse_check.h"
#include "ucs/sync/biased_lock.h"
#include "ucs/sys/log.h"
#include "ucs/sys/service_thread.h"
#include "ucs/sys/status.h"

namespace weft::ucs {

// What a device made of a range. Destroying it undoes that: on any thread, so it may take no worker's lock.
struct Pinned {
  virtual ~Pinned() = default;
};

class PinningDevice {
 public:
  // For acquire(), the range is whole pages. `rights` are bits of the device's own. kNoMemory has the cache evict, and
  // try again.
  virtual Result<std::unique_ptr<Pinned>> pin(std::byte* address, size_t length, uint32_t rights) = 0;

 protected:
  ~PinningDevice() = default;
};

// One for each context, serving all its devices. Any thread may call it. It starts no thread until it is first used.
class RegistrationCache {
  struct Entry;

 public:
  enum class Monitor { kUserfaultfd, kCaller, kOff };

  struct Options {
    size_t max_entries;
    size_t max_bytes;
    Monitor monitor;
  };

  struct Counters {
    uint64_t hits, misses, evictions, invalidations, entries, bytes;
  };

  // Keeps a registration alive. Empty when default-made or moved from. It must not outlive the cache.
  class Handle {
   public:
    Handle() = default;
    Handle(Handle&& other) noexcept : cache_(other.cache_), entry_(std::exchange(other.entry_, nullptr)) {}
    Handle& operator=(Handle other) noexcept {
      std::swap(cache_, other.cache_);
      std::swap(entry_, other.entry_);
      return *this;
    }
    ~Handle() {
      if (entry_ != nullptr) cache_->release(*entry_);
    }

    explicit operator bool() const { return entry_ != nullptr; }
    Pinned& operator*() const { return *entry_->pinned; }

   private:
    friend class RegistrationCache;
    Handle(RegistrationCache* cache, Entry* entry) : cache_(cache), entry_(entry) {}

    RegistrationCache* cache_ = nullptr;
    Entry* entry_ = nullptr;
  };

  RegistrationCache(const Options& options, const Log& log);
  RegistrationCache(const RegistrationCache&) = delete;
  RegistrationCache& operator=(const RegistrationCache&) = delete;
  ~RegistrationCache();

  // A registration that covers the range with at least those rights. What cannot be watched is pinned for this one use.
  Result<Handle> acquire(PinningDevice& device, const void* address, size_t length, uint32_t rights);

  // Pins exactly this range, outside the cache. It starts no thread, but evicts and tries again as acquire() does.
  Result<std::unique_ptr<Pinned>> pin_uncached(PinningDevice& device, std::byte* address, size_t length,
                                               uint32_t rights);

  // For a device that closes before the cache does, once its handles are gone: unpins all that is left of it.
  void forget(PinningDevice& device);

  // It neither allocates nor waits for a thread that may, so it can be called from inside free() or munmap().
  void invalidate(const void* address, size_t length);

  [[nodiscard]] Counters counters() const;

  // Starts the monitor if need be. Null if it works; else why not, for as long as the cache lasts.
  const char* why_unusable();

 private:
  using Key = RegistrationIndex::Key;

  using ByAge = std::map<uint64_t, Entry*>;

  // All that a hit touches: one cache line.
  struct HotPart : Key {
    enum class State : uint8_t {
      kUncached,
      kFiled,     // cached, and in `by_age_`
      kSetAside,  // cached, but eviction found it in use: its last user files it again
    };

    explicit HotPart(const Key& key) : Key(key) {}

    std::unique_ptr<Pinned> pinned;
    uint64_t last_used = 0;
    uint32_t users = 1;
    State state = State::kUncached;
  };

  // It is in the list `pinning_` at first, and in `retired_` at last unless it is in use then.
  struct alignas(kCacheLine) Entry : HotPart, ListNode<> {
    using HotPart::HotPart;

    bool has_changed = false;  // while it was being pinned
    uint64_t filed_at = 0;
    ByAge::node_type place;  // while it is set aside
    MappingMonitor::Watch watch;
  };

  void start();
  void run_janitor();

  Entry* try_hit(const Key& key);
  Entry* use(Key* cached);
  void release(Entry& entry);
  void release_slowly(Entry& entry);
  [[gnu::noinline]] Result<Entry*> acquire_slowly(PinningDevice& device, const void* address, size_t length,
                                                  uint32_t rights);
  Result<Entry*> miss(const Key& key, bool may_keep, std::unique_lock<BiasedLock>& lock);
  bool wait_until_settled(AddressRange pages);
  bool make_room(PinningDevice& device, size_t length);
  void admit(Entry& entry);

  void file(Entry& entry, ByAge::node_type place);
  void apply_changes();
  void retire(Entry& entry);
  size_t evict(const PinningDevice* device, size_t bytes);
  void unpin_retired();

  const Options options_;
  const Log& log_;
  const uintptr_t page_mask_ = ~(page_size() - 1);  // keeps the start of a page
  ReuseCheck reuse_check_;

  mutable BiasedLock lock_;  // guards this group
  Counters counters_{};
  RegistrationIndex index_;
  uint64_t clock_ = 0;  // ticks with each hit and each admission
  uint64_t admissions_ = 0;
  ByAge by_age_;  // by `filed_at`, which may lag behind `last_used`
  List<Entry> pinning_;
  List<Entry> retired_;

  std::mutex unpinning_;  // taken before lock_, and held until what was taken from `retired_` is gone

  // A module calls acquire() in its own copy of this code. Through this pointer, the threads and the process's monitor
  // are those of the copy that made the cache.
  void (RegistrationCache::*const start_)() = &RegistrationCache::start;
  std::mutex starting_;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> has_warned_ = false;
  std::atomic<bool> is_stopping_ = false;
  Failure unusable_;
  std::shared_ptr<MappingMonitor> monitor_;
  ServiceThread janitor_;
  ChangeQueue changes_;
};

[[gnu::always_inline]] inline Result<RegistrationCache::Handle> RegistrationCache::acquire(PinningDevice& device,
                                                                                           const void* address,
                                                                                           size_t length,
                                                                                           uint32_t rights) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  Entry* entry = begin + length > begin ? try_hit({&device, {begin & page_mask_, begin + length}, rights}) : nullptr;
  if (entry == nullptr) [[unlikely]]
    entry = WEFT_TRY(acquire_slowly(device, address, length, rights));
  return Handle(this, entry);
}

// For the thread that the lock is biased to, when nothing has changed. It makes no call.
[[gnu::always_inline]] inline RegistrationCache::Entry* RegistrationCache::try_hit(const Key& key) {
  if (!reuse_check_.rules_out(key.range)) [[unlikely]]
    return nullptr;
  auto* seat = lock_.try_biased();
  if (seat == nullptr) [[unlikely]]
    return nullptr;
  Entry* entry = nullptr;
  if (!changes_.has_changes()) [[likely]] {
    if (Key* cached = index_.find_at_once(key)) [[likely]]
      entry = use(cached);
  }
  seat->leave();
  return entry;
}

inline RegistrationCache::Entry* RegistrationCache::use(Key* cached) {
  auto* entry = static_cast<Entry*>(cached);
  entry->last_used = ++clock_;
  ++entry->users;
  return entry;
}

inline void RegistrationCache::release(Entry& entry) {
  if (auto* seat = lock_.try_biased()) [[likely]] {
    if (entry.state == Entry::State::kFiled) [[likely]] {
      --entry.users;
      return seat->leave();
    }
    seat->leave();
  }
  release_slowly(entry);
}

}  // namespace weft::ucs
