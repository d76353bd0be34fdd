// A domain: one Weft context, and the one lock of the data path.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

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
  [[nodiscard]] bool has_hmem() const { return has_hmem_; }
  [[nodiscard]] bool has_gpus() const { return has_gpus_; }  // FI_HMEM, and a driver

  // Tells Weft whether to look the application's buffers up.
  [[nodiscard]] unsigned buffer_flag() const {
    return gpu_users.load(std::memory_order_relaxed) != 0 ? WEFT_ANY_BUFFER : WEFT_HOST_BUFFER;
  }
  // To or from one of them.
  void copy(void* to, const void* from, size_t length) const;
  void append(std::vector<std::byte>& bytes, const void* data, size_t length) const;

  DomainMutex mutex;
  RegionTable regions;
  // With FI_MR_HMEM, the regions in GPU memory. Without it, FI_HMEM alone counts as one.
  std::atomic<size_t> gpu_users = 0;

 private:
  Use<Fabric> fabric_;
  int memory_mode_;
  bool has_hmem_;
  bool has_gpus_ = false;
  weft_context_t* context_ = nullptr;
};

}  // namespace weft::ofi
