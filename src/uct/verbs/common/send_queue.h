// The sending side of a queue pair: inline data, one signal in many, and chains that share a doorbell.
#pragma once

#include <vector>

#include "uct/base/packet/packet_pool.h"
#include "uct/verbs/common/queue_pair.h"

namespace weft::uct::verbs {

class SendQueue;

// What a request is, apart from its local bytes.
struct Request {
  ibv_wr_opcode opcode;
  decltype(ibv_send_wr::wr) remote{};
};

// What the send queues of one completion queue share: the requests that await the doorbell, which are all for one of
// them, and the room for completions.
class SendChain {
 public:
  SendChain(size_t completions, const PacketHome& home, const char* name);
  Status open() { return scraps_.open(); }

  void ring() {
    if (length_ != 0) post();
  }

  // Room for kLongestSignal bytes, which comes back without any peer's help; or null.
  Packet* take_scrap() { return scraps_.get(); }

 private:
  friend class SendQueue;

  static constexpr size_t kLongest = 16;

  void post();

  SendQueue* queue_ = nullptr;
  size_t length_ = 0;
  bool needs_signal_ = false;
  size_t room_;
  const size_t scarce_room_;
  std::array<ibv_send_wr, kLongest> requests_{};
  std::array<ibv_sge, kLongest> pieces_{};
  // What inline requests point to, which is free again once they are posted.
  std::array<std::array<std::byte, ucs::kFewBytes>, kLongest> few_bytes_{};
  std::array<Packet*, kLongest> inlined_{};
  size_t inlined_count_ = 0;
  PacketPool scraps_;
};

class SendQueue {
 public:
  class Owner {
   public:
    // A request that was given a token has succeeded. None of these may add another.
    virtual void on_done(void* /*token*/) {}
    virtual void on_room() = 0;

    // A request has failed, as will all after it. Only the first is told, with its message in last_error().
    virtual void on_broken(Status status) = 0;

   protected:
    ~Owner() = default;
  };

  // The queue pair must be destroyed or reset, and its completions harvested, before this goes.
  SendQueue(SendChain& chain, const QueuePair& pair, size_t depth, Owner& owner);
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;
  ~SendQueue();

  [[nodiscard]] bool has_room() const { return posted_ - completed_ != depth_ && chain_.room_ != 0; }

  // These need room. Their requests reach the device with SendChain::ring.
  void add(const Request& request, Packet& packet, void* token = nullptr);  // which it holds for as long as need be
  void add(const Request& request, const ibv_sge& piece, void* token);  // signalled, like every one that has a token
  void add_marker(const Request& request) { add(request, ibv_sge{}, nullptr); }

  // For at most kLongestSignal bytes, which are free again at once. False if there is no room.
  [[gnu::always_inline]] bool add_copy(const Request& request, Bytes bytes, bool more) {
    if (!has_room()) [[unlikely]]
      return false;
    if (bytes.size() > max_inline_ || (more && bytes.size() > ucs::kFewBytes)) [[unlikely]] {
      if (!add_scrap(request, bytes)) return false;
    } else {
      ibv_sge& piece = append(request, piece_of(bytes, 0), IBV_SEND_INLINE);
      if (more) {
        std::byte* copy = chain_.few_bytes_[chain_.length_ - 1].data();
        piece.addr = reinterpret_cast<uintptr_t>(copy);
        ucs::copy_few_bytes(copy, bytes.data(), bytes.size());
      }
    }
    if (!more) chain_.post();
    return true;
  }

  void signal_next() {
    chain_.ring();
    chain_.needs_signal_ = true;
  }

  // Counts of requests. All before the last one that was signalled will be known to have completed.
  [[nodiscard]] uint64_t posted() const { return posted_; }
  [[nodiscard]] uint64_t signalled() const { return signalled_; }
  [[nodiscard]] uint64_t completed() const { return completed_; }

  void disown() { owner_ = nullptr; }

  static bool is_its(const ibv_wc& completion) { return (completion.wr_id & kMark) != 0; }
  static void complete(const ibv_wc& completion);

 private:
  friend class SendChain;

  // A request's id is the address of its slot with this bit set, and a receive's is that of its packet.
  static constexpr uint64_t kMark = 1;
  static constexpr uint64_t kRequestsPerSignal = 16;

  struct Slot {
    SendQueue* queue;
    Packet* packet = nullptr;
    void* token = nullptr;
    ibv_wr_opcode opcode = IBV_WR_SEND;
  };

  Slot& slot_of(uint64_t count) { return slots_[count & (depth_ - 1)]; }
  static ibv_sge piece_of(Bytes bytes, uint32_t key) {
    return {reinterpret_cast<uintptr_t>(bytes.data()), uint32_t(bytes.size()), key};
  }

  // Gives the chain's copy of the piece.
  [[gnu::always_inline]] ibv_sge& append(const Request& request, const ibv_sge& piece, unsigned flags) {
    SendChain& chain = chain_;
    if (chain.queue_ != this || chain.length_ == SendChain::kLongest) [[unlikely]]
      take_chain();
    --chain.room_;
    Slot& slot = slot_of(posted_++);
    slot.opcode = request.opcode;
    ibv_send_wr& entry = chain.requests_[chain.length_++];
    entry.wr_id = reinterpret_cast<uintptr_t>(&slot) | kMark;
    entry.num_sge = piece.length != 0 ? 1 : 0;  // to mlx5, a length of zero is 2 GiB
    entry.opcode = request.opcode;
    entry.send_flags = flags;
    entry.wr = request.remote;
    return *entry.sg_list = piece;
  }
  void take_chain();
  bool add_scrap(const Request& request, Bytes bytes);
  void retire(Slot& slot, bool has_succeeded);
  void fail_with(Status status);

  SendChain& chain_;
  ibv_qp* pair_;
  size_t max_inline_;
  Owner* owner_;
  uint64_t posted_ = 0;
  uint64_t signalled_ = 0;
  uint64_t completed_ = 0;
  uint64_t last_holder_ = 0;  // no request after so many has a packet or a token
  const size_t depth_;
  std::vector<Slot> slots_;
};

// The operation, its status and the likely cause.
Status explain_failure(const char* operation, const ibv_wc& completion);

}  // namespace weft::uct::verbs
