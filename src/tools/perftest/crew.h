// The threads that measure. They last for a whole session, as a single-mode worker belongs to the thread that made it.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "alarm.h"

namespace perftest {

class Crew {
 public:
  using Job = std::function<void(unsigned thread)>;

  // A job that throws raises the alarm. So does a thread that cannot be started.
  Crew(unsigned size, Alarm& alarm);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  // Gives the job to every thread of an idle crew. The alarm's bell rings when the crew is idle again.
  void start(Job job);
  [[nodiscard]] bool idle() const;
  void wait();

 private:
  void work(unsigned thread);

  Alarm& alarm_;
  mutable std::mutex mutex_;
  std::condition_variable started_;
  std::condition_variable finished_;
  Job job_;  // An empty one dismisses the threads.
  std::uint64_t jobs_started_ = 0;
  std::size_t busy_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace perftest
