// Decides which of the process's memory is registered with userfaultfd.
//
// Only private anonymous memory is watched. The pages of a file, a memfd or a SysV segment can go with no event: by
// truncation, a punched hole, shmdt, or another process's madvise.
//
// The kernel's areas are registered whole. Registering a part would split one, which uses up vm.max_map_count and makes
// the application's own mremap fail. For the same reason they are unregistered by a sweep that asks the kernel where
// they are now, as they grow and move. The sweep comes a while after the last watch has ended, since the next buffer is
// likely to lie in the same area.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "ucs/memory/mapping_events.h"

namespace weft::ucs {

class MappingMonitor {
  struct Area;
  struct EndWatch {
    void operator()(Area* area) const;
  };

 public:
  // While it lasts, subscribers hear of changes to its range: of the first one, at least.
  using Watch = std::unique_ptr<Area, EndWatch>;

  // An area can belong to one userfaultfd only, so a process has one monitor, for as long as anyone holds it.
  static Result<std::shared_ptr<MappingMonitor>> share();

  // A subscriber calls tidy() whenever its queue rings, and at the time that tidy() returns.
  void subscribe(ChangeQueue& queue) { events_.subscribe(queue); }
  void unsubscribe(ChangeQueue& queue);
  Time tidy();

  // Null if the range cannot be watched.
  Watch watch(AddressRange pages);

  // Whether the queues have every change that has begun. It is a system call.
  [[nodiscard]] bool is_settled() const { return events_.is_settled(); }

  ~MappingMonitor() { events_.unsubscribe(changes_); }

 private:
  // Addresses that are registered, or may be.
  struct Area {
    Area(MappingMonitor& owner, AddressRange addresses) : monitor(owner), range(addresses) {}

    MappingMonitor& monitor;
    const AddressRange range;
    std::atomic<size_t> watches = 0;  // grows only under the mutex
  };

  MappingMonitor() = default;

  Area* find_intact(AddressRange pages);
  Area* add_intact(AddressRange pages);
  Area& remember(AddressRange range);
  void distrust(AddressRange range);
  void catch_up();
  void request_sweep();
  Status sweep();

  std::atomic<bool> wants_sweep_ = false;
  MappingEvents events_;

  std::mutex mutex_;  // guards what follows
  std::list<Area> areas_;
  std::map<uintptr_t, Area*> intact_;  // by their ends: those that are wholly registered. They do not overlap.
  Time sweep_time_ = kNever;
  size_t news_until_sweep_ = 0;
  bool is_map_crowded_ = false;
  ChangeQueue changes_;
};

}  // namespace weft::ucs
