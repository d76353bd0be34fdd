// What the rc links of one interface share: buffers, a receive queue and a completion queue. It is made with the first.
#pragma once

#include "uct/verbs/common/station.h"

namespace weft::uct::verbs::rc {

// The same on every device, so that any two agree.
inline constexpr size_t kMaxFrame = (8 << 10) + kFrameOverhead;

struct Connection : ListNode<> {
  std::optional<SendQueue> sends;
  std::optional<ReceiveQueue> receives;  // where the device has no shared one
  QueuePair pair;
  QueuePair::Terms terms{};
};

class Engine {
 public:
  Engine(PacketInterface& iface, Station& station);
  ~Engine();
  Status open();

  // How many packets a peer may have under way.
  static size_t window_on(const Device& device);

  Result<std::unique_ptr<Connection>> make_connection(SendQueue::Owner& owner);

  // Stops it, so that it touches no more memory, and frees it once the device has given everything back.
  void bury(std::unique_ptr<Connection> connection);

  void replenish() {
    if (shared_receives_) shared_receives_->replenish();
  }
  Packet* take_packet() { return send_pool_.get(); }
  SendChain& chain() { return chain_; }
  CompletionQueue& completions() { return completions_; }

 private:
  void on_receive(Packet& packet, const ibv_wc& completion);
  void free_buried();
  [[nodiscard]] size_t own_receive_depth() const;

  PacketInterface& iface_;
  Port& port_;
  const int numa_node_;
  const size_t send_depth_;
  const size_t send_completions_;
  size_t receive_completions_;  // without a shared queue, those that no connection has taken

  PacketPool send_pool_;
  PacketPool receive_pool_;
  SendChain chain_;
  CompletionQueue completions_;
  std::optional<ReceiveQueue> shared_receives_;
  Owned<ibv_srq> shared_queue_;
  List<Connection> buried_;
  List<Connection> long_buried_;
  ucs::Timer sexton_;
};

}  // namespace weft::uct::verbs::rc
