// The half of an endpoint that serves its peer: long messages, emulated put, get and atomics, and credit.
#pragma once

#include <optional>
#include <string>

#include "ucs/datastruct/memo.h"
#include "uct/base/frames.h"
#include "uct/base/gpu/owners.h"
#include "uct/base/message_store.h"
#include "uct/base/region_table.h"

namespace weft::uct {

class GpuTarget;

// What is owed for one request. A get's data is read only when there is room to send it, so this is all that a flood
// of gets costs its target.
struct Answer {
  enum class Kind : uint8_t { kValue, kMemory, kLongMemory, kKey };

  Kind kind;
  RangeHeader range;  // for a value, only its length counts
  uint64_t value = 0;
};

struct QueuedAnswer : Answer, ListNode<> {
  explicit QueuedAnswer(const Answer& answer) : Answer(answer) {}

  OutflowPtr outflow;  // for GPU memory, once its turn is near
};

class Target : public ListNode<Target> {  // in its MessageStore's list while it withholds credit
 public:
  explicit Target(Endpoint& endpoint);
  ~Target();

  // An error means that the peer must be refused.
  Status serve(FrameType type, Bytes frame);

  // Lets a transport receive a request's data in place: where some of the next bytes go, then how many went there.
  struct Room {
    MutableBytes bytes;
    std::optional<RegionReader::Pin> pin;
  };
  Result<Room> request_room(size_t length);
  Status on_request_placed(size_t length);

  // The old value of an atomic.
  Status answer_with(uint64_t value, uint32_t width) { return answer({Answer::Kind::kValue, {0, 0, width}, value}); }

  // Null until the peer has written to GPU memory.
  [[nodiscard]] GpuTarget* gpu_target() const { return gpu_target_.get(); }

  // After each message, with what all of them have cost so far.
  [[nodiscard]] bool should_grant(uint64_t total_cost) const { return total_cost >= grant_at_; }
  Status review_credit(uint64_t last_cost);
  void grant_credit();

  // Sends what the link had no room for.
  Status pump();

  // Drops all that it owes and awaits.
  void reset();

  [[nodiscard]] bool is_at_rest() const {
    return !linked() && !owes_credit_ && arriving_.length == 0 && answers_.empty() && gpu_target_ == nullptr;
  }
  void transcribe(ucs::Memo& memo) { memo(granted_, grant_at_); }

  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] std::string describe() const;

 private:
  Status start_message(const MessageHeader& header);
  Status start_put(const RangeHeader& header, Bytes data);
  Status take_data(Bytes data);
  Status start_get(const RangeHeader& header);
  Status apply(const AtomicHeader& header, bool fetch);
  Status check_range(const RangeHeader& range, uint32_t right);
  Status answer(Answer answer);
  Status send(Answer& answer);
  Status send_long_memory(RangeHeader& range);
  Status send_queued(QueuedAnswer& answer);
  Status open_outflow(QueuedAnswer& answer);
  Status read_ahead();
  Result<GpuTarget*> need_gpu_target();
  void update_gate();

  Endpoint& endpoint_;
  uint64_t granted_ = kInitialCredit;
  uint64_t grant_at_ = kInitialCredit / 2;
  bool owes_credit_ = false;

  RangeHeader arriving_{};  // what is still to come of a put, or of a message
  StoredMessage* arriving_message_ = nullptr;

  List<QueuedAnswer> answers_;
  uint32_t answer_count_ = 0;
  std::unique_ptr<GpuTarget> gpu_target_;
};

}  // namespace weft::uct
