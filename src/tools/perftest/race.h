// What the threads of one side do during one round.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "loop.h"

namespace perftest {

// Made by the main thread while nothing is in flight. Each thread then calls it with its own number.
class Race {
 public:
  // With `live`, the threads keep their boards up to date as they go, and not only at the end.
  Race(std::deque<Lane>& lanes, const Round& round, bool live);

  // The client: warms up, waits for the other threads to do so, and measures.
  void measure(unsigned thread);
  // The server: progresses and answers until finish().
  void serve(unsigned thread);
  // The client, while the server completes its last answers: progresses until finish().
  void linger(unsigned thread);

  // For the main thread, which must then signal the workers.
  void finish();

 private:
  [[nodiscard]] bool finished() const { return finished_.load(std::memory_order_acquire); }  // pairs with finish()
  void drive(unsigned thread, Meter& meter, bool live);
  void settle(unsigned thread);
  [[nodiscard]] Time await_start();

  std::deque<Lane>& lanes_;
  std::vector<std::unique_ptr<Loop>> loops_;
  const bool live_;
  std::atomic<bool> finished_ = false;

  std::mutex start_mutex_;
  std::condition_variable started_;
  std::size_t warm_threads_ = 0;
  Time origin_;
};

}  // namespace perftest
