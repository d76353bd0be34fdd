// Hands one job at a time to all the threads.
#include "crew.h"

#include <system_error>

namespace perftest {

Crew::Crew(unsigned size, Alarm& alarm) : alarm_(alarm) {
  try {
    while (threads_.size() < size) threads_.emplace_back(&Crew::work, this, static_cast<unsigned>(threads_.size()));
  } catch (const std::system_error& error) {
    alarm_.raise(format("cannot start %u threads (-T): %s", size, error.what()));
  }
}

Crew::~Crew() {
  wait();
  start(nullptr);
  for (std::thread& thread : threads_) thread.join();
}

void Crew::start(Job job) {
  {
    const std::lock_guard lock(mutex_);
    job_ = std::move(job);
    busy_ = threads_.size();
    ++jobs_started_;
  }
  started_.notify_all();
}

bool Crew::idle() const {
  const std::lock_guard lock(mutex_);
  return busy_ == 0;
}

void Crew::wait() {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [this] { return busy_ == 0; });
}

void Crew::work(unsigned thread) {
  std::unique_lock lock(mutex_);
  for (std::uint64_t jobs_done = 0;; ++jobs_done) {
    started_.wait(lock, [&] { return jobs_started_ > jobs_done; });
    if (!job_) return;
    lock.unlock();
    try {
      job_(thread);
    } catch (const std::exception& error) {
      alarm_.raise(error.what());
    }
    lock.lock();
    if (--busy_ > 0) continue;
    finished_.notify_one();
    alarm_.ring();
  }
}

}  // namespace perftest
