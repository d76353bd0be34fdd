// The library's own threads, and how to tell them from the application's.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>

#include "ucs/sys/status.h"

namespace weft::ucs {

// A thread that no signal reaches. Its owner has it return, then joins it.
class ServiceThread {
 public:
  ServiceThread() = default;
  ServiceThread(const ServiceThread&) = delete;
  ServiceThread& operator=(const ServiceThread&) = delete;
  ~ServiceThread() { join(); }

  Status start(const char* name, std::function<void()> body);
  void join();

  explicit operator bool() const { return started_; }

 private:
  const char* name_ = nullptr;
  std::function<void()> body_;
  pthread_t thread_{};
  bool started_ = false;
};

// Counts the process's threads with no system call.
class ThreadCensus {
 public:
  // A module has its own copy of this code, whose census takes the library's threads for the application's.
  static const ThreadCensus& get() { return instance(); }

  // Whether all threads but one are ServiceThreads. False where libc does not tell. The order of the loads makes any
  // error an overcount of the application's threads.
  [[nodiscard]] bool application_has_one_thread() const {
    if (all_ == nullptr) return false;
    const unsigned started = started_.load();
    const unsigned all = __atomic_load_n(all_, __ATOMIC_SEQ_CST);
    return all - (started - stopped_.load()) == 1;
  }

 private:
  friend class ServiceThread;

  ThreadCensus();
  static ThreadCensus& instance();

  const unsigned* all_;
  std::atomic<unsigned> started_ = 0;
  std::atomic<unsigned> stopped_ = 0;
};

}  // namespace weft::ucs
