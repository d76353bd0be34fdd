// Makes queue pairs, and takes them through their states.
#pragma once

#include "uct/verbs/common/port.h"

namespace weft::uct::verbs {

struct QueuePair {
  struct Shape {
    ibv_qp_type type;
    ibv_cq* completions;
    ibv_srq* shared_receives;  // or null
    uint32_t sends;
    uint32_t receives;
  };

  // What the two ends of a connection tell each other.
  struct Terms {
    uint32_t number;
    uint32_t first_sequence;
    uint32_t reads;  // how many reads and atomics it can serve at once
  };

  static Result<QueuePair> create(const Port& port, const Shape& shape);

  // Each goes from the reset state to the one that can send.
  Status start_datagrams(const Port& port) const;
  Status connect(const Port& port, const Location& peer, const Terms& own, const Terms& peers, Duration timeout) const;

  [[nodiscard]] Result<Terms> terms(const Port& port) const;

  // In the error state the device fails all its requests, and touches no memory for them.
  void move_to(ibv_qp_state state) const;

  Owned<ibv_qp> handle;
  uint32_t max_inline = 0;
};

// Only datagrams that carry it are received.
inline constexpr uint32_t kDatagramKey = 0x57656674;

}  // namespace weft::uct::verbs
