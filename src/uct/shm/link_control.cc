// Opens and closes a channel. control.h lists the steps.
#include <cerrno>
#include <csignal>

#include "uct/base/settings.h"
#include "uct/shm/interface.h"
#include "uct/shm/link.h"

namespace weft::uct::shm {

using Kind = Control::Kind;

namespace {

// The bell of a channel that the peer has not mapped. It sets its own before kWelcome.
constexpr uint64_t kUnopened = UINT64_MAX;

}  // namespace

ShmLink::ShmLink(ShmInterface& iface, ucs::Descriptor socket, pid_t pid)
    : iface_(iface),
      pid_(pid),
      bell_(iface.next_bell()),
      control_(iface.worker().event_loop(), std::move(socket), *this),
      greeting_deadline_(iface.worker().event_loop(), Action::bind<&ShmLink::on_silence>(this)) {}

ShmLink::~ShmLink() {
  if (!closed_) control_.say_goodbye();
  if (channel_.size() != 0) reader_.leave();
}

// ---- Opening

Status ShmLink::greet(const Address& peer) {
  peer_id_ = peer.id;
  control_.send(Kind::kHello, ucs::bytes_of(Hello{peer, iface_.worker().identity().id}));
  return control_.start();
}

Status ShmLink::await_greeting() {
  accepted_ = true;
  greeting_deadline_.start(iface_.worker().context().settings().get(kConnectTimeout));
  WEFT_TRY(control_.start());
  control_.receive();  // it is usually there already
  return Status::kOk;
}

void ShmLink::on_silence() { control_.end(fail(Status::kTimedOut, "no token came within WEFT_CONNECT_TIMEOUT")); }

// Whether frames can be sent now.
bool ShmLink::open() noexcept {
  if (channel_.size() == 0 && !end_) {
    const Status status = ucs::without_exceptions([&] { return send_open(); });
    if (failed(status)) {
      control_.end(status);
      endpoint_->on_failure(end_.raise());
    }
  }
  // A frame that reports done must not depend on a packet that is still here.
  if (send_inline_below_ == 0 && channel_.size() != 0 && !control_.is_sending()) {
    send_inline_below_ = max_inline_ + 1;
    express_.writer = ucs::RingWriter(out_ring_);
  }
  return send_inline_below_ != 0;
}

Status ShmLink::send_open() {
  const Introduction introduction = iface_.introduction();
  const size_t size = Channel::size(introduction.ring_size);
  auto channel = std::make_shared<ucs::SharedSegment>(WEFT_TRY(ucs::SharedSegment::create("weft-channel", size, size)));
  map_channel(std::move(channel->mapping), introduction.ring_size, 0);
  out_->bell.store(kUnopened, std::memory_order_relaxed);

  std::vector<int> descriptors = iface_.shared_descriptors();
  descriptors.push_back(channel->fd.get());
  control_.send(Kind::kOpen, ucs::bytes_of(introduction), std::move(descriptors), channel);
  return Status::kOk;
}

void ShmLink::map_channel(ucs::Mapping channel, size_t ring_size, size_t own_lane) {
  bulk_.reserve(iface_.options().bulk_quota);
  channel_ = std::move(channel);
  channel_.prefault(0, channel_.size());
  auto& lanes = channel_.at<Channel>()->lanes;
  const auto ring = [&](size_t lane) {
    std::byte* data = channel_.data() + sizeof(Channel) + lane * ucs::RingMemory::footprint(ring_size);
    return ucs::RingMemory{data, ring_size, &lanes[lane].consumed};
  };
  out_ = &lanes[own_lane];
  in_ = &lanes[1 - own_lane];
  express_.bell = &out_->bell;
  out_ring_ = ring(own_lane);
  reader_ = ucs::RingReader(ring(1 - own_lane));
  max_inline_ = ucs::RingMemory::max_payload(ring_size);
  set_polled(false);
}

Status ShmLink::on_packet(Kind kind, ByteReader body, std::span<ucs::Descriptor> descriptors) {
  if (kind == Kind::kHello && peer_id_ == 0) return on_hello(body.read<Hello>());
  if (kind == Kind::kOpen && accepted_ && peer_id_ != 0 && peer_ == nullptr)
    return on_open(body.read<Introduction>(), descriptors);
  if (kind == Kind::kWelcome && !accepted_ && channel_.size() != 0 && peer_ == nullptr) {
    peer_ = WEFT_TRY(iface_.meet(peer_id_, body.read<Introduction>(), descriptors, pid_));
    start_receiving();
  } else if (kind == Kind::kWantSegment && peer_ != nullptr) {
    const auto stamp = body.read<Stamp>();
    const std::shared_ptr<const ucs::SharedSegment> segment = iface_.domain().find_segment(stamp.value);
    control_.send(Kind::kSegment, ucs::bytes_of(stamp), segment ? std::vector{segment->fd.get()} : std::vector<int>{},
                  segment);
  } else if (kind == Kind::kSegment && peer_ != nullptr) {
    const auto stamp = body.read<Stamp>();
    std::erase(wanted_segments_, stamp.value);
    peer_->add_segment(stamp, descriptors[0], iface_.worker().log());
    iface_.worker().note_handshake();
  } else {
    return fail(Status::kProtocol, "a control packet of kind %u came out of turn", unsigned(kind));
  }
  return Status::kOk;
}

Status ShmLink::on_hello(const Hello& hello) {
  if (!iface_.worker().identity().is_shown_by(hello.target) || hello.sender == 0) {
    return fail(Status::kUnreachable, "the connection did not show this worker's token");
  }
  peer_id_ = hello.sender;
  greeting_deadline_.stop();
  return Status::kOk;
}

Status ShmLink::on_open(const Introduction& introduction, std::span<ucs::Descriptor> descriptors) {
  const size_t ring_size = introduction.ring_size;
  if (ring_size < ucs::RingMemory::kSmallestSize || ring_size % ucs::kCacheLine != 0) {
    return fail(Status::kProtocol, "a ring cannot have %zu bytes", ring_size);
  }
  map_channel(WEFT_TRY(ucs::Mapping::of_segment(descriptors[3], Channel::size(ring_size))), ring_size, 1);
  peer_ = WEFT_TRY(iface_.meet(peer_id_, introduction, descriptors, pid_));
  control_.send(Kind::kWelcome, ucs::bytes_of(iface_.introduction()), iface_.shared_descriptors());
  if (!control_.is_sending()) on_sent();
  return Status::kOk;
}

void ShmLink::on_sent() {
  if (accepted_ && peer_ != nullptr && endpoint_ == nullptr && !closed_) {
    const Status status = iface_.worker().accept(iface_, *this, peer_id_);
    if (status == Status::kPeerClosed) control_.say_goodbye();  // a bare hang-up would be taken for a death
    if (failed(status)) return control_.end(status);
    start_receiving();
  }
  on_buffer_free();
}

void ShmLink::start_receiving() {
  if (!closed_) iface_.add_receiver(*this);
  iface_.worker().note_handshake();
}

// ---- Closing

Status ShmLink::check_peer() {
  if (peer_ == nullptr && !end_) control_.receive();
  const Status status = end_ || peer_ == nullptr ? end_.raise() : peer_->check();
  return failed(status) ? fail(status, "cannot reach worker %016" PRIx64 " over shm: %s", peer_id_, last_error())
                        : status;
}

Status ShmLink::check_process() const {
  if (peer_ != nullptr) WEFT_TRY(peer_->check());
  // A peer that has mapped the channel reads what is in it, though its kWelcome has not come through.
  const bool has_refused = peer_ == nullptr && end_ && (out_ == nullptr || out_->bell.load() == kUnopened);
  const bool is_gone = has_refused || (pid_ != 0 && kill(pid_, 0) != 0 && errno == ESRCH);
  return is_gone ? peer_process_ended() : Status::kOk;
}

// A socket hangs up at once, unless a forked child has a copy of it.
void ShmLink::tick() {
  const Status status = peer_ != nullptr && bulk_.empty() ? peer_->check() : check_process();
  if (!failed(status)) return;
  if (closed_) iface_.worker().schedule(settler_);
  ucs::Failure cause;
  cause.capture(status);
  control_.receive();  // its last packets may be needed to read its last frames
  control_.end(cause.raise());
}

void ShmLink::on_end(Status status) {
  if (status == Status::kPeerLost && peer_ == nullptr && !accepted_) {
    status = fail(status, "the peer's process ended, or its worker was closed, before it answered");
  }
  end_.capture(status);
  greeting_deadline_.stop();
  if (peer_id_ == 0) iface_.worker().log().info("dropped a local connection: %s", last_error());
  on_sent();  // a peer that went before it could be welcomed may still have left frames
  iface_.worker().note_handshake();
  iface_.worker().schedule(settler_);
}

void ShmLink::close() {
  if (gpu_owner_ != 0) iface_.worker().context().gpus().unmap_all_of(gpu_owner_);  // or it could never be reused
  for (SharedCopy& copy : copies_) {
    if (!copy.is_free()) copy.revoke(*peer_);
  }
  endpoint_ = nullptr;
  closed_ = true;
  helper_.cancel();
  control_.say_goodbye();
  iface_.worker().schedule(settler_);
}

// From progress, so that no batch of this link's is under way.
void ShmLink::settle() {
  if (endpoint_ != nullptr) {
    // What the peer sent before it went comes first. Once told, the endpoint closes the link.
    if (peer_ != nullptr && !endpoint_->is_deaf() && read_ring() != 0) return iface_.worker().schedule(settler_);
    if (endpoint_ != nullptr) endpoint_->on_failure(end_.raise());
    return;
  }
  iface_.remove_receiver(*this);
  if (channel_.size() != 0) reader_.leave();
  if (peer_ != nullptr) wake_writer();
  if (!bulk_.empty()) reclaim_bulk();
  if (!bulk_.empty()) return watch_credit();  // the peer has yet to read them
  delete this;
}

}  // namespace weft::uct::shm
