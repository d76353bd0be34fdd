// A domain: one Weft context, and the one lock of the data path.
#pragma once

#include <mutex>

#include "fabric.h"
#include "memory_region.h"

namespace weft::ofi {

// Guards the domain's endpoints with their workers, and its queues and counters. Weft's callbacks run inside progress,
// so it is held in them too. It does nothing where the application has promised FI_THREAD_DOMAIN.
class DomainMutex {
 public:
  explicit DomainMutex(bool is_needed) : is_needed_(is_needed) {}

  void lock() {
    if (is_needed_) mutex_.lock();
  }
  void unlock() {
    if (is_needed_) mutex_.unlock();
  }

 private:
  const bool is_needed_;
  std::mutex mutex_;
};

class Domain : public Object<Domain, fid_domain> {
 public:
  Domain(Fabric& fabric, const fi_info& info, void* context);
  ~Domain() { weft_context_destroy(context_); }

  [[nodiscard]] weft_context_t* context() const { return context_; }
  [[nodiscard]] int memory_mode() const { return memory_mode_; }

  DomainMutex mutex;
  RegionTable regions;

 private:
  Use<Fabric> fabric_;
  int memory_mode_;
  weft_context_t* context_ = nullptr;
};

}  // namespace weft::ofi
