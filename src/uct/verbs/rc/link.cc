// Connects an rc link, carries its packets, and ends it.
#include "uct/verbs/rc/link.h"

#include <algorithm>
#include <thread>

#include "ucs/sys/text.h"
#include "uct/verbs/common/settings.h"

namespace weft::uct::verbs::rc {
namespace {

constexpr Request kSend{IBV_WR_SEND};

// A write of no bytes needs no key and no receive buffer, and the peer's device answers it unaided.
constexpr Request kEmptyWrite{IBV_WR_RDMA_WRITE};

}  // namespace

RcLink::~RcLink() { RcLink::stop(); }

// ---- Connecting

Status RcLink::prepare(ByteWriter& terms) {
  WEFT_TRY(rc_.open_engine());
  connection_ = WEFT_TRY(rc_.engine().make_connection(*this));
  terms.write(connection_->terms);
  terms.write(rc_.port().device().tag());
  return Status::kOk;
}

Status RcLink::start(Bytes peer_path, ByteReader& peer_terms) {
  const auto terms = peer_terms.read<QueuePair::Terms>();
  peer_device_ = peer_terms.read<uint32_t>();
  const std::optional<DatagramPath> path = DatagramPath::unpack(peer_path);
  if (!peer_terms.ok() || !path) return fail(Status::kProtocol, "the peer's terms of connection make no sense");
  peer_ = path->location;
  can_read_ = terms.reads != 0;
  WEFT_TRY(ucs::without_exceptions([&] {
    return connection_->pair.connect(rc_.port(), peer_, connection_->terms, terms,
                                     rc_.worker().context().settings().get(kRcTimeout));
  }));
  return connection_->receives ? connection_->receives->fill_to(SIZE_MAX) : Status::kOk;
}

// ---- Packets

bool RcLink::transmit(Packet& packet) {
  if (!sends().has_room()) return false;
  sends().add(kSend, packet);
  return true;
}

bool RcLink::signal(Bytes packet) { return sends().add_copy(kSend, packet, false); }

// Makes sure of a completion that speaks for every request so far. False if there is no room for that.
bool RcLink::signal_all() {
  rc_.ring();
  if (sends().signalled() == sends().posted()) return true;
  if (!sends().has_room()) return false;
  sends().add_marker(kEmptyWrite);
  rc_.ring();
  return true;
}

bool RcLink::has_delivered() {
  if (!signal_all()) static_cast<void>(refuse());
  return sends().completed() == sends().posted();
}

bool RcLink::probe() {
  if (sends().signalled() <= sends().completed() && sends().has_room()) sends().add_marker(kEmptyWrite);
  return true;
}

bool RcLink::pump_device() {
  bool has_all_it_needs = unposted_ == nullptr || post(*unposted_);
  if (!drains_.empty() && sends().signalled() < drains_.back().range.address) has_all_it_needs &= signal_all();
  if (connection_->receives) {
    connection_->receives->replenish();
    has_all_it_needs &= !connection_->receives->is_empty();
  }
  return has_all_it_needs;
}

void RcLink::on_room() {
  finish_drains();
  rc_.note_room();
  rc_.note_work(*this);
}

// ---- The end

void RcLink::on_broken(Status status) {
  const auto explain = [&] {
    return fail(status, "on the connection to %s, %s%s", peer_.text().c_str(), last_error(),
                rc_.port().trouble().c_str());
  };
  end(ucs::without_exceptions(explain));
}

// A request cannot be taken back, short of failing the queue pair and with it the frames behind, which must arrive. So
// this waits for the requests that use the caller's buffers. They need nothing of the peer but its device, and take
// milliseconds.
void RcLink::let_go() {
  while (drains_.pop_front() != nullptr) {
  }
  while (!unpacks_.empty()) rc_.transfers().destroy(unpacks_.front());
  for (Transfer& transfer : transfers_) transfer.operation = nullptr;
  if (unposted_ != nullptr && !unposted_->atomic) {
    Transfer& cut_short = *std::exchange(unposted_, nullptr);
    if (cut_short.unfinished_requests == 0) finish(cut_short);
  }
  for (const Time deadline = ucs::after(rc_.worker().limits().close_timeout);
       is_open() && must_wait_before_closing();) {
    pump_device();
    rc_.ring();
    rc_.harvest();
    if (ucs::now() >= deadline) end(fail(Status::kTimedOut, "its transfers did not end"));
    std::this_thread::yield();
  }
  if (has_ended()) stop();
}

bool RcLink::must_wait_before_closing() const {
  for (const Transfer& transfer : transfers_) {
    if (transfer.bounce == nullptr || &transfer == unposted_) return true;
  }
  return false;
}

// Its operations are left to the endpoint, which fails them when it closes the link.
void RcLink::stop() {
  if (connection_) rc_.engine().bury(std::move(connection_));
  unposted_ = nullptr;
  while (!transfers_.empty()) rc_.transfers().destroy(transfers_.front());
}

std::string RcLink::describe() const {
  std::string text = PacketLink::describe();
  if (!is_open() || sends().signalled() <= sends().completed()) return text;
  return ucs::format("%s%s%" PRIu64 " requests are with the device", text.c_str(), text.empty() ? "" : "; ",
                     sends().posted() - sends().completed());
}

}  // namespace weft::uct::verbs::rc
