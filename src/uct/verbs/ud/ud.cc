// Puts the streams of uct/base/packet on a station's datagrams.
#include "uct/verbs/ud/ud.h"

namespace weft::uct::verbs::ud {
namespace {

class UdLink final : public PacketLink {
 public:
  UdLink(VerbsInterface& iface, LinkId id) : PacketLink(iface, id), station_(iface.station()) {}

 private:
  Status prepare(ByteWriter& /*terms*/) override { return station_.prepare_for_data(kWidestWindow); }

  Status start(Bytes peer_path, ByteReader& /*peer_terms*/) override {
    to_peer_ = WEFT_TRY(station_.request_to(peer_path));
    return Status::kOk;
  }

  void transcribe_way(ucs::Memo& memo) override { memo(to_peer_.remote.ud.ah, to_peer_.remote.ud.remote_qpn); }

  bool transmit(Packet& packet) override { return station_.send(to_peer_, packet); }
  bool signal(Bytes packet) override { return station_.send(to_peer_, packet); }

  Station& station_;
  Request to_peer_ = Station::datagram(nullptr, 0);
};

class UdInterface final : public VerbsInterface {
 public:
  UdInterface(Worker& worker, const Site& site)
      : VerbsInterface(worker, site, kUd,
                       {.transport = "ud",
                        .device = {},
                        .max_frame = bytes_in(site.station->port().location().mtu) - kPacketOverhead,
                        .max_piece = 0,
                        .latency = 1.3e-6,
                        .bandwidth = 0.5,  // of the port's
                        .has_dormancy = true},
                       kWidestWindow) {}
  ~UdInterface() override { destroy_links(); }

  void ring() override { station().ring(); }
  Packet* take_packet() override { return station().take_packet(); }
  void harvest() override { station().completions().harvest(); }

 private:
  Result<std::unique_ptr<PacketLink>> make_link(LinkId id) override { return std::make_unique<UdLink>(*this, id); }
  [[nodiscard]] size_t max_packet_to(const Location& peer) const override { return bytes_in(peer.mtu); }
  void harvest_for_caller() override { station().completions().harvest_for_caller(); }
  void arm_device() override { station().completions().arm(); }
  void replenish() override { station().replenish(); }
};

}  // namespace

Status check(const Port& port) {
  const size_t mtu = bytes_in(port.location().mtu);
  if (mtu >= kPacketOverhead + kSmallestMaxFrame) return Status::kOk;
  return fail(Status::kUnsupported, "the port's MTU of %zu is too small: raise it to at least 1024", mtu);
}

std::unique_ptr<Interface> make_interface(Worker& worker, const VerbsInterface::Site& site) {
  return std::make_unique<UdInterface>(worker, site);
}

}  // namespace weft::uct::verbs::ud
