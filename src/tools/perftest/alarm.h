// How the threads of one side stop each other, and get the attention of the main thread.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <string>

#include "descriptor.h"

namespace perftest {

// Unwinds a thread that has seen the alarm.
struct Stopped : std::exception {};

class Alarm {
 public:
  Alarm() {
    if (!bell_) throw_errno("cannot make an event descriptor");
  }

  // The first reason stands: later ones are usually its consequences.
  [[gnu::cold]] void raise(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (raised()) return;
    reason_ = reason;
    raised_.store(true, std::memory_order_release);  // pairs with raised()
    ring();
  }

  [[nodiscard]] bool raised() const { return raised_.load(std::memory_order_acquire); }  // pairs with raise()
  // Only once it is raised.
  [[nodiscard]] const std::string& reason() const { return reason_; }

  void stop_if_raised() const {
    if (raised()) throw Stopped();
  }

  // The descriptor is readable from ring() until hush().
  [[nodiscard]] int fd() const { return bell_.get(); }
  void ring() const { eventfd_write(fd(), 1); }
  void hush() const {
    eventfd_t rings = 0;
    eventfd_read(fd(), &rings);
  }

 private:
  std::atomic<bool> raised_ = false;
  std::mutex mutex_;
  std::string reason_;
  Descriptor bell_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
};

}  // namespace perftest
