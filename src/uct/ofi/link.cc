// Makes a link's requests, and keeps those that the provider cannot take yet.
#include "uct/ofi/link.h"

#include "ucs/sys/text.h"

namespace weft::uct::ofi {
namespace {

using Kind = Request::Kind;

Kind kind_of(const Transfer& transfer) {
  if (transfer.is_atomic()) return Kind::kAtomic;
  return transfer.kind == Operation::Kind::kPut ? Kind::kWrite : Kind::kRead;
}

}  // namespace

// ---- Connecting

Status OfiLink::prepare(ByteWriter& terms) {
  terms.write(ofi_.port().tag());
  terms.write(ofi_.properties().device_operations());
  return ofi_.prepare_for_link();
}

Status OfiLink::start(Bytes peer_path, ByteReader& peer_terms) {
  const auto peer_device = peer_terms.read<uint32_t>();
  meet(peer_device, ofi_.properties().device_operations() & peer_terms.read<uint32_t>());
  if (ofi_.port().max_inject() < kPacketOverhead + kLongestDirect) never_send_directly();
  return ucs::without_exceptions([&] {
    peer_ = WEFT_TRY(ofi_.find_peer(peer_path));
    ++peer_->users;
    return Status::kOk;
  });
}

// ---- Requests

bool OfiLink::transmit(Packet& packet) {
  if (!has_room()) return false;
  if (packet.length <= std::min(kLongestSignal, ofi_.port().max_inject())) return signal(packet.bytes());
  submit(ofi_.make_request(Kind::kSend, packet));
  return true;
}

Packet* OfiLink::take_bounce(size_t length) {
  return length <= kLongestSignal ? ofi_.take_scrap() : ofi_.take_packet();
}

void OfiLink::post_put(Packet& packet, const DeviceAddress& to) { submit(ofi_.make_request(Kind::kWrite, packet), to); }

void OfiLink::post_bounce(Transfer& transfer) {
  Request* request = ofi_.make_request(kind_of(transfer), *transfer.bounce);
  if (request != nullptr && transfer.is_atomic()) request->set_atomic(transfer.atomic);
  submit(request, transfer.remote, &transfer);
}

void OfiLink::post_piece(Transfer& transfer, MutableBytes piece, uintptr_t local_key) {
  submit(ofi_.make_request(kind_of(transfer), piece, local_key), transfer.remote, &transfer);
}

void OfiLink::submit(Request* request, const DeviceAddress& remote, Transfer* transfer) {
  if (request == nullptr) return end(Status::kNoMemory);
  request->remote = remote;
  request->transfer = transfer;
  request->link = this;
  request->number = posted_++;
  ++unfinished_;
  refused_.push_back(*request);
  if (!post_refused()) ofi_.await_room(*this);
}

bool OfiLink::post_refused() {
  while (!refused_.empty()) {
    if (!has_taken(ofi_.post(refused_.front(), *peer_))) return false;
    with_provider_.push_back(refused_.front());
  }
  return true;
}

bool OfiLink::has_taken(Status status) {
  if (failed(status) && status != Status::kNoResource) [[unlikely]]
    end(status == Status::kSystem ? Status::kPeerLost : status);
  return !failed(status);
}

// ---- Completions

uint64_t OfiLink::completed() const {
  if (!with_provider_.empty()) return with_provider_.front().number;
  return refused_.empty() ? posted_ : refused_.front().number;
}

void OfiLink::on_completion(Request& request, Status status) {
  Transfer* transfer = request.transfer;
  ofi_.destroy(request);
  --unfinished_;
  if (failed(status)) end(status);
  if (has_ended()) return;
  if (transfer != nullptr) on_done(*transfer);
  on_room();
}

bool OfiLink::take_answer(Transfer& atomic) {
  atomic.old_value = Request::old_value_in(atomic.bounce->data());
  return true;
}

bool OfiLink::is_device_stuck() {
  const uint64_t oldest = unfinished_ != 0 ? completed() : UINT64_MAX;
  return std::exchange(completed_before_, oldest) == oldest && unfinished_ != 0;
}

// ---- The end

OfiLink::~OfiLink() {
  OfiLink::stop();
  if (peer_ != nullptr) --peer_->users;
}

void OfiLink::stop() {
  while (!refused_.empty()) ofi_.destroy(refused_.front());
  if (!with_provider_.empty()) ofi_.reclaim(with_provider_, *peer_);
  RdmaLink::stop();
}

void OfiLink::cut_off() {
  if (peer_ != nullptr) ofi_.disconnect(*peer_);
}

std::string OfiLink::describe() const {
  std::string text = PacketLink::describe();
  if (!is_open() || unfinished_ == 0) return text;
  return ucs::format("%s%s%zu requests are with the provider, and %zu wait for it to have room", text.c_str(),
                     text.empty() ? "" : "; ", with_provider_.count(), refused_.count());
}

}  // namespace weft::uct::ofi
