// A userfaultfd, and the thread that passes its events on to queues.
//
// Ranges are registered in write-protect mode with nothing protected, so no page fault ever comes here. What comes is
// munmap, a fixed mmap, brk, mremap, and madvise that discards pages. The kernel holds the thread that made such a call
// until its event has been read, and that thread may own any lock, malloc's among them. So the reader does nothing but
// read: it never allocates, and takes only the locks of the queues.
#pragma once

#include <atomic>

#include "ucs/datastruct/list.h"
#include "ucs/memory/change_queue.h"
#include "ucs/sys/descriptor.h"
#include "ucs/sys/service_thread.h"

namespace weft::ucs {

class MappingEvents {
 public:
  MappingEvents() = default;
  MappingEvents(const MappingEvents&) = delete;
  MappingEvents& operator=(const MappingEvents&) = delete;
  ~MappingEvents();

  // Ends by unmapping a page, to see that the kernel does all that is relied on here.
  Status start();

  // A subscriber's queue has a change by the time that the call which made it returns.
  void subscribe(ChangeQueue& queue);
  void unsubscribe(ChangeQueue& queue);
  void ring_subscribers();

  // False for memory that the kernel cannot watch, or that another userfaultfd has.
  [[nodiscard]] bool enable(AddressRange pages) const;
  void disable(AddressRange pages) const;

  // Whether the queues have every change that has begun. An address is free for reuse before its event is even sent,
  // so only the kernel can tell: this is a system call.
  [[nodiscard]] bool is_settled() const;

 private:
  Status open();
  Status test();
  void run();
  void pass_on_events();

  Descriptor fd_;
  Wakeup stop_;
  std::atomic<bool> is_stopping_ = false;
  Mutex mutex_;  // guards the list
  List<ChangeQueue> subscribers_;
  std::atomic<bool> has_seen_unsettled_ = false;
  ServiceThread reader_;
};

}  // namespace weft::ucs
