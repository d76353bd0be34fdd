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

struct ServiceThreadCounts {
  std::atomic<unsigned> started = 0;
  std::atomic<unsigned> stopped = 0;
};

// Counts the process's threads with no system call. A module has its own copy of this code, and a census that is made
// there takes the library's threads for the application's.
class ThreadCensus {
 public:
  ThreadCensus();

  // Whether all threads but one are ServiceThreads. False where libc does not tell. The order of the loads makes any
  // error an overcount of the application's threads.
  [[nodiscard]] bool application_has_one_thread() const {
    const unsigned* const all_threads = all_;
    const ServiceThreadCounts& services = services_;
    const unsigned started = services.started.load();
    const unsigned all = __atomic_load_n(all_threads, __ATOMIC_SEQ_CST);
    return all - (started - services.stopped.load()) == 1;
  }

 private:
  const unsigned* all_;
  const ServiceThreadCounts& services_;
};

}  // namespace weft::ucs
