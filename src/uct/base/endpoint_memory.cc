// An endpoint's remote keys, puts, gets and atomics. Each goes one of three ways: by a plain copy where the range is
// mapped, by the link where that is native, or as frames.
#include "ucs/sync/fence.h"
#include "uct/base/atomics.h"
#include "uct/base/endpoint.h"

namespace weft::uct {
namespace {

using Kind = Operation::Kind;
using State = RemoteKey::State;

// How long unpacking a key waits for the peer's background thread, which only a stopped process keeps from answering.
constexpr Duration kAttachPatience = std::chrono::seconds(1);

}  // namespace

// ---- Keys

Result<RemoteKey*> Endpoint::unpack_key(Bytes packed) {
  if (gate_.any(Gate::kShut)) return why_shut();
  RemoteKey* key = WEFT_TRY(worker_.create_key(*this));
  if (const Status status = key->learn(packed); failed(status)) {
    worker_.destroy_key(*key);
    return status;
  }
  if (try_attach(*key)) return key;
  for (const Time deadline = ucs::after(kAttachPatience); ucs::now() < deadline;) {
    worker_.await_handshake(deadline);
    if (try_attach(*key)) break;
  }
  return key;
}

Result<RemoteKey*> Endpoint::key_from_number(uint64_t number) {
  if (gate_.any(Gate::kShut)) return why_shut();
  RemoteKey* key = WEFT_TRY(worker_.create_key(*this));
  key->range.key = number;
  key->by_number = true;
  return key;
}

// False if the link is still finding out.
bool Endpoint::try_attach(RemoteKey& key) {
  if (!worker_.limits().emulate && !gate_.any(Gate::kShut) && link_->attach(key) == Status::kInProgress) {
    worker_.expect_handshake();  // a waiter's condition may be that the key is no longer provisional
    return false;
  }
  if (key.native.mapped != nullptr && key.range.has_device_atomics()) key.native.operations &= ~WEFT_OP_ATOMIC;
  key.state = State::kReady;
  return true;
}

void Endpoint::attach(RemoteKey& key) {
  // Atomics through one key keep their order, so the first mapped one must wait for the last that was emulated.
  if (key.state == State::kAttaching && try_attach(key) && (key.native.operations & WEFT_OP_ATOMIC) != 0)
    initiator_.fence();
}

// Refuses what the key is known to forbid.
Status Endpoint::vet(RemoteKey& key, uint64_t address, size_t length, uint32_t right) {
  if (gate_.any(Gate::kShut)) return why_shut();
  attach(key);
  if (key.by_number) {
    // The number may stand for another range by now. Unless the link can tell, only the target can judge.
    const bool allows = (key.range.access & right) != 0 && key.range.covers(address, length);
    if (key.native.is_stale() || (key.native.life == nullptr && !allows)) key.forget();
    if (key.state == State::kUnknown) return key.enquiry == nullptr ? initiator_.enquire(key) : Status::kOk;
  }
  if (key.native.is_stale()) {
    WEFT_TRY(link_->check_peer());
    return fail(Status::kAccess, "key 0x%" PRIx64 " was released by its owner, or is not this peer's", key.range.key);
  }
  return key.range.check(address, length, right);
}

Result<Endpoint::Route> Endpoint::route(RemoteKey& key, uint64_t address, size_t length, uint32_t right,
                                        uint32_t operation) {
  std::byte* pointer = direct(key, address, length, right);
  if (pointer != nullptr && (key.native.operations & operation) != 0) [[likely]]
    return Route{pointer, true};
  WEFT_TRY(vet(key, address, length, right));
  const bool native = (key.native.operations & operation) != 0;
  WEFT_TRY(admit(native ? Gate::kForNative : Gate::kForFrames));
  return Route{native && key.native.mapped != nullptr ? key.native.mapped + (address - key.range.origin) : nullptr,
               native};
}

// Buffers in GPU memory take no mapped route, as the CPU cannot touch them.
Result<Endpoint::Route> Endpoint::route(RemoteKey& key, uint64_t address, const Buffers& buffers, uint32_t right,
                                        uint32_t operation) {
  if (buffers.gpu() == nullptr) [[likely]]
    return route(key, address, buffers.length, right, operation);
  WEFT_TRY(vet(key, address, buffers.length, right));
  const bool is_put = right == WEFT_ACCESS_REMOTE_WRITE;
  const bool native = (key.native.gpu_operations & (is_put ? WEFT_OP_PUT_ZCOPY : WEFT_OP_GET_ZCOPY)) != 0;
  WEFT_TRY(admit(native ? Gate::kForNative : (is_put ? gate_for_staging() : Gate::kForFrames)));
  return Route{nullptr, native};
}

Result<OperationPtr> Endpoint::create(Kind kind, const Buffers& buffers, weft_completion_t* completion) {
  OperationPtr operation = WEFT_TRY(initiator_.create(kind, completion));
  operation->data.assign(buffers.iov, buffers.placement);
  if (buffers.gpu() != nullptr && !operation->sends_data()) [[unlikely]]
    WEFT_TRY(initiator_.prepare_landing(*operation));
  return operation;
}

// kUnsupported means that the link cannot do it after all, and that it has been admitted for emulation instead.
Status Endpoint::transfer(OperationPtr& operation, Iov iov, uint64_t address, RemoteKey& key) {
  const Status status = initiator_.transfer(operation, iov, key, address);
  if (status != Status::kUnsupported) return status;

  WEFT_TRY(admit(Gate::kForFrames));
  return Status::kUnsupported;
}

// ---- Put

// `fill(room)` writes at most `length` bytes, and returns a Result with how many.
template <class Fill>
Status Endpoint::put_in_one_piece(const Route& route, size_t length, uint64_t address, RemoteKey& key, unsigned flags,
                                  Fill fill) {
  if (route.pointer != nullptr) return count(Status::kOk, counters_.puts, WEFT_TRY(fill(route.pointer)), false);
  std::byte* room = link_->reserve(sizeof(RangeHeader) + length);
  if (room == nullptr) return refuse();
  const RangeHeader header{key.range.key, address, WEFT_TRY(fill(room + sizeof(RangeHeader)))};
  std::memcpy(room, &header, sizeof header);
  link_->commit(FrameType::kPut, sizeof header + header.length, (flags & WEFT_MORE) != 0);
  return count(Status::kOk, counters_.puts, header.length, true);
}

Status Endpoint::put_short(Bytes data, uint64_t address, RemoteKey& key, unsigned flags) {
  const Route way = WEFT_TRY(route(key, address, data.size(), WEFT_ACCESS_REMOTE_WRITE, WEFT_OP_PUT_SHORT));
  if (way.native && way.pointer == nullptr) return put_by_device(data, address, key, flags);
  return put_in_one_piece(way, data.size(), address, key, flags, [&](std::byte* room) -> Result<size_t> {
    ucs::copy_bytes(room, data.data(), data.size());
    return data.size();
  });
}

Status Endpoint::put_bcopy(const Copier<weft_pack_t>& pack, uint64_t address, RemoteKey& key, unsigned flags) {
  const Route way = WEFT_TRY(route(key, address, pack.length, WEFT_ACCESS_REMOTE_WRITE, WEFT_OP_PUT_BCOPY));
  if (way.native && way.pointer == nullptr) {
    Result<size_t> packed = link_->put(pack, key, address, (flags & WEFT_MORE) != 0);
    return count_copied_put(packed.status(), packed.ok() ? *packed : 0);
  }
  return put_in_one_piece(way, pack.length, address, key, flags, [&](std::byte* room) { return run_pack(pack, room); });
}

Status Endpoint::put_zcopy(const Buffers& buffers, uint64_t address, RemoteKey& key, unsigned flags,
                           weft_completion_t* completion) {
  const Iov iov = buffers.iov;
  const size_t length = buffers.length;
  const Route way = WEFT_TRY(route(key, address, buffers, WEFT_ACCESS_REMOTE_WRITE, WEFT_OP_PUT_ZCOPY));
  const bool remote = (flags & WEFT_REMOTE_COMPLETE) != 0;
  if (way.pointer != nullptr) {
    gather(way.pointer, iov);
    if (remote) ucs::full_fence();
    return count(remote ? link_->check_peer() : Status::kOk, counters_.puts, length, false);
  }
  if (way.native) {
    OperationPtr operation = WEFT_TRY(create(Kind::kPut, buffers, completion));
    const Status status = transfer(operation, iov, address, key);
    if (status != Status::kUnsupported) return count(status, counters_.puts, length, false);
  }
  if (length <= max_bcopy_ && !remote && buffers.gpu() == nullptr) {
    return put_in_one_piece(way, length, address, key, flags, [&](std::byte* room) -> Result<size_t> {
      gather(room, iov);
      return length;
    });
  }
  const RangeHeader range{key.range.key, address, length};
  return count(stream(Kind::kPut, buffers, range, flags, completion), counters_.puts, length, true);
}

// ---- Get

Status Endpoint::get(uint32_t layout, const Buffers& buffers, uint64_t address, RemoteKey& key,
                     weft_completion_t* completion) {
  const Route way = WEFT_TRY(route(key, address, buffers, WEFT_ACCESS_REMOTE_READ, layout));
  if (way.pointer != nullptr) {
    scatter(buffers.iov, way.pointer);
    return count(Status::kOk, counters_.gets, buffers.length, false);
  }
  return get(WEFT_TRY(create(Kind::kGet, buffers, completion)), way, buffers.iov, address, key);
}

Status Endpoint::get_bcopy(const Copier<weft_unpack_t>& unpack, uint64_t address, RemoteKey& key,
                           weft_completion_t* completion) {
  const Route way = WEFT_TRY(route(key, address, unpack.length, WEFT_ACCESS_REMOTE_READ, WEFT_OP_GET_BCOPY));
  if (way.pointer != nullptr) {
    unpack.function(unpack.arg, way.pointer, unpack.length);
    return count(Status::kOk, counters_.gets, unpack.length, false);
  }
  const weft_iov_t nowhere{nullptr, unpack.length, nullptr};
  OperationPtr operation = WEFT_TRY(create(Kind::kGet, {{&nowhere, 1}, unpack.length}, completion));
  operation->unpack = unpack.function;
  operation->unpack_arg = unpack.arg;
  return get(std::move(operation), way, {}, address, key);
}

Status Endpoint::get(OperationPtr operation, const Route& way, Iov iov, uint64_t address, RemoteKey& key) {
  const RangeHeader header{key.range.key, address, operation->data.remaining()};
  if (way.native) {
    const Status status = transfer(operation, iov, address, key);
    if (status != Status::kUnsupported) return count(status, counters_.gets, header.length, false);
  }
  return count(initiator_.request(std::move(operation), FrameType::kGet, ucs::bytes_of(header)), counters_.gets,
               header.length, true);
}

// ---- Atomics

Status Endpoint::atomic(const weft_atomic_t& atomic, const Buffers& result, uint64_t address, RemoteKey& key,
                        unsigned flags, weft_completion_t* completion) {
  const Route way = WEFT_TRY(route(key, address, atomic.width, WEFT_ACCESS_REMOTE_ATOMIC, WEFT_OP_ATOMIC));
  if (key.state != State::kUnknown) {
    WEFT_TRY(check_alignment(address - key.range.origin + key.range.misalignment, atomic.width, address));
  }
  const bool fetches = !result.iov.empty();
  if (way.pointer != nullptr) {
    OperationPtr landing = result.gpu() != nullptr ? WEFT_TRY(create(Kind::kAtomic, result, completion)) : nullptr;
    const uint64_t old = apply_atomic(way.pointer, atomic.op, atomic.width, atomic.operand, atomic.compare);
    Status status = Status::kOk;
    if (landing != nullptr) [[unlikely]] {
      status = initiator_.land(std::move(landing), ucs::bytes_at(&old, atomic.width));
    } else if (fetches) {
      std::memcpy(result.iov[0].buffer, &old, atomic.width == 8 ? 8 : 4);
    }
    return count(status, counters_.atomics, atomic.width, false);
  }
  if (way.native) {
    OperationPtr operation = WEFT_TRY(create(Kind::kAtomic, result, completion));
    operation->atomic = atomic;
    const Status status = initiator_.transfer(operation, {}, key, address);
    return count(!fetches && !failed(status) ? Status::kOk : status, counters_.atomics, atomic.width, false);
  }
  const AtomicHeader header{key.range.key, address, atomic.operand, atomic.compare, uint32_t(atomic.op), atomic.width};
  Status status = Status::kOk;
  if (fetches) {
    OperationPtr operation = WEFT_TRY(create(Kind::kAtomic, result, completion));
    status = initiator_.request(std::move(operation), FrameType::kAtomicFetch, ucs::bytes_of(header));
  } else if (!link_->send(FrameType::kAtomicPost, ucs::bytes_of(header), (flags & WEFT_MORE) != 0)) {
    status = refuse();
  }
  return count(status, counters_.atomics, atomic.width, true);
}

}  // namespace weft::uct
