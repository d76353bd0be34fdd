// How two ends find each other. The caller repeats its hello, trying the peer's paths in turn, until it is welcomed.
// The other end gets an endpoint only when a packet shows that the welcome has arrived: so a late copy of an old hello
// comes to nothing.
#include <algorithm>

#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"
#include "uct/base/packet/packet_interface.h"

namespace weft::uct {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 5ms;
constexpr Duration kLongestPause = 250ms;

// The likeliest path is tried this often before any other is.
constexpr unsigned kAttemptsOnFirstPath = 4;

// A packet of the handshake, being written.
class Letter : public ByteWriter {
 public:
  Letter(PacketHeader::Kind kind, LinkId to, uint16_t stamp, const Stream::Options& options) : ByteWriter(space_) {
    PacketHeader header{};
    header.link = to;
    header.stamp = stamp;
    header.window = options.window;
    header.kind = kind;
    header.service = options.service;
    write(header);
  }

 private:
  std::array<std::byte, kLongestSignal> space_;
};

}  // namespace

Status PacketLink::begin_handshake(State state) {
  state_ = state;
  heard_at_ = ucs::now();
  handshake_->deadline = ucs::after(iface_.connect_timeout());
  iface_.note_deadline(*this, handshake_->deadline);
  ByteWriter terms(handshake_->term_space);
  WEFT_TRY(ucs::without_exceptions([&] { return prepare(terms); }));
  handshake_->terms = terms.written();
  iface_.worker().start_polling(iface_);
  return Status::kOk;
}

void PacketLink::give_up_handshake() {
  std::vector<std::string> paths;
  for (const PathBytes& path : handshake_->paths) paths.push_back(iface_.describe_path(path));
  const ucs::Failure& trouble = handshake_->trouble;
  end(fail(Status::kUnreachable,
           "%u requests to connect, sent to %s, got no answer within %.3g s (WEFT_CONNECT_TIMEOUT): %s%s",
           handshake_->attempts, ucs::join(paths, " and ").c_str(), ucs::to_seconds(iface_.connect_timeout()),
           trouble ? trouble.message()
                   : "the peer has ended or is stopped, or this device does not reach it (see WEFT_NET_DEVICES)",
           iface_.own_trouble().c_str()));
}

// ---- The caller

void PacketLink::call() {
  if (state_ != State::kUnused) return;
  if (const Status status = begin_handshake(State::kCalling); failed(status)) return end(status);
  send_hello(ucs::now());
}

void PacketLink::send_hello(Time time) {
  Handshake& handshake = *handshake_;
  const unsigned attempt = handshake.attempts++;
  const size_t path =
      attempt < kAttemptsOnFirstPath ? 0 : (attempt - kAttemptsOnFirstPath + 1) % handshake.paths.size();
  handshake.next_attempt = time + std::min(kFirstPause * (1 << std::min(attempt, 16U)), kLongestPause);
  iface_.note_deadline(*this, handshake.next_attempt);

  Letter letter(PacketHeader::kHello, {}, uint16_t(path), iface_.stream_options());
  letter.write(Hello{kWireVersion, uint32_t(kPacketOverhead + max_frame_), stream_.id(), iface_.worker().identity().id,
                     handshake.peer});
  letter.write(uint8_t(iface_.own_path().size()));
  letter.append(iface_.own_path());
  letter.append(handshake.terms);
  handshake.trouble.capture(iface_.send_letter(handshake.paths[path], letter.written()));
}

void PacketLink::take_answer(const PacketHeader& header, Bytes body) {
  if (state_ != State::kCalling || end_ || header.link != stream_.id() || header.stamp >= handshake_->paths.size()) {
    return;
  }
  if (header.kind == PacketHeader::kRefusal) return end(read_refusal(body));
  ByteReader reader(body);
  const auto peer = reader.read<LinkId>();
  if (const Status status = start(handshake_->paths[header.stamp], reader); failed(status)) return end(status);
  handshake_.reset();
  state_ = State::kOpen;
  stream_.open(peer, header.window);
  if (stream_.unsent_tail() == nullptr) stream_.probe();  // to show that the welcome has arrived
  iface_.note_work(*this);
  iface_.worker().note_handshake();
}

// ---- The other end

void PacketInterface::take_hello(const PacketHeader& header, Bytes body) {
  ByteReader reader(body);
  const auto hello = reader.read<Hello>();
  const Bytes path = reader.take(reader.read<uint8_t>());
  if (!reader.ok() || !worker().identity().is_shown_by(hello.called)) return;

  const Status status = ucs::without_exceptions([&] {
    WEFT_TRY(check_wire_version(uint16_t(hello.version)));
    if (is_closing_) return fail(Status::kPeerClosed, "the worker is being destroyed");
    if (const auto known = answered_.find(key_of(hello.caller, hello.caller_link)); known != answered_.end()) {
      PacketLink* link = known->second.link;
      if (link != nullptr && link->handshake_ && !link->has_ended()) link->send_welcome(header.stamp);
      return Status::kOk;
    }
    if (hello.max_packet < kPacketOverhead + kSmallestMaxFrame || hello.max_packet > max_packet()) {
      return fail(Status::kProtocol, "it cannot take packets of %u bytes, but at most %zu", hello.max_packet,
                  max_packet());
    }
    PacketLink& link = *WEFT_TRY(add_link());
    const Status answered = ucs::without_exceptions([&] { return link.answer(header, hello, path, reader); });
    if (failed(answered)) link.end(answered);
    return answered;
  });
  if (!failed(status)) return;

  worker().log().info("%s refuses worker %016" PRIx64 ": %s", name().c_str(), hello.caller, last_error());
  Letter letter(PacketHeader::kRefusal, hello.caller_link, header.stamp, stream_options());
  write_refusal(letter, status);
  static_cast<void>(send_letter(path, letter.written()));
}

Status PacketLink::answer(const PacketHeader& header, const Hello& hello, Bytes path, ByteReader& terms) {
  handshake_ = std::make_unique<Handshake>();
  handshake_->peer.id = hello.caller;
  handshake_->paths.emplace_back(path.begin(), path.end());
  set_max_packet(hello.max_packet);
  WEFT_TRY(begin_handshake(State::kAnswering));
  WEFT_TRY(start(path, terms));
  stream_.open(hello.caller_link, header.window);
  iface_.answered_[hello_key_ = PacketInterface::key_of(hello.caller, hello.caller_link)] = {this};
  send_welcome(header.stamp);
  return Status::kOk;
}

void PacketLink::send_welcome(uint16_t stamp) {
  Letter letter(PacketHeader::kWelcome, stream_.peer(), stamp, iface_.stream_options());
  letter.write(stream_.id());
  letter.append(handshake_->terms);
  static_cast<void>(iface_.send_letter(handshake_->paths.front(), letter.written()));  // the caller will ask again
}

void PacketLink::confirm() {
  const WorkerId peer = handshake_->peer.id;
  handshake_.reset();
  state_ = State::kOpen;
  if (!failed(iface_.worker().accept(iface_, *this, peer))) return;
  is_closed_ = true;
  stream_.finish();
}

void PacketInterface::forget_handshake(PacketLink& link) {
  const auto known = answered_.find(link.hello_key_);
  if (known != answered_.end() && known->second.link == &link) known->second.link = nullptr;
  link.handshake_.reset();
}

}  // namespace weft::uct
