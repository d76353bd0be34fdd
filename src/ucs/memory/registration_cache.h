// Keeps registrations with a device for reuse, for as long as their pages stay where they were.
//
// Changes to mappings arrive in a queue, from the monitor or from invalidate(). Whoever takes the cache's lock to look
// something up applies them first. A thread of the cache's own does so too, and unpins, in case nobody calls. Producers
// never take that lock, so it is safe to allocate and free under it. Devices are called with it released.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "ucs/datastruct/list.h"
#include "ucs/memory/change_queue.h"
#include "ucs/memory/mapping_monitor.h"
#include "ucs/memory/registration_index.h"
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
  // The range is whole pages. `rights` are bits of the device's own. kNoMemory has the cache evict, and try again.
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
    Handle(Handle&& other) noexcept : entry_(std::exchange(other.entry_, nullptr)) {}
    Handle& operator=(Handle other) noexcept {
      std::swap(entry_, other.entry_);
      return *this;
    }
    ~Handle() {
      if (entry_ != nullptr) entry_->cache.release(*entry_);
    }

    explicit operator bool() const { return entry_ != nullptr; }
    Pinned& operator*() const { return *entry_->pinned; }

   private:
    friend class RegistrationCache;
    explicit Handle(Entry* entry) : entry_(entry) {}

    Entry* entry_ = nullptr;
  };

  RegistrationCache(const Options& options, const Log& log);
  RegistrationCache(const RegistrationCache&) = delete;
  RegistrationCache& operator=(const RegistrationCache&) = delete;
  ~RegistrationCache();

  // A registration that covers the range with at least those rights. What cannot be watched is pinned for this one use.
  Result<Handle> acquire(PinningDevice& device, const void* address, size_t length, uint32_t rights);

  // For a device that has refused a registration made outside the cache. False if no idle entry was left to evict.
  bool make_room(PinningDevice& device, size_t length);

  // For a device that closes before the cache does, once its handles are gone: unpins all that is left of it.
  void forget(PinningDevice& device);

  // It neither allocates nor waits for a thread that may, so it can be called from inside free() or munmap().
  void invalidate(const void* address, size_t length);

  [[nodiscard]] Counters counters() const;

  // Starts the monitor if need be. Null if it works; else why not, for as long as the cache lasts.
  const char* why_unusable();

 private:
  using Key = RegistrationIndex::Key;

  // It is in `pinning_` at first. Then it is in no list while it has users, and in `idle_` or `retired_` without any.
  struct Entry : Key, ListNode<> {
    Entry(const Key& key, RegistrationCache& owner) : Key(key), cache(owner) {}

    uint32_t users = 1;
    bool is_cached = false;
    bool has_changed = false;  // while it was being pinned
    RegistrationCache& cache;
    std::unique_ptr<Pinned> pinned;
    MappingMonitor::Watch watch;
  };

  void start();
  void run_janitor();

  Entry* use_cached(const Key& key);
  void release(Entry& entry);
  Result<Handle> acquire_slowly(const Key& key);
  bool wait_until_settled();
  Status pin(Entry& entry);
  void admit(Entry& entry);

  void apply_changes();
  void retire(Entry& entry);
  size_t evict(const PinningDevice* device, size_t bytes);
  void unpin_retired();

  const Options options_;
  const Log& log_;
  const uintptr_t page_mask_;
  std::atomic<MappingMonitor*> running_monitor_ = nullptr;

  mutable BiasedLock lock_;  // guards this group
  Counters counters_{};
  RegistrationIndex index_;
  List<Entry> idle_;  // the least recently used first
  List<Entry> pinning_;
  List<Entry> retired_;

  std::mutex unpinning_;                    // taken before lock_, and held until what was taken from `retired_` is gone
  std::atomic<bool> has_unpinned_ = false;  // since make_room() last returned: it may have been after the refusal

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

}  // namespace weft::ucs
