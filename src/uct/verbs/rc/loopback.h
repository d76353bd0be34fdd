// A queue pair that is connected to itself.
#pragma once

#include <mutex>

#include "ucs/memory/mapping.h"
#include "uct/verbs/rc/atomic.h"

namespace weft::uct::verbs::rc {

class RcLoopback final : public Loopback {
 public:
  RcLoopback(const Port& port, Duration timeout) : Loopback(port.name()), port_(port), timeout_(timeout) {}

  Result<RdmaDevice*> open() override;
  Result<uint64_t> apply(const weft_atomic_t& wanted, uint64_t address, uint64_t key) override;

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
