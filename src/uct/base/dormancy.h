// Keeps a worker with very many peers small. An endpoint that is at rest is boiled down, with its link, to a memo of
// about a hundred bytes, and made again by the next call or packet that needs it. Neither the user nor the peer can
// tell.
//
// It happens only beyond WEFT_AWAKE_ENDPOINTS, to those that have been awake longest and not been used lately, and
// never during progress, which may have any endpoint in hand. All calls need the worker's lock.
#pragma once

#include <array>

#include "ucs/async/event_loop.h"
#include "uct/base/endpoint_handle.h"

namespace weft::uct {

class Dormancy {
 public:
  using Handles = List<EndpointHandle, EndpointHandle>;

  explicit Dormancy(Worker& worker);
  ~Dormancy();

  void note_awake(EndpointHandle& handle);
  void note_end(EndpointHandle& handle);  // of one that is awake

  // Looks at so many endpoints, at most, for those that can lie dormant.
  void trim(size_t tries);

  Status wake(EndpointHandle& handle);
  Status wake_briefly(EndpointHandle& handle);  // it is the first to be put away again
  Status wake_unflushed() { return wake_all(unflushed_); }
  void close();  // wakes for good all that have a peer to tell, as far as memory allows

  [[nodiscard]] std::array<const Handles*, 3> dormant() const { return {&unused_, &flushed_, &unflushed_}; }

 private:
  bool put_away(EndpointHandle& handle);
  Status wake_all(Handles& handles);
  void on_timer();

  Worker& worker_;
  size_t limit_;
  size_t awake_count_ = 0;
  Handles awake_;  // of those that may ever lie dormant
  Handles unused_;
  Handles flushed_;
  Handles unflushed_;
  bool is_closed_ = false;
  Duration pause_{};
  ucs::Timer timer_;
};

}  // namespace weft::uct
