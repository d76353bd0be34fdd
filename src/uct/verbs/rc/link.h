// An rc link: frames go as sends, and puts, gets and atomics as the device's own operations, on one queue pair.
#pragma once

#include "uct/verbs/rc/interface.h"

namespace weft::uct::verbs::rc {

class RcLink final : public RdmaLink, private SendQueue::Owner {
 public:
  RcLink(RcInterface& iface, RdmaCommons& commons, LinkId id) : RdmaLink(iface, commons, id), rc_(iface) {}
  ~RcLink() override;

  using RdmaLink::put;
  Status put(Bytes data, const RemoteKey& key, uint64_t address, bool more) override;
  Status drain(Operation& operation) override;
  [[nodiscard]] std::string describe() const override;

 private:
  Status prepare(ByteWriter& terms) override;
  Status start(Bytes peer_path, ByteReader& peer_terms) override;
  bool transmit(Packet& packet) override;
  bool signal(Bytes packet) override;
  bool has_delivered() override;
  bool probe() override;
  bool pump_device() override;
  void stop() override;

  [[nodiscard]] bool has_room() const override { return sends().has_room(); }
  Packet* take_bounce(size_t length) override;
  void post_put(Packet& packet, const DeviceAddress& to) override;
  void post_bounce(Transfer& transfer) override;
  void post_piece(Transfer& transfer, MutableBytes piece, uintptr_t local_key) override;
  [[nodiscard]] uint64_t posted() const override { return sends().posted(); }
  [[nodiscard]] uint64_t completed() const override { return sends().completed(); }
  [[nodiscard]] bool holds_back(const Transfer& atomic) const override;
  bool take_answer(Transfer& atomic) override;

  void on_done(void* token) override { RdmaLink::on_done(*static_cast<Transfer*>(token)); }
  void on_room() override { RdmaLink::on_room(); }
  void on_broken(Status status) override;

  [[nodiscard]] SendQueue& sends() const { return *connection_->sends; }
  bool signal_all();

  RcInterface& rc_;
  std::unique_ptr<Connection> connection_;
  Location peer_;
};

}  // namespace weft::uct::verbs::rc
