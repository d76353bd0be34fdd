// Keeps buffers posted to a shared receive queue, or to a queue pair's own. It starts with few, and posts more whenever
// traffic has nearly used them up.
#pragma once

#include <algorithm>

#include "uct/base/packet/packet_pool.h"
#include "uct/verbs/common/handles.h"

namespace weft::uct::verbs {

class ReceiveQueue {
 public:
  struct Shape {
    ibv_srq* shared;  // one of these two
    ibv_qp* pair;
    size_t depth;
    uint32_t headroom;  // what the device puts before a packet
    uint32_t capacity;
  };

  // The device's queue must be destroyed or reset, and its completions harvested, before this goes.
  ReceiveQueue(PacketPool& pool, const Shape& shape) : pool_(pool), shape_(shape) {}
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;
  ~ReceiveQueue() { release_all(posted_); }

  // Fails unless it could post at least one.
  Status fill_to(size_t count);

  void replenish() {
    if (target_ - count_ >= std::min(kBatch, target_ / 4)) post_more();
  }

  // For each completion, whatever its status.
  void take(Packet& packet, const ibv_wc& completion) {
    packet.unlink();
    packet.length = std::max(completion.byte_len, shape_.headroom) - shape_.headroom;
    --count_;
  }

  [[nodiscard]] bool is_empty() const { return count_ == 0; }

  // Whether a packet that it has just given up was not its last.
  [[nodiscard]] bool has_spare() const { return count_ != 0 || pool_.has_free(); }

 private:
  static constexpr size_t kBatch = 16;

  void post_more();
  int post_batch();

  PacketPool& pool_;
  Shape shape_;
  size_t count_ = 0;
  size_t target_ = 0;
  List<Packet> posted_;
};

}  // namespace weft::uct::verbs
