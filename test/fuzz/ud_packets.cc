// Fuzzes the packets of ud, whose handshake and packing rc and ofi share. They go in where a device's would.
#include "packet/simulated_ud.h"
#include "ucs/sys/sanitizer.h"
#include "uct/base/packet/packet_interface.h"
#include "victim.h"

namespace weft::fuzz {
namespace {

using uct::PacketHeader;

constexpr uint16_t kNoPort = 0;  // the kernel refuses to send there

class PacketWire final : public Wire {
 public:
  [[nodiscard]] uct::PathList paths() const override { return {{uct::simulated::kCode, Blob::of(kNoPort)}}; }

  void feed(uct::Worker& worker, uint8_t options, Bytes bytes) override {
    uct::PacketInterface& iface = iface_of(worker);
    uct::Packet& packet = *iface.take_packet();
    packet.length = std::min(bytes.size(), iface.max_packet());
    ucs::copy_bytes(packet.data(), bytes.data(), packet.length);
    ASAN_POISON_MEMORY_REGION(packet.data() + packet.length, iface.max_packet() - packet.length);
    iface.receive(packet, (options & Step::kOne) == 0);
    iface.settle();
  }

  void meddle(uct::Worker& worker, uint8_t options) override {
    if ((options & Step::kOne) != 0) return worker.dormancy().trim(2);
    iface_of(worker).tick();
  }

 private:
  static uct::PacketInterface& iface_of(uct::Worker& worker) {
    return static_cast<uct::PacketInterface&>(*worker.interfaces()[0]);
  }
};

void play(Bytes script) {
  static Home home(uct::simulated::catalog(), {"WEFT_AWAKE_ENDPOINTS=0"});
  PacketWire wire;
  home.play(wire, script);
}

constexpr uct::LinkId kPeersLink{5, 5};

// The victim's first link is its own, and its second the one that the peer opens. A sequence starts at its generation.
PacketHeader header(PacketHeader::Kind kind, uint32_t link, uint32_t sequence = 0, uint32_t acknowledged = 0) {
  PacketHeader made{};
  made.link = {link, filled_with<uint32_t>(1)};
  made.sequence = kPeersLink.generation + sequence;
  made.acknowledged = made.link.generation + acknowledged;
  made.window = uct::kNarrowestWindow;
  made.kind = kind;
  return made;
}

Blob data(uint32_t link, uint32_t sequence, const std::vector<Frame>& frames) {
  Blob packet = Blob::of(header(PacketHeader::kData, link, sequence));
  for (const Frame& frame : frames) {
    packet.resize(uct::PackedFrame::start_after(packet.size()) - sizeof(uct::PackedFrame));
    packet.add(Blob::of(uct::PackedFrame{frame.type, uint16_t(frame.bytes.size())}, frame.bytes));
  }
  return feeding(packet);
}

std::vector<Blob> seeds() {
  const Step call{Step::kMessage, 0, 8};
  const Blob welcome = feeding(Blob::of(header(PacketHeader::kWelcome, 0), kPeersLink));
  const uct::Hello hello{uct::kWireVersion, 1024, kPeersLink, peer_identity().id, victim_identity()};
  const Frame note{uct::FrameType(1), Blob::of("hello")};
  const Frame burst{uct::kBurst, Blob::of(uint32_t{8}, uct::ExpressLane::kTagBase, zeros(8))};
  std::vector<Blob> scripts{
      Blob::of(feeding(Blob::of(header(PacketHeader::kHello, 0), hello, uint8_t{sizeof kNoPort}, kNoPort)),
               data(1, 1, {note}), data(1, 0, {burst}), feeding(Blob::of(header(PacketHeader::kGoodbye, 1, 2)))),
      Blob::of(call, welcome, Step{Step::kMessage, 0, 6000},
               feeding(Blob::of(header(PacketHeader::kAck, 0, 0, 1), uint64_t{0b1110})),
               feeding(Blob::of(header(PacketHeader::kAck, 0, 0, 7), uint64_t{0})), Step{Step::kClose},
               feeding(Blob::of(header(PacketHeader::kFarewell, 0)))),
      Blob::of(call, feeding(Blob::of(header(PacketHeader::kRefusal, 0), Status::kVersion, "too new")))};
  for (const auto& exchanges : {operation_exchanges(), tag_exchanges()}) {
    for (const Exchange& exchange : exchanges)
      scripts.push_back(Blob::of(call, welcome, calls_of(exchange), data(0, 0, exchange.frames)));
  }
  return scripts;
}

}  // namespace

const Target kUd{"ud", play, seeds};

}  // namespace weft::fuzz
