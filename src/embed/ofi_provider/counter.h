// A counter of the operations that ended well, and of those that did not.
#pragma once

#include "waitable.h"

namespace weft::ofi {

class Counter : public Object<Counter, fid_cntr>, public Waitable {
 public:
  enum Kind { kSuccesses, kErrors };

  Counter(Domain& owner, const fi_cntr_attr& attr, void* context);

  // With the domain's lock held.
  void count(Kind kind) {
    ++values_[kind];
    notify();
  }

  uint64_t read(Kind kind);
  int add(Kind kind, uint64_t amount);
  int set(Kind kind, uint64_t value);
  int wait(uint64_t threshold, int timeout);
  int try_wait();
  int control(int command, void* argument) { return describe_wait_object(command, argument); }

 private:
  std::array<uint64_t, 2> values_{};
  std::array<uint64_t, 2> last_seen_{};
  // What the application has read, set or been woken for. An operation can fail before the wait for it begins.
  uint64_t errors_known_ = 0;
};

}  // namespace weft::ofi
