// Keeps what is costly to make of a GPU allocation: a mapping of a peer's, or a registration with a device.
//
// Nothing tells of the freeing of GPU memory. So entries go by the allocation's id, and a stale one is never found. It
// leaves when its addresses turn up under another id, or when it is the oldest. Any thread may call it.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

#include "ucs/config/settings.h"
#include "uct/base/common.h"
#include "uct/base/gpu/settings.h"

namespace weft::uct {

struct AllocationKey {
  bool operator==(const AllocationKey&) const = default;

  uint64_t space;  // in which ids and addresses mean something
  uint64_t id;
  uint64_t base;
  uint64_t size;
  uint64_t variant;  // one allocation can have several entries
};

template <class Value>
class AllocationCache {
 public:
  using Shared = std::shared_ptr<const Value>;

  explicit AllocationCache(const ucs::Settings& settings)
      : max_entries_(settings.get(kGpuCacheEntries)), max_bytes_(settings.get(kGpuCacheSize)) {}

  // `make()` gives a Result with a new value. A refusal is kept too, unless it is a shortage.
  template <class Make>
  Result<Shared> acquire(const AllocationKey& key, Make make) {
    const std::lock_guard lock(mutex_);
    if (const auto found = std::ranges::find(entries_, key, &Entry::key); found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->result();
    }
    entries_.remove_if([&](const Entry& old) { return has_replaced(key, old.key); });
    auto made = make();
    if (made.status() == Status::kNoMemory && !entries_.empty()) {
      entries_.clear();
      made = make();
    }
    if (made.status() == Status::kNoMemory) return made.status();

    Entry& entry = entries_.emplace_front(Entry{key, made.ok() ? Shared(std::move(*made)) : nullptr, {}});
    entry.refusal.capture(made.status());
    Result<Shared> result = entry.result();
    trim();
    return result;
  }

  void forget(uint64_t space) {
    const std::lock_guard lock(mutex_);
    entries_.remove_if([&](const Entry& entry) { return entry.key.space == space; });
  }

 private:
  struct Entry {
    Result<Shared> result() const { return refusal ? Result<Shared>(refusal.raise()) : value; }

    AllocationKey key;
    Shared value;  // its users keep it beyond the entry
    ucs::Failure refusal;
  };

  static bool has_replaced(const AllocationKey& key, const AllocationKey& old) {
    return old.space == key.space && old.id != key.id && old.base < key.base + key.size &&
           key.base < old.base + old.size;
  }

  void trim() {
    uint64_t bytes = 0;
    auto last = entries_.begin();
    for (size_t count = 0; last != entries_.end() && count < max_entries_; ++count, ++last) {
      if (count != 0 && last->value != nullptr) bytes += last->key.size;
      if (bytes > max_bytes_) break;
    }
    entries_.erase(last, entries_.end());
  }

  const size_t max_entries_;
  const uint64_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the last used first
};

}  // namespace weft::uct
