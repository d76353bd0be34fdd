// A mutex that costs nothing unless the job asked for MPI_THREAD_MULTIPLE.
#pragma once

#include <mutex>

namespace weft::btl {

// Set once, before any other thread can enter MPI.
inline bool thread_multiple = false;

// Never hold one while calling back into Open MPI: its callbacks re-enter the BTL.
class Mutex {
 public:
  void lock() {
    if (thread_multiple) mutex_.lock();
  }
  void unlock() {
    if (thread_multiple) mutex_.unlock();
  }

 private:
  std::mutex mutex_;
};

}  // namespace weft::btl
