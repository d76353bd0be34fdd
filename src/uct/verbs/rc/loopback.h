// A queue pair that is connected to itself. By it, atomics that come by any other way go through the device too.
#pragma once

#include <mutex>

#include "ucs/memory/mapping.h"
#include "uct/verbs/rc/atomic.h"

namespace weft::uct::verbs::rc {

class Loopback {
 public:
  Loopback(const Port& port, Duration timeout) : port_(port), timeout_(timeout) {}

  // Any thread may call these.
  Status open();
  Result<uint64_t> apply(DeviceAtomic atomic);  // it waits for the device, which takes microseconds

 private:
  Status connect();
  Status post_and_wait(const Request& request);

  const Port& port_;
  Duration timeout_;
  std::mutex mutex_;
  ucs::Mapping answer_;
  std::unique_ptr<ucs::Pinned> registration_;
  Owned<ibv_cq> completions_;
  QueuePair pair_;
};

}  // namespace weft::uct::verbs::rc
