// Rules out, with no system call, that an address has been reused ahead of the event of its unmapping.
//
// The kernel frees an address first, and then holds the thread that unmapped it until the event is read. So it takes a
// second thread to reuse the address too soon. Even that cannot below the break, where only brk hands out addresses,
// and its callers take turns.
#pragma once

#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>

#include "ucs/memory/address_space.h"
#include "ucs/sys/service_thread.h"

namespace weft::ucs {

class ReuseCheck {
 public:
  // Where the caller reports changes, it does so in time.
  explicit ReuseCheck(bool trusts_everything)
      : safe_begin_(trusts_everything ? 0 : getauxval(AT_PHDR)), safe_end_(trusts_everything ? UINTPTR_MAX : 0) {}

  [[nodiscard]] bool rules_out(AddressRange pages) const {
    if (!has_seen_threads_.load(std::memory_order_relaxed) && census_.application_has_one_thread()) [[likely]]
      return true;
    return AddressRange{safe_begin_, safe_end_.load(std::memory_order_relaxed)}.contains(pages);
  }

  // Call it before caching anything. A second thread counts for good, as one that ends unmaps stacks after it has left
  // the census.
  void refresh() {
    if (!has_seen_threads_ && !census_.application_has_one_thread()) has_seen_threads_ = true;
    const auto heap_end = reinterpret_cast<uintptr_t>(sbrk(0));
    if (heap_end != UINTPTR_MAX && heap_end > safe_end_) safe_end_ = heap_end;
  }

 private:
  const ThreadCensus census_;
  std::atomic<bool> has_seen_threads_ = false;
  const uintptr_t safe_begin_;  // the program's image, which the heap follows
  std::atomic<uintptr_t> safe_end_;
};

}  // namespace weft::ucs
