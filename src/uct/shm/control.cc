// Sends and receives the packets of a control socket.
#include "uct/shm/control.h"

#include "uct/base/transport.h"

namespace weft::uct::shm {
namespace {

constexpr size_t kMaxPacket = 512;
constexpr int kBurst = 32;

// No event tells when other sockets have taken the descriptors that this user has in flight.
constexpr Duration kRetryDelay = std::chrono::milliseconds(2);

}  // namespace

Control::Control(ucs::EventLoop& loop, ucs::Descriptor socket, Listener& listener)
    : listener_(listener),
      socket_(std::move(socket)),
      watch_(loop, Action::bind<&Control::receive>(this)),
      retry_(loop, Action::bind<&Control::retry>(this)) {}

void Control::send(Kind kind, Bytes body, std::vector<int> descriptors, std::shared_ptr<const void> keep) {
  if (!socket_) return;
  std::vector<std::byte> packet(sizeof(ControlHeader) + body.size());
  ByteWriter writer(packet);
  writer.write(ControlHeader{kWireVersion, kind});
  writer.append(body);
  outbox_.push_back({std::move(packet), std::move(descriptors), std::move(keep)});
  if (outbox_.size() == 1) send_outbox();
}

void Control::send_outbox() {
  for (; !outbox_.empty(); outbox_.erase(outbox_.begin())) {
    const Status status = ucs::send_packet(socket_, outbox_.front().packet, outbox_.front().descriptors);
    if (status == Status::kNoResource) return retry_.start(kRetryDelay);
    // A peer that has gone is left to receive(), which first takes what it had sent.
    if (failed(status) && status != Status::kPeerClosed) return end(status);
  }
}

void Control::retry() {
  send_outbox();
  if (socket_ && outbox_.empty()) listener_.on_sent();
}

void Control::receive() {
  std::array<std::byte, kMaxPacket> space;
  for (int i = 0; i < kBurst && socket_; ++i) {
    Result<ucs::Packet> packet = ucs::receive_packet(socket_, space);
    if (packet.status() == Status::kNoResource) return;
    // A packet comes only once, so one that cannot be served for lack of memory must end the conversation too.
    Status status = packet.ok() ? ucs::without_exceptions([&] { return serve(*packet); }) : packet.status();
    if (packet.status() == Status::kPeerClosed) status = peer_process_ended();
    if (failed(status)) end(status);
  }
}

Status Control::serve(ucs::Packet& packet) {
  ByteReader reader(packet.data);
  const auto header = reader.read<ControlHeader>();
  WEFT_TRY(check_wire_version(header.version));
  if (header.kind == Kind::kGoodbye) return peer_has_closed();
  if (header.kind == Kind::kRefusal) return read_refusal(reader.rest());
  return listener_.on_packet(header.kind, reader, packet.descriptors);
}

void Control::refuse(const ucs::Descriptor& socket, Status status) {
  ucs::Failure failure;
  failure.capture(status);
  std::array<std::byte, kMaxPacket> space;
  ByteWriter writer(space);
  writer.write(ControlHeader{kWireVersion, Kind::kRefusal});
  write_refusal(writer, status);
  static_cast<void>(ucs::send_packet(socket, writer.written()));  // the peer sees the hang-up in any case
  static_cast<void>(failure.raise());
}

void Control::end(Status status) {
  if (!socket_) return;
  if (status != Status::kPeerClosed && status != Status::kPeerLost) refuse(socket_, status);
  hang_up();
  listener_.on_end(status);
}

void Control::say_goodbye() {
  if (!socket_) return;
  static_cast<void>(ucs::send_packet(socket_, ucs::bytes_of(ControlHeader{kWireVersion, Kind::kGoodbye})));
  outbox_.clear();
  retry_.stop();
}

void Control::hang_up() {
  watch_.stop();
  retry_.stop();
  outbox_.clear();
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);  // closing is not enough while a forked child has a copy
  socket_ = {};
}

}  // namespace weft::uct::shm
