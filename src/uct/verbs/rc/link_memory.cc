// Native puts, gets and atomics. Short ones go inline or through a packet, and long ones straight from the caller's
// memory, a piece at a time.
#include "uct/base/endpoint.h"
#include "uct/verbs/common/settings.h"
#include "uct/verbs/rc/link.h"

namespace weft::uct::verbs::rc {
namespace {

using Kind = Operation::Kind;

// These keep a device busy, and bound how long a frame waits behind transfers, and a forced close for them.
constexpr size_t kLongestRequest = 1 << 20;
constexpr uint32_t kRequestsPerTransfer = 4;
constexpr size_t kMostBytesUnderWay = 4 << 20;

// The words of a NativeAccess.
enum { kFirstByte, kDeviceKey };

uint64_t address_for_device(const RemoteKey& key, uint64_t address) {
  return key.native.words[kFirstByte] + (address - key.range.origin);
}

Request request_for(ibv_wr_opcode opcode, const RemoteKey& key, uint64_t address) {
  Request request{opcode};
  request.remote.rdma = {address_for_device(key, address), uint32_t(key.native.words[kDeviceKey])};
  return request;
}

}  // namespace

// Which of the peer's devices is reached shows only once one has answered.
Status RcLink::attach(RemoteKey& key) {
  ByteReader reader(key.parts.first(kCode).value_or(Bytes{}));
  const auto heading = reader.read<KeyHeading>();
  // The peer may register a chosen key again, and its device would not follow.
  if (!reader.ok() || (key.by_number && (key.range.flags & WEFT_MEMORY_CHOSEN_KEY) != 0)) return Status::kOk;
  call();
  if (!is_open()) return has_ended() ? Status::kOk : Status::kInProgress;

  for (auto entry = reader.read<DeviceKey>(); reader.ok(); entry = reader.read<DeviceKey>()) {
    if (entry.device != peer_device_) continue;
    key.native.words = {heading.address, entry.key};
    key.native.operations = rc_.properties().native_registered & (can_read_ ? kAllOperations : kPutOperations);
    if (heading.atomics_device == peer_device_ && rc_.properties().has_atomics) key.native.operations |= WEFT_OP_ATOMIC;
  }
  return Status::kOk;
}

// ---- Puts that are done at once

void RcLink::finish_adding(bool gathers) {
  if (gathers) return rc_.finish_later(*this);
  rc_.ring_and_count();
}

Packet* RcLink::take_bounce(size_t length) {
  Packet* packet = length <= kLongestSignal ? rc_.engine().chain().take_scrap() : rc_.take_packet();
  if (packet != nullptr) packet->length = length;
  return packet;
}

Status RcLink::put(Bytes data, const RemoteKey& key, uint64_t address, bool more) {
  if (data.size() > kLongestSignal) {
    const auto copy = [](void* from, void* room, size_t length) {
      std::memcpy(room, from, length);
      return length;
    };
    return put({copy, const_cast<std::byte*>(data.data()), data.size()}, key, address, more).status();
  }
  const bool gathers = more || rc_.is_in_burst();
  if (!is_open() || !sends().add_copy(request_for(IBV_WR_RDMA_WRITE, key, address), data, gathers)) return refuse();
  finish_adding(gathers);
  return Status::kOk;
}

Result<size_t> RcLink::put(const Copier<weft_pack_t>& pack, const RemoteKey& key, uint64_t address, bool more) {
  Packet* packet = has_room() ? take_bounce(pack.length) : nullptr;
  if (packet == nullptr) return refuse();
  Result<size_t> length = run_pack(pack, packet->data());
  if (length.ok()) {
    packet->length = *length;
    sends().add(request_for(IBV_WR_RDMA_WRITE, key, address), *packet);
  }
  packet->release();
  finish_adding(more || rc_.is_in_burst());
  return length;
}

Status RcLink::drain(Operation& operation) {
  if (!is_open()) return Status::kInProgress;  // until the endpoint fails
  if (sends().completed() == sends().posted()) return Status::kOk;
  operation.range.address = sends().posted();
  drains_.push_back(operation);
  if (!signal_all()) static_cast<void>(refuse());
  return Status::kInProgress;
}

void RcLink::finish_drains() {
  while (!drains_.empty() && drains_.front().range.address <= sends().completed()) {
    endpoint_->on_transferred(*drains_.pop_front(), Status::kOk);
  }
}

// ---- Transfers

Status RcLink::transfer(Operation& operation, Iov iov, RemoteKey& key, uint64_t address) {
  if (operation.kind != Kind::kAtomic && operation.data.remaining() == 0 && operation.unpack == nullptr) {
    return Status::kOk;
  }
  if (!has_room() || unposted_ != nullptr || bytes_under_way_ >= kMostBytesUnderWay) return refuse();
  const ibv_wr_opcode opcode = operation.kind == Kind::kPut ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
  Transfer& transfer = *WEFT_TRY(rc_.transfers().make(operation, request_for(opcode, key, address)));
  if (operation.kind == Kind::kAtomic) {
    transfer.atomic.emplace(operation.atomic, address_for_device(key, address), key.native.words[kDeviceKey]);
  }
  if (const Status status = give_buffers(transfer, iov); failed(status)) {
    rc_.transfers().destroy(transfer);
    return status == Status::kNoResource ? refuse() : status;
  }
  transfers_.push_back(transfer);
  bytes_under_way_ += transfer.length;
  unposted_ = &transfer;
  if (!post(transfer)) rc_.await_room(*this);
  finish_adding(transfer.length <= kLongestSignal && rc_.is_in_burst());
  return Status::kInProgress;
}

// Copying a few kilobytes costs less than looking up their registration, and far less than making one.
Status RcLink::give_buffers(Transfer& transfer, Iov iov) {
  const bool is_registered = iov.size() == 1 && iov[0].memory != nullptr && transfer.length > kLongestSignal;
  if (is_registered || transfer.length > rc_.max_bcopy()) return register_pieces(transfer, iov);
  transfer.bounce = take_bounce(transfer.atomic ? sizeof(uint64_t) : transfer.length);
  if (transfer.bounce == nullptr) return Status::kNoResource;
  if (transfer.operation->kind == Kind::kPut) gather(transfer.bounce->data(), iov);
  return Status::kOk;
}

Status RcLink::register_pieces(Transfer& transfer, Iov iov) {
  const bool for_writing = transfer.operation->kind == Kind::kGet;
  for (const weft_iov_t& piece : iov) {
    if (piece.length == 0) continue;
    Result<uint32_t> key =
        rc_.domain().local_key(rc_.port().device(), piece, for_writing, transfer.registrations[transfer.pieces]);
    if (key.ok()) {
      transfer.keys[transfer.pieces++] = *key;
    } else if (key.status() == Status::kNoMemory && !transfers_.empty()) {
      return Status::kNoResource;  // those under way will unlock some
    } else if (!ucs::is_accessible(piece.buffer, piece.length, for_writing)) {
      return fail(Status::kInvalid, "the %zu bytes at %p are not all mapped, or are protected", piece.length,
                  piece.buffer);
    } else {
      return rc_.domain().go_without(key.status());
    }
  }
  return Status::kOk;
}

// Makes what requests it may. False if the queue had no room.
bool RcLink::post(Transfer& transfer) {
  if (transfer.bounce != nullptr) {
    if (transfer.unfinished_requests != 0) return true;  // a loop awaits its answer
    if (!sends().has_room()) return false;
    sends().add(transfer.atomic ? transfer.atomic->request() : transfer.request, *transfer.bounce, &transfer);
    ++transfer.unfinished_requests;
    if (!transfer.atomic || !transfer.atomic->is_loop()) unposted_ = nullptr;
    return true;
  }
  Pieces& data = transfer.operation->data;
  while (data.remaining() != 0) {
    if (transfer.unfinished_requests >= kRequestsPerTransfer && data.remaining() > kLongestRequest) return true;
    if (!sends().has_room()) return false;
    const MutableBytes piece = data.front(std::min(kLongestRequest, rc_.port().longest_message()));
    const uint32_t key = transfer.keys[transfer.pieces - data.rest().size()];
    sends().add(transfer.request, {reinterpret_cast<uintptr_t>(piece.data()), uint32_t(piece.size()), key}, &transfer);
    ++transfer.unfinished_requests;
    transfer.request.remote.rdma.remote_addr += piece.size();
    data.advance(piece.size());
  }
  unposted_ = nullptr;
  return true;
}

void RcLink::on_done(void* token) {
  Transfer& transfer = *static_cast<Transfer*>(token);
  --transfer.unfinished_requests;
  if (transfer.atomic) {
    if (!transfer.atomic->take_answer(ByteReader(transfer.bounce->bytes()).read<uint64_t>())) return;
    if (unposted_ == &transfer) unposted_ = nullptr;
  }
  if (transfer.unfinished_requests == 0 && unposted_ != &transfer) finish(transfer);
}

void RcLink::finish(Transfer& transfer) {
  Operation* operation = transfer.operation;
  bytes_under_way_ -= transfer.length;
  if (operation != nullptr && operation->unpack != nullptr) {  // the user's code runs only in progress
    unpacks_.push_back(transfer);
    return rc_.note_arrivals(*this);
  }
  if (operation != nullptr && transfer.bounce != nullptr && operation->kind != Kind::kPut) {
    operation->data.scatter(
        (transfer.atomic ? transfer.atomic->old_value() : transfer.bounce->bytes()).first(transfer.length));
  }
  rc_.transfers().destroy(transfer);
  if (operation != nullptr) endpoint_->on_transferred(*operation, Status::kOk);
}

void RcLink::deliver_results() {
  while (!unpacks_.empty()) {
    Transfer& transfer = unpacks_.front();
    Operation& operation = *transfer.operation;
    operation.unpack(operation.unpack_arg, transfer.bounce->data(), transfer.length);
    rc_.transfers().destroy(transfer);
    endpoint_->on_transferred(operation, Status::kOk);
  }
}

}  // namespace weft::uct::verbs::rc
