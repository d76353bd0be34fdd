// One Weft endpoint to one peer, with the operations that wait to hear from that peer.
#pragma once

#include <chrono>
#include <unordered_map>

#include "operation.h"

namespace weft::ofi {

// A peer has two lanes. An access that it refuses ends a Weft endpoint, and must not cost a message; so RMA and atomics
// have a lane of their own, which connects again on its next use. A lane of messages stays failed: it may have lost
// one.
class Lane : weft_completion_t {
 public:
  enum Kind { kMessages, kMemory };

  Lane(Endpoint& owner, Kind kind) : weft_completion_t{on_flushed}, owner_(owner), kind_(kind) {}
  static Lane* of(weft_endpoint_t* connection);  // null for a reply endpoint

  void connect(const Address& address);
  void disconnect();
  void on_failure(weft_status_t status, const char* message);

  // Weft may report success after a close, by when the lane may have connected again, and even to another peer.
  [[nodiscard]] bool was_closed_under(const Operation& operation) const { return operation.lane_closes != closes; }

  // For an operation whose buffer Weft is done with: it completes, at once or when the target has it.
  static void on_sent(weft_completion_t* completion, weft_status_t status);
  // Starts one flush for all the operations that wait for one. True if some must wait for the next.
  bool flush();

  // An injected message has reported done, but may have to wait for credit or for its receive.
  static constexpr std::chrono::seconds kTimeForInjected{10};
  void note_injected(Operation& operation);
  void await_injected(std::chrono::steady_clock::time_point deadline);

  // Null, with Weft's error in `status`, if the lane has failed or memory has run out.
  weft_rkey_t* remote_key(uint64_t key, weft_status_t& status);
  // Weft keeps atomics in order only through one key. Null stands for the provider's own, which are messages.
  void order_atomic_through(const weft_rkey_t* key);

  weft_endpoint_t* connection = nullptr;  // null until the first use
  size_t max_tag_short = 0;
  size_t max_short = 0;
  size_t under_way = 0;
  uint64_t closes = 0;
  bool lacks_gpus = false;        // as an answer has said
  OperationList unanswered;       // the provider's own atomics, oldest first
  Lane* next_to_flush = nullptr;  // the endpoint's list

 private:
  static void on_flushed(weft_completion_t* completion, weft_status_t status);
  void release_keys();
  void close(unsigned flags, int code, const char* message);

  Endpoint& owner_;
  const Kind kind_;
  bool wants_flush_ = false;  // whether it is in the endpoint's list
  size_t injected_ = 0;
  bool is_flushing_ = false;
  bool has_told_user_ = false;
  OperationList unflushed_;
  OperationList flushing_;
  const weft_rkey_t* last_atomic_key_ = nullptr;
  std::unordered_map<uint64_t, weft_rkey_t*> keys_;
};

}  // namespace weft::ofi
