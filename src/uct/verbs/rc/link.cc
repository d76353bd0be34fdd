// Connects an rc link, makes its requests, and ends it.
#include "uct/verbs/rc/link.h"

#include "ucs/sys/text.h"
#include "uct/verbs/common/settings.h"
#include "uct/verbs/rc/atomic.h"

namespace weft::uct::verbs::rc {
namespace {

constexpr Request kSend{IBV_WR_SEND};

// A write of no bytes needs no key and no receive buffer, and the peer's device answers it unaided.
constexpr Request kEmptyWrite{IBV_WR_RDMA_WRITE};

Request request_for(Operation::Kind kind, const DeviceAddress& remote) {
  Request request{kind == Operation::Kind::kPut ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ};
  request.remote.rdma = {remote.address, uint32_t(remote.key)};
  return request;
}

// Between its requests, a loop keeps its guess as the old value.
DeviceAtomic atomic_of(const Transfer& transfer) {
  return {transfer.atomic, transfer.remote.address, transfer.remote.key, transfer.old_value};
}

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
  const auto peer_device = peer_terms.read<uint32_t>();
  const std::optional<DatagramPath> path = DatagramPath::unpack(peer_path);
  if (!peer_terms.ok() || !path) return fail(Status::kProtocol, "the peer's terms of connection make no sense");
  peer_ = path->location;
  meet(peer_device, rc_.properties().device_operations() & (terms.reads != 0 ? kAllOperations : kPutOperations));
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

// A goodbye is signalled itself, as the peer answers no request after it.
bool RcLink::signal(Bytes packet) {
  if (ByteReader(packet).read<PacketHeader>().kind == PacketHeader::kGoodbye) sends().signal_next();
  return sends().add_copy(kSend, packet, false);
}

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
  return rc_.port().trouble().empty();  // on a port that is down, Soft-RoCE sends nothing, and so never gives up
}

bool RcLink::pump_device() {
  bool has_all_it_needs = RdmaLink::pump_device();
  if (sends().signalled() < awaited()) has_all_it_needs &= signal_all();
  if (connection_->receives) {
    connection_->receives->replenish();
    has_all_it_needs &= !connection_->receives->is_empty();
  }
  return has_all_it_needs;
}

// ---- Memory

Status RcLink::put(Bytes data, const RemoteKey& key, uint64_t address, bool more) {
  if (data.size() > kLongestSignal) [[unlikely]]
    return RdmaLink::put(data, key, address, more);
  const bool gathers = more || rc_.is_in_burst();
  const Request request = request_for(Operation::Kind::kPut, device_address(key, address));
  if (!is_open() || !sends().add_copy(request, data, gathers)) return refuse();
  finish_adding(gathers);
  return Status::kOk;
}

Status RcLink::drain(Operation& operation) {
  const Status status = RdmaLink::drain(operation);
  if (status == Status::kInProgress && is_open() && !signal_all()) static_cast<void>(refuse());
  return status;
}

Packet* RcLink::take_bounce(size_t length) {
  return length <= kLongestSignal ? rc_.engine().chain().take_scrap() : rc_.take_packet();
}

void RcLink::post_put(Packet& packet, const DeviceAddress& to) {
  sends().add(request_for(Operation::Kind::kPut, to), packet);
}

void RcLink::post_bounce(Transfer& transfer) {
  if (transfer.is_atomic()) transfer.bounce->length = sizeof(uint64_t);
  sends().add(transfer.is_atomic() ? atomic_of(transfer).request() : request_for(transfer.kind, transfer.remote),
              *transfer.bounce, &transfer);
}

void RcLink::post_piece(Transfer& transfer, MutableBytes piece, uintptr_t local_key) {
  const ibv_sge entry{reinterpret_cast<uintptr_t>(piece.data()), uint32_t(piece.size()), uint32_t(local_key)};
  sends().add(request_for(transfer.kind, transfer.remote), entry, &transfer);
}

bool RcLink::holds_back(const Transfer& atomic) const { return atomic_of(atomic).is_loop(); }

bool RcLink::take_answer(Transfer& atomic) {
  const auto found = ByteReader(atomic.bounce->bytes()).read<uint64_t>();
  DeviceAtomic attempt = atomic_of(atomic);
  const bool is_done = attempt.take_answer(found);
  atomic.old_value = is_done ? attempt.old_value() : found;
  return is_done;
}

// ---- The end

void RcLink::on_broken(Status status) {
  const auto explain = [&] {
    return fail(status, "on the connection to %s, %s%s", peer_.text().c_str(), last_error(),
                rc_.port().trouble().c_str());
  };
  end(ucs::without_exceptions(explain));
}

void RcLink::stop() {
  if (connection_) rc_.engine().bury(std::move(connection_));
  RdmaLink::stop();
}

std::string RcLink::describe() const {
  std::string text = PacketLink::describe();
  if (!is_open() || sends().signalled() <= sends().completed()) return text;
  return ucs::format("%s%s%" PRIu64 " requests are with the device", text.c_str(), text.empty() ? "" : "; ",
                     sends().posted() - sends().completed());
}

}  // namespace weft::uct::verbs::rc
