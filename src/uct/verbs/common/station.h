// A worker's datagram queue on one port. It carries rc's handshakes and all of ud, so one path in an address serves
// both.
#pragma once

#include <optional>

#include "uct/base/packet/packet_interface.h"
#include "uct/verbs/common/completion_queue.h"
#include "uct/verbs/common/receive_queue.h"
#include "uct/verbs/common/send_queue.h"

namespace weft::uct::verbs {

class Station final : private SendQueue::Owner {
 public:
  Station(Worker& worker, Port& port, bool huge_pages);
  Status open();

  void add_service(Service service, PacketInterface& iface);
  void remove_service(Service service) { services_[service] = nullptr; }
  [[nodiscard]] bool is_first_service(Service service) const { return service == kRc || services_[kRc] == nullptr; }

  // Readies it for ud's traffic.
  Status prepare_for_data(size_t window);
  Packet* take_packet() { return send_pool_.get(); }

  static Request datagram(ibv_ah* way, uint32_t queue_pair);
  Result<Request> request_to(Bytes path);

  // False if there is no room.
  bool send(const Request& to, Packet& packet);
  bool send(const Request& to, Bytes signal) { return !is_broken_ && sends_->add_copy(to, signal, false); }
  void ring() { chain_.ring(); }
  void replenish();

  [[nodiscard]] CompletionQueue& completions() { return completions_; }
  [[nodiscard]] Port& port() const { return port_; }
  [[nodiscard]] const PacketHome& home() const { return home_; }
  [[nodiscard]] Bytes path() const { return path_; }
  [[nodiscard]] std::string trouble() const;

 private:
  Status start();
  void restart();
  void on_receive(Packet& packet, const ibv_wc& completion);
  void on_room() override;
  void on_broken(Status status) override;
  void settle_all();

  Worker& worker_;
  Port& port_;
  const PacketHome home_;
  const size_t send_depth_;
  const size_t receive_depth_;
  size_t expected_receives_ = kNarrowestWindow;
  std::array<PacketInterface*, kServices> services_{};

  PathBytes path_;
  bool is_broken_ = false;
  ucs::Failure last_failure_;
  ucs::Timer restarter_;

  PacketPool send_pool_;
  PacketPool receive_pool_;
  SendChain chain_;
  CompletionQueue completions_;
  std::optional<SendQueue> sends_;
  std::optional<ReceiveQueue> receives_;
  QueuePair pair_;  // goes first, so that the device has let go of all the rest
};

// The most that a setting, and a device's limits on a queue and on its share of a completion queue, allow.
size_t depth_within(uint64_t setting, int device_limit, const Device& device);

}  // namespace weft::uct::verbs
