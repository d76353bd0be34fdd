// A completion queue with its channel. The caller polls it or sleeps on it, and a deputy serves it in between.
#pragma once

#include "uct/base/packet/deputy.h"
#include "uct/base/packet/packet.h"
#include "uct/verbs/common/device.h"

namespace weft::uct::verbs {

class CompletionQueue {
 public:
  struct Handlers {
    ucs::Method<void(Packet& packet, const ibv_wc& completion)> on_receive;  // which takes over the packet
    Action on_deputy_harvest;
  };

  CompletionQueue(Worker& worker, const Handlers& handlers);

  // `entries` must cover every request that can be posted: when a queue pair fails, even unsignalled ones complete.
  Status open(Device& device, size_t entries);

  // From the caller's first use: until then, only the deputy listens.
  Status wake_sleepers();

  void harvest_for_caller() {
    deputy_.note_visit();
    take_batch();
  }
  void harvest();
  void note_post() { deputy_.note_post(); }

  // Asks for an event with the next completion, and harvests those before it.
  void arm();

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

 private:
  static constexpr int kBatch = 16;

  int take_batch();
  bool serve();

  Worker& worker_;
  Handlers handlers_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> queue_;
  bool wakes_sleepers_ = false;
  bool is_armed_ = false;
  Deputy deputy_;
};

}  // namespace weft::uct::verbs
