// A counter of the operations that ended well, and of those that did not.
#include "counter.h"

#include <utility>

namespace weft::ofi {
namespace {

fi_ops_cntr table = {
    .size = sizeof table,
    .read = [](fid_cntr* counter) { return Counter::of(counter).read(Counter::kSuccesses); },
    .readerr = [](fid_cntr* counter) { return Counter::of(counter).read(Counter::kErrors); },
    .add = [](fid_cntr* counter, uint64_t amount) { return Counter::of(counter).add(Counter::kSuccesses, amount); },
    .set = [](fid_cntr* counter, uint64_t value) { return Counter::of(counter).set(Counter::kSuccesses, value); },
    .wait = [](fid_cntr* counter, auto... rest) { return Counter::of(counter).wait(rest...); },
    .adderr = [](fid_cntr* counter, uint64_t amount) { return Counter::of(counter).add(Counter::kErrors, amount); },
    .seterr = [](fid_cntr* counter, uint64_t value) { return Counter::of(counter).set(Counter::kErrors, value); },
};

}  // namespace

Counter::Counter(Domain& owner, const fi_cntr_attr& attr, void* context)
    : Object(FI_CLASS_CNTR, context), Waitable(owner, attr.wait_obj) {
  require(attr.events == FI_CNTR_EVENTS_COMP, FI_ENOSYS, "a counter counts only completions");
  require(attr.flags == 0, FI_EBADFLAGS, "a counter takes no flags");
  ops = &table;
}

uint64_t Counter::read(Kind kind) {
  std::unique_lock lock(domain->mutex);
  const bool found_work = progress();
  const uint64_t value = last_seen_[kind] = values_[kind];
  if (kind == kErrors) errors_known_ = value;
  lock.unlock();
  after_poll(found_work);
  return value;
}

int Counter::add(Kind kind, uint64_t amount) {
  const std::lock_guard lock(domain->mutex);
  values_[kind] += amount;
  if (kind == kErrors) errors_known_ += amount;
  notify();
  return 0;
}

int Counter::set(Kind kind, uint64_t value) {
  const std::lock_guard lock(domain->mutex);
  values_[kind] = value;
  if (kind == kErrors) errors_known_ = value;
  notify();
  return 0;
}

int Counter::wait(uint64_t threshold, int timeout) {
  if (!can_wait()) return -FI_EINVAL;
  return guarded([&] {
    std::unique_lock lock(domain->mutex);
    const uint64_t errors = errors_known_;
    lock.unlock();
    int result = -FI_ETIMEDOUT;
    wait_until(timeout, [&] {
      if (values_[kErrors] != errors) result = -FI_EAVAIL;
      if (values_[kSuccesses] >= threshold) result = 0;
      if (result == -FI_EAVAIL) errors_known_ = values_[kErrors];
      return result != -FI_ETIMEDOUT;
    });
    return result;
  });
}

// A change that the caller has not read is told once.
int Counter::try_wait() {
  return try_wait_until([this] { return std::exchange(last_seen_, values_) != values_; });
}

}  // namespace weft::ofi
