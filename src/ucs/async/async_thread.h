// The background thread of a context. It serves each owner's event loop, borrowing that owner's lock to do so.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <vector>

#include "ucs/async/event_loop.h"
#include "ucs/sync/biased_lock.h"
#include "ucs/sys/log.h"
#include "ucs/sys/service_thread.h"

namespace weft::ucs {

class AsyncThread {
 public:
  struct Client {
    EventLoop& loop;
    BiasedLock& lock;
  };

  explicit AsyncThread(const Log& log) : log_(log) {}
  AsyncThread(const AsyncThread&) = delete;
  AsyncThread& operator=(const AsyncThread&) = delete;
  ~AsyncThread();

  // The thread blocks every signal. Returns once it has run `on_start`.
  Status start(Action on_start);

  Status attach(Client& client);

  // Waits for a dispatch that is under way, so the caller must not hold the client's lock.
  void detach(Client& client);

 private:
  void run();
  void serve(Client* client);

  const Log& log_;
  PollSet loops_;
  Wakeup stop_;
  const Action* on_start_ = nullptr;
  ServiceThread thread_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Client*> clients_;
  Client* serving_ = nullptr;
};

}  // namespace weft::ucs
