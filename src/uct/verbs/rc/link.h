// An rc link: frames go as sends, and puts, gets and atomics as the device's own operations, on one queue pair.
//   link.cc         the connection, and frames
//   link_memory.cc  native operations
#pragma once

#include "uct/verbs/rc/interface.h"

namespace weft::uct::verbs::rc {

class RcLink final : public PacketLink, private SendQueue::Owner {
 public:
  RcLink(RcInterface& iface, LinkId id) : PacketLink(iface, id), rc_(iface) {}
  ~RcLink() override;

  Status attach(RemoteKey& key) override;
  Status put(Bytes data, const RemoteKey& key, uint64_t address, bool more) override;
  Result<size_t> put(const Copier<weft_pack_t>& pack, const RemoteKey& key, uint64_t address, bool more) override;
  Status transfer(Operation& operation, Iov iov, RemoteKey& key, uint64_t address) override;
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
  void deliver_results() override;
  void let_go() override;
  void stop() override;

  void on_done(void* token) override;
  void on_room() override;
  void on_broken(Status status) override;

  [[nodiscard]] SendQueue& sends() const { return *connection_->sends; }
  [[nodiscard]] bool has_room() const { return is_open() && sends().has_room(); }
  bool signal_all();
  void finish_adding(bool gathers);
  Packet* take_bounce(size_t length);
  Status give_buffers(Transfer& transfer, Iov iov);
  Status register_pieces(Transfer& transfer, Iov iov);
  bool post(Transfer& transfer);
  void finish(Transfer& transfer);
  void finish_drains();
  [[nodiscard]] bool must_wait_before_closing() const;

  RcInterface& rc_;
  std::unique_ptr<Connection> connection_;
  Location peer_;
  uint32_t peer_device_ = 0;  // its tag
  bool can_read_ = false;

  List<Transfer> transfers_;
  List<Transfer> unpacks_;        // finished gets whose callbacks wait for progress
  Transfer* unposted_ = nullptr;  // it has requests still to make, and holds back later transfers
  size_t bytes_under_way_ = 0;
  List<Operation, InStage> drains_;  // the address of each is how many requests it waits for
};

}  // namespace weft::uct::verbs::rc
