// The process's monitor, and its record of registered areas.
#include "ucs/memory/mapping_monitor.h"

#include <pthread.h>

#include <new>
#include <optional>

namespace weft::ucs {
namespace {

using namespace std::chrono_literals;

constexpr Duration kSweepDelay = 1s;
// A sweep also comes after this many new records, or an eighth of the process's areas if that is more.
constexpr size_t kNewsPerSweep = 1024;

struct SharedMonitor {
  std::mutex mutex;
  std::weak_ptr<MappingMonitor> monitor;
} shared;

// The whole areas that hold the pages, unless there is a hole or memory of another kind among them.
std::optional<AddressRange> anonymous_areas_around(AddressRange pages) {
  auto areas = mapped_areas(pages);
  if (!areas.ok() || areas->empty()) return std::nullopt;
  AddressRange whole = areas->front().range;
  for (const MappedArea& area : *areas) {
    if (!area.is_private_anonymous || area.range.begin > whole.end) return std::nullopt;
    whole = whole.with(area.range);
  }
  return whole.contains(pages) ? std::optional(whole) : std::nullopt;
}

// Answers whether any of some ranges overlaps each of a rising series of others.
class OverlapScan {
 public:
  explicit OverlapScan(std::vector<AddressRange> ranges) : ranges_(std::move(ranges)) {
    std::ranges::sort(ranges_, {}, &AddressRange::begin);
  }

  bool overlaps(AddressRange range) {
    for (; next_ < ranges_.size() && ranges_[next_].begin < range.end; ++next_) {
      reach_ = std::max(reach_, ranges_[next_].end);
    }
    return reach_ > range.begin;
  }

 private:
  std::vector<AddressRange> ranges_;
  size_t next_ = 0;
  uintptr_t reach_ = 0;
};

}  // namespace

Result<std::shared_ptr<MappingMonitor>> MappingMonitor::share() {
  // A child has neither the parent's reader nor its registrations, and may find the mutex held.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { new (&shared) SharedMonitor; });

  const std::lock_guard lock(shared.mutex);
  std::shared_ptr<MappingMonitor> monitor = shared.monitor.lock();
  if (monitor != nullptr) return monitor;
  monitor.reset(new MappingMonitor);
  WEFT_TRY(monitor->events_.start());
  WEFT_TRY(monitor->sweep());  // shows that the map can be read, and how full it is
  monitor->subscribe(monitor->changes_);
  shared.monitor = monitor;
  return monitor;
}

void MappingMonitor::unsubscribe(ChangeQueue& queue) {
  events_.unsubscribe(queue);
  const std::lock_guard lock(mutex_);
  static_cast<void>(without_exceptions([this] {
    catch_up();
    return sweep();
  }));
}

Time MappingMonitor::tidy() {
  const std::lock_guard lock(mutex_);
  static_cast<void>(without_exceptions([this] {
    catch_up();
    return now() >= sweep_time_ ? sweep() : Status::kOk;
  }));
  if (wants_sweep_ && sweep_time_ == kNever) sweep_time_ = after(kSweepDelay);
  return sweep_time_;
}

MappingMonitor::Watch MappingMonitor::watch(AddressRange pages) {
  const std::lock_guard lock(mutex_);
  catch_up();
  Area* area = find_intact(pages);
  if (area == nullptr) area = add_intact(pages);
  if (area != nullptr) ++area->watches;
  return Watch(area);
}

void MappingMonitor::EndWatch::operator()(Area* area) const {
  MappingMonitor& monitor = area->monitor;  // a sweep may free the area at once
  if (--area->watches == 0) monitor.request_sweep();
}

MappingMonitor::Area* MappingMonitor::find_intact(AddressRange pages) {
  const auto found = intact_.lower_bound(pages.end);
  return found != intact_.end() && found->second->range.contains(pages) ? found->second : nullptr;
}

MappingMonitor::Area* MappingMonitor::add_intact(AddressRange pages) {
  if (is_map_crowded_) {
    request_sweep();  // which counts again
    return nullptr;
  }
  const std::optional<AddressRange> before = anonymous_areas_around(pages);
  if (!before) return nullptr;
  remember(*before);
  if (!events_.enable(*before)) return nullptr;

  // Other threads may have changed what lies around the pages meanwhile. The areas that hold them now are registered
  // throughout, and any later change has its event.
  const std::optional<AddressRange> whole = anonymous_areas_around(pages);
  if (!whole) return nullptr;
  distrust(*whole);
  Area& area = remember(*whole);
  intact_[whole->end] = &area;
  return &area;
}

MappingMonitor::Area& MappingMonitor::remember(AddressRange range) {
  request_sweep();
  if (news_until_sweep_ > 0) --news_until_sweep_;
  return areas_.emplace_back(*this, range);
}

void MappingMonitor::distrust(AddressRange range) {
  auto next = intact_.upper_bound(range.begin);
  while (next != intact_.end() && next->second->range.overlaps(range)) next = intact_.erase(next);
}

void MappingMonitor::catch_up() {
  changes_.drain([this](AddressRange range) {
    distrust(range);
    static_cast<void>(without_exceptions([&] {
      remember(range);  // mremap takes a registration along
      return Status::kOk;
    }));
  });
  if (news_until_sweep_ == 0) static_cast<void>(sweep());
}

void MappingMonitor::request_sweep() {
  if (!wants_sweep_.exchange(true)) events_.ring_subscribers();
}

// Unregisters the kernel's areas that only unwatched records touch, and drops those records.
Status MappingMonitor::sweep() {
  sweep_time_ = kNever;
  news_until_sweep_ = kNewsPerSweep;
  const std::vector<MappedArea> map = WEFT_TRY(mapped_areas(kAllAddresses));
  wants_sweep_ = false;
  news_until_sweep_ = std::max(kNewsPerSweep, map.size() / 8);
  // A registered area does not merge with a new neighbour, so watching can raise the count.
  is_map_crowded_ = map.size() > max_mapped_areas() / 2;

  std::vector<AddressRange> watched;
  std::vector<AddressRange> unwatched;
  for (auto area = areas_.begin(); area != areas_.end();) {
    if (area->watches != 0) {
      watched.push_back(area++->range);
      continue;
    }
    unwatched.push_back(area->range);
    if (find_intact(area->range) == &*area) intact_.erase(area->range.end);
    area = areas_.erase(area);
  }

  OverlapScan needed(std::move(watched));
  OverlapScan left_over(std::move(unwatched));
  for (const MappedArea& area : map) {
    if (!area.is_private_anonymous || !left_over.overlaps(area.range)) continue;
    if (needed.overlaps(area.range)) {
      areas_.emplace_back(*this, area.range);  // for a later sweep, by which time it may have been split
    } else {
      events_.disable(area.range);
    }
  }
  return Status::kOk;
}

}  // namespace weft::ucs
