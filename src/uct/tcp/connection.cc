// A connection's socket, its channels and its end.
#include "uct/tcp/connection.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "ucs/sys/text.h"
#include "uct/tcp/engine.h"

namespace weft::uct::tcp {

namespace {

// How long this side's own attempt may keep the peer's waiting.
constexpr Duration kParkingTime = std::chrono::seconds(5);

}  // namespace

Connection::Connection(Engine& engine, const Identity& peer, size_t device, uint64_t serial)
    : engine_(engine),
      peer_(peer),
      device_(device),
      serial_(serial),
      parking_limit_(engine.worker().event_loop(), Action::bind<&Connection::use_parked>(this)),
      writable_(engine.worker().event_loop(), Action::bind<&Connection::write>(this)) {}

Connection::~Connection() {
  end(Status::kCanceled);
  engine_.forget(*this);
  if (in_ != nullptr) engine_.input_buffers().put(in_);
  if (out_ != nullptr) engine_.output_buffers().put(out_);
  while (!channels_.empty()) delete &channels_.front();
}

// ---- Getting a socket

Status Connection::prepare_to_dial(const std::vector<Route>& routes, bool insists_on_device) {
  insists_on_device_ = insists_on_device;
  const auto handler = Dialer::Handler::bind<&Connection::on_dialled>(this);
  return ucs::without_exceptions([&] {
    dialer_ = std::make_unique<Dialer>(engine_.worker(), engine_.network(), peer_, routes, handler);
    return Status::kOk;
  });
}

// When both dial at once, the socket of the one with the lower id is used. The other is parked instead of refused, as a
// firewall may let through only that direction.
bool Connection::offer(ucs::Descriptor& socket, size_t device) {
  const WorkerId own_id = engine_.worker().identity().id;
  if (socket_ || has_ended() || own_id == peer_.id || (insists_on_device_ && device != device_)) return false;
  if (dialer_ != nullptr && dialer_->has_started() && own_id < peer_.id) {
    parked_ = std::move(socket);
    parked_device_ = device;
    parking_limit_.start(kParkingTime);
  } else {
    welcome(std::move(socket), device);
  }
  return true;
}

void Connection::use_parked() {
  // The peer has hung up if it has taken this side's socket, whose Welcome is then on its way.

  ucs::Descriptor socket = std::move(parked_);
  if (socket && !ucs::has_hung_up(socket)) welcome(std::move(socket), parked_device_);
}

void Connection::on_dialled(ucs::Descriptor* socket, size_t device, Status status) {
  if (socket != nullptr) return establish(std::move(*socket), device);
  use_parked();
  if (!socket_) end(status);
}

void Connection::welcome(ucs::Descriptor socket, size_t device) {
  const Welcome welcome{.id = engine_.worker().identity().id};
  send(socket.get(), &welcome, sizeof welcome, MSG_NOSIGNAL);  // a new socket has room, and a dead one fails when read
  establish(std::move(socket), device);
}

void Connection::establish(ucs::Descriptor socket, size_t device) {
  engine_.network().adapt(socket, device);
  if (dialer_ != nullptr) dialer_->cancel();
  parked_ = {};
  device_ = device;
  if (const Status status = engine_.add_socket(*this, socket); failed(status)) return end(status);
  socket_ = std::move(socket);
  socket_.keep_from_children();
  write();
}

// ---- Channels

Channel& Connection::open_channel() {
  channels_.push_back(*new Channel(*this, 0));
  return channels_.back();
}

Status Connection::accept_channel(ChannelId id) {
  if (id != 2 * ++opened_there_) return fail(Status::kProtocol, "the peer opened channel %u out of turn", id / 2);
  if (by_id_.size() >= kMaxChannels)
    return fail(Status::kProtocol, "two workers may have at most %zu endpoints between them", kMaxChannels);
  return ucs::without_exceptions([&] {
    channels_.push_back(*new Channel(*this, id));
    by_id_[id] = &channels_.back();
    return engine_.worker().accept(engine_.interface_of(device_), channels_.back(), peer_.id);
  });
}

// Null if this side has closed it.
Channel* Connection::find_channel(ChannelId id) {
  if (last_found_ == nullptr || last_found_->id_ != id) {
    const auto found = by_id_.find(id);
    last_found_ = found == by_id_.end() ? nullptr : found->second;
  }
  return last_found_ != nullptr && last_found_->endpoint_ != nullptr ? last_found_ : nullptr;
}

void Channel::close() {
  endpoint_ = nullptr;
  connection_.close_channel(*this);
}

void Connection::close_channel(Channel& channel) {
  if (channel.id_ != 0 && !has_ended()) {
    if (!append_farewell(channel.id_, kCloseChannel)) return waiting_.push_back(channel);
    gather();
  }
  by_id_.erase(channel.id_);
  last_found_ = nullptr;
  delete &channel;
  if (channels_.empty()) engine_.worker().schedule(reaper_);
}

// ---- The end

// A socket stays for as long as both workers do: closing an idle one would race with the peer's next endpoint.
void Connection::reap() {
  const bool is_unused = !socket_ && (dialer_ == nullptr || !dialer_->has_started());
  if (channels_.empty() && (end_ || is_unused)) delete this;
}

void Connection::end(Status status) {
  if (end_) return;
  end_.capture(status);
  if (dialer_ != nullptr) dialer_->cancel();
  parked_ = {};
  writable_.stop();
  if (socket_) {
    engine_.remove_socket(*this);
    shutdown(socket_.get(), SHUT_RDWR);  // closing is not enough while a forked child has a copy
    socket_ = {};
  }
  out_limit_ = 0;
  for (Channel& channel : channels_) {
    if (channel.endpoint_ != nullptr) {
      channel.endpoint_->on_failure(end_.raise());
    } else {
      close_channel(channel);
    }
  }
  engine_.worker().schedule(reaper_);
}

void Connection::tick() {
  if (!socket_) return;
  if (out_ == nullptr && !waiting_.empty()) write();  // a farewell found no buffer, and no event tells of memory
  if (const Status status = engine_.network().check_answering(socket_); failed(status)) end(status);
}

// The kernel drops what it has not sent if anything arrives for a closed socket, so that is what must be waited for. On
// loopback, sent is received; elsewhere it takes the peer's acknowledgement.
bool Connection::say_goodbye() {
  if (has_ended() || (!socket_ && out_end_ == 0)) return true;
  if (!socket_) return false;
  if (!said_goodbye_ && waiting_.empty()) said_goodbye_ = append_farewell(0, kGoodbye);
  write();
  // The peer may be doing the same, and waiting for this side to make room.
  const ssize_t discarded = recv(socket_.get(), nullptr, INT32_MAX, MSG_TRUNC);
  if (discarded == 0 || (discarded < 0 && errno != EAGAIN)) return true;

  int queued = 0;
  const bool is_loopback = engine_.network().devices()[device_].is_loopback;
  ioctl(socket_.get(), is_loopback ? SIOCOUTQNSD : SIOCOUTQ, &queued);
  return has_ended() || (said_goodbye_ && out_end_ == 0 && size_t(queued) <= farewell_bytes_);
}

std::string Channel::describe() const { return connection_.describe(); }

std::string Connection::describe() const {
  if (end_) return "";
  if (!socket_) return dialer_ != nullptr ? dialer_->describe() : "";
  int queued = 0;
  ioctl(socket_.get(), SIOCOUTQ, &queued);
  return ucs::format("its socket, on %s, holds %d bytes that the peer has not taken, and %zu more wait for room there",
                     engine_.network().devices()[device_].name.c_str(), queued, out_end_ - out_begin_);
}

}  // namespace weft::uct::tcp
