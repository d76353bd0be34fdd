// An ofi link, in uGNI's three classes: a short packet is injected, a longer one or a small transfer goes through a
// buffer of the interface's, and bulk data straight from registered memory.
#pragma once

#include "uct/ofi/interface.h"

namespace weft::uct::ofi {

class OfiLink final : public RdmaLink {
 public:
  OfiLink(OfiInterface& iface, RdmaCommons& commons, LinkId id) : RdmaLink(iface, commons, id), ofi_(iface) {}
  ~OfiLink() override;

  void on_completion(Request& request, Status status);
  [[nodiscard]] std::string describe() const override;

 private:
  Status prepare(ByteWriter& terms) override;
  Status start(Bytes peer_path, ByteReader& peer_terms) override;
  bool transmit(Packet& packet) override;
  bool signal(Bytes packet) override { return has_taken(ofi_.send_copy(packet, *peer_)); }
  bool has_delivered() override { return completed() == posted(); }
  bool pump_device() override { return post_refused() && RdmaLink::pump_device(); }
  bool is_device_stuck() override;
  void stop() override;
  void cut_off() override;

  [[nodiscard]] bool has_room() const override { return refused_.empty() && unfinished_ < ofi_.send_depth(); }
  Packet* take_bounce(size_t length) override;
  void post_put(Packet& packet, const DeviceAddress& to) override;
  void post_bounce(Transfer& transfer) override;
  void post_piece(Transfer& transfer, MutableBytes piece, uintptr_t local_key) override;
  [[nodiscard]] uint64_t posted() const override { return posted_; }
  [[nodiscard]] uint64_t completed() const override;
  [[nodiscard]] bool holds_back(const Transfer& /*atomic*/) const override { return true; }
  bool take_answer(Transfer& atomic) override;

  void submit(Request* request, const DeviceAddress& remote = {}, Transfer* transfer = nullptr);
  bool post_refused();
  bool has_taken(Status status);

  OfiInterface& ofi_;
  Peer* peer_ = nullptr;
  List<Request> with_provider_;  // these two are in the order of their numbers
  List<Request> refused_;        // so far
  uint64_t posted_ = 0;
  uint64_t completed_before_ = UINT64_MAX;
  size_t unfinished_ = 0;
};

}  // namespace weft::uct::ofi
