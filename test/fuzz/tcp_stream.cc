// Fuzzes the TCP stream, handshakes included, over real sockets on loopback: one that the peer dials, and one that the
// victim does.
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "ucs/sys/inet.h"
#include "uct/api/catalog.h"
#include "uct/tcp/tcp.h"
#include "uct/tcp/wire.h"
#include "victim.h"

namespace weft::fuzz {
namespace {

namespace tcp = uct::tcp;

// It is closed with a reset, or the ports would run out.
ucs::Descriptor adopt(int fd) {
  if (fd < 0) return {};
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  const int yes = 1;
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return std::move(*ucs::Descriptor::adopt(fd, "a socket"));
}

ucs::SocketAddress loopback(uint16_t port) { return ucs::IpAddress::loopback(AF_INET).with_port(port); }

class TcpWire final : public Wire {
 public:
  TcpWire() : listener_(adopt(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0))) {
    sockaddr_in address{};
    socklen_t length = sizeof address;
    const ucs::SocketAddress any_port = loopback(0);
    require(bind(listener_.get(), any_port.get(), any_port.length) == 0 && listen(listener_.get(), 4) == 0 &&
                getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &length) == 0,
            "the peer can listen");
    port_ = ntohs(address.sin_port);
  }

  [[nodiscard]] uct::PathList paths() const override {
    return {{tcp::kCode, Blob::of(tcp::Home{.port = port_, .loopback_v4 = 1, .loopback_v6 = 0, .network = 0})}};
  }

  void feed(uct::Worker& worker, uint8_t options, Bytes bytes) override {
    const int fd = socket_to(worker, options).get();
    send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    static_cast<void>(worker.event_loop().dispatch());  // as the background thread would, some time
  }

  void meddle(uct::Worker& worker, uint8_t options) override {
    ucs::Descriptor& socket = socket_to(worker, options);
    recv(socket.get(), nullptr, INT32_MAX, MSG_TRUNC | MSG_DONTWAIT);
    if ((options & Step::kOther) != 0) socket = {};
  }

 private:
  ucs::Descriptor& socket_to(uct::Worker& worker, uint8_t options) {
    const bool peer_dials = (options & Step::kOne) != 0;
    ucs::Descriptor& chosen = sockets_[peer_dials ? 1 : 0];
    if (chosen) return chosen;
    if (peer_dials) {
      uct::PathList paths;
      for (const auto& iface : worker.interfaces()) iface->add_paths(paths);
      const ucs::SocketAddress victim = loopback(ByteReader(paths.at(0).bytes).read<uint16_t>());
      chosen = adopt(socket(AF_INET, SOCK_STREAM, 0));
      static_cast<void>(connect(chosen.get(), victim.get(), victim.length));
    } else {
      chosen = adopt(accept(listener_.get(), nullptr, nullptr));
    }
    static_cast<void>(worker.event_loop().dispatch());
    return chosen;
  }

  ucs::Descriptor listener_;
  uint16_t port_ = 0;
  std::array<ucs::Descriptor, 2> sockets_;
};

void play(Bytes script) {
  static Home home(uct::catalog(), {"WEFT_TLS=tcp", "WEFT_NET_DEVICES=lo"});
  TcpWire wire;
  home.play(wire, script);
}

Blob framed(uint32_t type, tcp::ChannelId channel, const Blob& bytes = {}) {
  return Blob::of(tcp::FrameHeader{uint32_t(bytes.size()), type, channel}, bytes,
                  zeros(tcp::padded(bytes.size()) - bytes.size()));
}

std::vector<Blob> seeds() {
  constexpr tcp::ChannelId kVictims = 2;
  constexpr tcp::ChannelId kPeers = 3;
  const Blob hello = Blob::of(tcp::Hello{.target = victim_identity(), .sender = peer_identity()});
  const Blob welcome = Blob::of(tcp::Welcome{.id = peer_identity().id});
  const Blob long_put =
      Blob::of(framed(tcp::kOpenChannel, kPeers),
               framed(uint32_t(uct::FrameType::kPut), kPeers, Blob::of(uct::RangeHeader{kWritable, 0, 9000})),
               framed(uint32_t(uct::FrameType::kRequestData), kPeers, Blob::of(zeros(9000))),
               framed(tcp::kCloseChannel, kPeers));
  const Step dial{Step::kMessage, 0, 8};
  std::vector<Blob> scripts{
      Blob::of(feeding(hello, Step::kOne), feeding(Blob::of(Bytes(long_put).first(100)), Step::kOne),
               feeding(Blob::of(Bytes(long_put).subspan(100), framed(tcp::kGoodbye, 0)), Step::kOne)),
      Blob::of(dial, feeding(hello, Step::kOne), feeding(welcome)),
      Blob::of(dial,
               feeding(Blob::of(tcp::Preamble{.kind = tcp::Preamble::Kind::kRefusal}, Status::kVersion, "too new")))};
  for (const auto& exchanges : {operation_exchanges(), tag_exchanges()}) {
    for (const Exchange& exchange : exchanges) {
      Blob stream;
      for (const Frame& frame : exchange.frames) stream.add(framed(uint32_t(frame.type), kVictims, frame.bytes));
      scripts.push_back(Blob::of(dial, feeding(welcome), calls_of(exchange), feeding(stream)));
    }
  }
  return scripts;
}

}  // namespace

const Target kTcp{"tcp", play, seeds};

}  // namespace weft::fuzz
