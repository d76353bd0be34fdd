// One side of a tagged message whose data is under way, and the table by which the peer names it.
#pragma once

#include <vector>

#include "ucp/receive.h"
#include "ucp/unexpected_queue.h"
#include "ucp/wire.h"

namespace weft::ucp {

// Its completion is that of its get or put.
struct Transfer : weft_completion_t, ListNode<> {  // in whichever list of its channel goes with its step
  enum class Step : uint8_t {
    // A send.
    kOffered,
    kToStart,
    kSending,
    kSent,  // and waits for kDone

    // A receive.
    kToAccept,
    kAccepted,
    kArriving,

    // The side that does the get or the put; and a receive that owes kDone.
    kToMove,
    kMoving,
    kToSayDone,
  };

  Transfer(Channel& owner, TransferId number) : weft_completion_t{}, channel(owner), id(number) {}

  Channel& channel;
  const TransferId id;
  TransferId peer_id = 0;
  Step step = Step::kOffered;
  bool wants_done = false;
  uint64_t tag = 0;
  size_t left = 0;   // of the bytes that travel; those that `data` has no room for are dropped
  size_t piece = 0;  // how many of them a send puts in one frame

  // At most one of these is set; none once nobody wants the outcome.
  uct::Operation* send = nullptr;
  Receive* receive = nullptr;
  Message* unexpected = nullptr;

  uct::Region* exposed = nullptr;  // its own buffer, for the peer's get or put
  uct::RemoteKey* key = nullptr;   // the peer's
  Pieces data;
  uct::OutflowPtr outflow;  // for a send from GPU memory
};

class TransferTable {
 public:
  explicit TransferTable(const ucs::Log& log) : pool_("tagged transfers", log) {}

  Result<Transfer*> create(Channel& channel) {
    if (first_free_ == slots_.size()) {
      WEFT_TRY(ucs::without_exceptions([&] {
        slots_.push_back({.transfer = nullptr, .next_free = first_free_ + 1});
        return Status::kOk;
      }));
    }
    Slot& slot = slots_[first_free_];
    slot.transfer = WEFT_TRY(pool_.make(channel, first_free_));
    first_free_ = slot.next_free;
    return slot.transfer;
  }

  void destroy(Transfer& transfer) {
    slots_[transfer.id] = {.transfer = nullptr, .next_free = std::exchange(first_free_, transfer.id)};
    pool_.destroy(transfer);
  }

  // The id comes from the channel's peer. Null unless it is one of that channel's.
  [[nodiscard]] Transfer* find(const Channel& channel, TransferId id) const {
    Transfer* transfer = id < slots_.size() ? slots_[id].transfer : nullptr;
    return transfer != nullptr && &transfer->channel == &channel ? transfer : nullptr;
  }

 private:
  struct Slot {
    Transfer* transfer;
    TransferId next_free;
  };

  ucs::ObjectPool<Transfer> pool_;
  std::vector<Slot> slots_;
  TransferId first_free_ = 0;
};

}  // namespace weft::ucp
