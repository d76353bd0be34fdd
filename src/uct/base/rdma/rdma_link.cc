// Sees native puts, gets and atomics through.
#include "uct/base/rdma/rdma_link.h"

#include <thread>

#include "uct/base/endpoint.h"
#include "uct/base/gpu/stager.h"

namespace weft::uct {
namespace {

using Kind = Operation::Kind;

// These keep a device busy, and bound how long a frame waits behind transfers, and a forced close for them.
constexpr size_t kLongestRequest = 1 << 20;
constexpr uint32_t kRequestsPerTransfer = 4;
constexpr size_t kMostBytesUnderWay = 4 << 20;

// An operand, a value to compare with and an old value.
constexpr size_t kAtomicRoom = 3 * sizeof(uint64_t);

}  // namespace

// ---- Keys

void RdmaLink::meet(uint32_t peer_device, uint32_t operations) {
  peer_device_ = peer_device;
  operations_ = operations;
}

// Which of the peer's devices is reached shows only once one has answered.
Status RdmaLink::attach(RemoteKey& key) {
  const TransportCode code = commons_.domain.code();
  // The peer may register a chosen key again, and its device would not follow.
  if (!key.parts.first(code) || (key.by_number && (key.range.flags & WEFT_MEMORY_CHOSEN_KEY) != 0)) return Status::kOk;
  call();
  if (!is_open()) return has_ended() ? Status::kOk : Status::kInProgress;
  if (const std::optional<DeviceKey> found = DeviceKey::find(key.parts, code, peer_device_)) {
    key.native.words = {found->address, found->key};
    key.native.operations = operations_ & (found->does_atomics ? kAllOperations : ~uint32_t{WEFT_OP_ATOMIC});
    if (commons_.device.gpu_pinner() != nullptr) key.native.gpu_operations = operations_ & kZcopyOperations;
  }
  return Status::kOk;
}

// ---- Puts that are done at once

Status RdmaLink::put(Bytes data, const RemoteKey& key, uint64_t address, bool more) {
  const auto copy = [](void* from, void* room, size_t length) {
    ucs::copy_bytes(room, from, length);
    return length;
  };
  return put({copy, const_cast<std::byte*>(data.data()), data.size()}, key, address, more).status();
}

Result<size_t> RdmaLink::put(const Copier<weft_pack_t>& pack, const RemoteKey& key, uint64_t address, bool more) {
  Packet* packet = is_open() && has_room() ? take_bounce(pack.length) : nullptr;
  if (packet == nullptr) return refuse();
  Result<size_t> length = run_pack(pack, packet->data());
  packet->length = length.ok() ? *length : 0;
  if (packet->length != 0) post_put(*packet, device_address(key, address));
  packet->release();
  finish_adding(more || iface().is_in_burst());
  return length;
}

Status RdmaLink::drain(Operation& operation) {
  if (!is_open()) return Status::kInProgress;  // until the endpoint fails
  if (completed() == posted()) return Status::kOk;
  operation.range.address = posted();
  drains_.push_back(operation);
  return Status::kInProgress;
}

void RdmaLink::on_room() {
  while (!drains_.empty() && drains_.front().range.address <= completed()) {
    endpoint_->on_transferred(*drains_.pop_front(), Status::kOk);
  }
  iface().note_room();
  iface().note_work(*this);
}

// ---- Transfers

Status RdmaLink::transfer(Operation& operation, Iov iov, RemoteKey& key, uint64_t address) {
  if (operation.kind != Kind::kAtomic && operation.data.remaining() == 0 && operation.unpack == nullptr) {
    return Status::kOk;
  }
  if (!is_open() || !has_room() || unposted_ != nullptr || bytes_under_way_ >= kMostBytesUnderWay) return refuse();
  Transfer& transfer = *WEFT_TRY(commons_.transfers.make(operation, device_address(key, address)));
  if (const Status status = ucs::without_exceptions([&] { return give_buffers(transfer, iov); }); failed(status)) {
    commons_.transfers.destroy(transfer);
    return status == Status::kNoResource ? refuse() : status;
  }
  if (operation.data.gpu() != nullptr && transfer.bounce == nullptr) [[unlikely]]
    iface().worker().stager().counters().direct_bytes += transfer.length;
  transfers_.push_back(transfer);
  bytes_under_way_ += transfer.length;
  unposted_ = &transfer;
  if (!post(transfer)) iface().await_room(*this);
  finish_adding(transfer.length <= kLongestSignal && iface().is_in_burst());
  return Status::kInProgress;
}

// Copying a few kilobytes costs less than looking up their registration, and far less than making one.
Status RdmaLink::give_buffers(Transfer& transfer, Iov iov) {
  const bool is_registered = iov.size() == 1 && iov[0].memory != nullptr && transfer.length > kLongestSignal;
  const bool is_unreadable = transfer.kind == Kind::kPut && transfer.operation->data.gpu() != nullptr;
  if (is_registered || is_unreadable || transfer.length > iface().max_bcopy()) return register_pieces(transfer, iov);
  const size_t length = transfer.is_atomic() ? kAtomicRoom : transfer.length;
  transfer.bounce = take_bounce(length);
  if (transfer.bounce == nullptr) return Status::kNoResource;
  transfer.bounce->length = length;
  if (transfer.kind == Kind::kPut) gather(transfer.bounce->data(), iov);
  return Status::kOk;
}

Status RdmaLink::register_pieces(Transfer& transfer, Iov iov) {
  const bool for_writing = transfer.kind == Kind::kGet;
  for (const weft_iov_t& piece : iov) {
    if (piece.length == 0) continue;
    RdmaDomain& domain = commons_.domain;
    const bool is_on_gpu = transfer.operation->data.is_on_gpu(transfer.pieces);
    Result<uintptr_t> key =
        is_on_gpu ? domain.local_gpu_key(commons_.device, piece, for_writing, transfer.gpu_registrations.emplace_back())
                  : domain.local_key(commons_.device, piece, for_writing, transfer.registrations[transfer.pieces]);
    if (key.ok()) {
      transfer.keys[transfer.pieces++] = *key;
    } else if (is_on_gpu) {
      return key.status();
    } else if (key.status() == Status::kNoMemory && !transfers_.empty()) {
      return Status::kNoResource;  // those under way will unlock some
    } else if (!ucs::is_accessible(piece.buffer, piece.length, for_writing)) {
      return fail(Status::kInvalid, "the %zu bytes at %p are not all mapped, or are protected", piece.length,
                  piece.buffer);
    } else {
      return domain.go_without(key.status());
    }
  }
  return Status::kOk;
}

// Makes what requests it may. False if the device had no room.
bool RdmaLink::post(Transfer& transfer) {
  if (transfer.bounce != nullptr) {
    if (transfer.unfinished_requests != 0) return true;  // an atomic awaits its answer
    if (!has_room()) return false;
    ++transfer.unfinished_requests;
    if (!transfer.is_atomic() || !holds_back(transfer)) unposted_ = nullptr;
    post_bounce(transfer);
    return true;
  }
  Pieces& data = transfer.operation->data;
  while (data.remaining() != 0) {
    if (transfer.unfinished_requests >= kRequestsPerTransfer && data.remaining() > kLongestRequest) return true;
    if (!has_room()) return false;
    const MutableBytes piece = data.front(std::min(kLongestRequest, commons_.longest_request));
    ++transfer.unfinished_requests;
    post_piece(transfer, piece, transfer.keys[transfer.pieces - data.rest().size()]);
    transfer.remote.address += piece.size();
    data.advance(piece.size());
  }
  unposted_ = nullptr;
  return true;
}

void RdmaLink::on_done(Transfer& transfer) {
  if (has_ended() && transfer.kind == Kind::kGet) return;  // the peer may have reused the memory since its goodbye
  --transfer.unfinished_requests;
  if (transfer.is_atomic()) {
    if (!take_answer(transfer)) return;
    if (unposted_ == &transfer) unposted_ = nullptr;
  }
  if (transfer.unfinished_requests == 0 && unposted_ != &transfer) finish(transfer);
}

void RdmaLink::finish(Transfer& transfer) {
  Operation* operation = transfer.operation;
  bytes_under_way_ -= transfer.length;
  if (operation != nullptr && operation->unpack != nullptr) {  // the user's code runs only in progress
    unpacks_.push_back(transfer);
    return iface().note_arrivals(*this);
  }
  if (operation != nullptr && transfer.bounce != nullptr && transfer.kind != Kind::kPut) {
    const Bytes result = transfer.is_atomic() ? ucs::bytes_of(transfer.old_value) : transfer.bounce->bytes();
    operation->data.scatter(result.first(transfer.length));
  }
  commons_.transfers.destroy(transfer);
  if (operation != nullptr) endpoint_->on_transferred(*operation, Status::kOk);
}

void RdmaLink::deliver_results() {
  while (!unpacks_.empty()) {
    Transfer& transfer = unpacks_.front();
    Operation& operation = *transfer.operation;
    operation.unpack(operation.unpack_arg, transfer.bounce->data(), transfer.length);
    commons_.transfers.destroy(transfer);
    endpoint_->on_transferred(operation, Status::kOk);
  }
}

// ---- The end

// A request cannot be taken back, short of failing the connection and with it the frames behind, which must arrive. So
// this waits for the requests that use the caller's buffers. They need nothing of the peer's program, and take
// milliseconds.
void RdmaLink::let_go() {
  while (drains_.pop_front() != nullptr) {
  }
  while (!unpacks_.empty()) commons_.transfers.destroy(unpacks_.front());
  for (Transfer& transfer : transfers_) transfer.operation = nullptr;
  if (unposted_ != nullptr && !unposted_->is_atomic()) {
    Transfer& cut_short = *std::exchange(unposted_, nullptr);
    if (cut_short.unfinished_requests == 0) finish(cut_short);
  }
  for (const Time deadline = ucs::after(iface().worker().limits().close_timeout);
       is_open() && must_wait_before_closing();) {
    pump_device();
    iface().ring();
    iface().harvest();
    if (ucs::now() >= deadline) end(fail(Status::kTimedOut, "its transfers did not end"));
    std::this_thread::yield();
  }
  if (has_ended()) stop();
}

bool RdmaLink::must_wait_before_closing() const {
  for (const Transfer& transfer : transfers_) {
    if (transfer.bounce == nullptr || &transfer == unposted_) return true;
  }
  return false;
}

// Their operations are left to the endpoint, which fails them when it closes the link.
void RdmaLink::stop() {
  unposted_ = nullptr;
  while (!transfers_.empty()) commons_.transfers.destroy(transfers_.front());
}

}  // namespace weft::uct
