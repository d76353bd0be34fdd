// Carries each packet as a UDP datagram on loopback. A path is a port.
#include "packet/simulated_ud.h"

#include <netinet/in.h>

#include <random>

#include "ucp/settings.h"
#include "uct/base/packet/deputy.h"
#include "uct/base/packet/packet_interface.h"

namespace weft::uct::simulated {
namespace {

constexpr size_t kMtu = 1024;

sockaddr_in loopback(uint16_t port) { return {AF_INET, port, {htonl(INADDR_LOOPBACK)}, {}}; }

class SocketInterface final : public PacketInterface {
 public:
  explicit SocketInterface(Worker& worker)
      : PacketInterface(worker,
                        {.transport = "ud",
                         .device = "simulated",
                         .max_frame = kMtu - kPacketOverhead,
                         .max_piece = 0,
                         .latency = latency,
                         .bandwidth = 1e9,
                         .has_dormancy = true},
                        {Stream::Delivery::kLossy, 0, kWidestWindow}),
        pool_({"packets", Packet::footprint(kMtu), alignof(Packet)}, worker.log()),
        deputy_(worker.event_loop(), Deputy::Serve::bind<&SocketInterface::serve>(this)) {}
  ~SocketInterface() override { destroy_links(); }

  Status open() {
    socket_ = WEFT_TRY(ucs::Descriptor::adopt(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), "a socket"));
    sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    auto* any = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_.get(), any, length) != 0 || getsockname(socket_.get(), any, &length) != 0)
      return ucs::fail_errno("cannot bind");
    port_ = address.sin_port;
    WEFT_TRY(worker().sleep_set().add(socket_.get(), EPOLLIN, nullptr));
    return deputy_.start(socket_.get());
  }

  bool send(uint16_t port, Bytes packet) {
    const sockaddr_in to = loopback(port);
    if (random_() % 100 >= percent_lost)
      sendto(socket_.get(), packet.data(), packet.size(), 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
    return true;
  }

  void add_paths(PathList& paths) const override { paths.push_back({kCode, {own_path().begin(), own_path().end()}}); }
  Result<Link*> connect(const Address& peer, bool /*insists*/) override {
    const Bytes path = peer.paths.first(kCode).value_or(Bytes{});
    return connect_by(peer, {{path.begin(), path.end()}}, kMtu);
  }

  void ring() override {}
  Packet* take_packet() override {
    Result<void*> place = pool_.get();
    return place.ok() ? new (*place) Packet(pool_, 0) : nullptr;
  }
  void harvest() override {
    while (Packet* taken = take_packet()) {
      Packet& packet = *taken;
      const ssize_t length = recv(socket_.get(), packet.data(), kMtu, 0);
      if (length < 0) return packet.release();
      packet.length = length;
      if (const auto meddle = meddler.load()) meddle({packet.data(), packet.length});
      receive(packet, true);
    }
  }

 private:
  Result<std::unique_ptr<PacketLink>> make_link(LinkId id) override;
  void harvest_for_caller() override {
    deputy_.note_visit();
    harvest();
  }
  void arm_device() override { harvest(); }
  void replenish() override {}
  Status send_letter(Bytes path, Bytes packet) override {
    send(ByteReader(path).read<uint16_t>(), packet);
    return Status::kOk;
  }
  [[nodiscard]] Bytes own_path() const override { return ucs::bytes_of(port_); }
  [[nodiscard]] std::string describe_path(Bytes /*path*/) const override { return "a port"; }
  [[nodiscard]] std::string own_trouble() const override { return ""; }

  bool serve() {
    harvest();
    settle();
    return true;
  }

  ucs::MemoryPool pool_;
  ucs::Descriptor socket_;
  uint16_t port_ = 0;
  std::minstd_rand random_{uint32_t(worker().identity().id)};
  Deputy deputy_;
};

class SocketLink final : public PacketLink {
 public:
  SocketLink(SocketInterface& iface, LinkId id) : PacketLink(iface, id), socket_(iface) {}

 private:
  Status prepare(ByteWriter& /*terms*/) override { return Status::kOk; }
  Status start(Bytes peer_path, ByteReader& /*peer_terms*/) override {
    port_ = ByteReader(peer_path).read<uint16_t>();
    return Status::kOk;
  }
  void transcribe_way(ucs::Memo& memo) override { memo(port_); }
  bool transmit(Packet& packet) override { return socket_.send(port_, packet.bytes()); }
  bool signal(Bytes packet) override { return socket_.send(port_, packet); }

  SocketInterface& socket_;
  uint16_t port_ = 0;
};

Result<std::unique_ptr<PacketLink>> SocketInterface::make_link(LinkId id) {
  return std::make_unique<SocketLink>(*this, id);
}

class SocketDriver final : public Driver {
 public:
  Status open_interfaces(Worker& worker, Interfaces& interfaces) override {
    auto iface = std::make_unique<SocketInterface>(worker);
    WEFT_TRY(iface->open());
    interfaces.push_back(std::move(iface));
    return Status::kOk;
  }
};

Result<std::unique_ptr<Driver>> open(Context& context) {
  context.add_device({"ud", "simulated"});
  return std::make_unique<SocketDriver>();
}

constexpr std::array kTransports{Transport{.name = "ud", .open = open}};

}  // namespace

Catalog catalog() { return {kTransports, {}, ucp::kSettings}; }

}  // namespace weft::uct::simulated
