// Reads and writes of a peer's memory, as Weft's gets and puts.
#include "rma.h"

#include <cstring>

#include "endpoint.h"

namespace weft::ofi {
namespace {

struct Access {
  uint64_t kind;  // FI_READ or FI_WRITE
  uint64_t address;
  uint64_t key;
  uint64_t data = 0;
};

// Follows a write with FI_REMOTE_CQ_DATA.
struct Notice {
  uint64_t data;
  uint64_t length;
};

weft_status_t send_notice(weft_pending_t* pending, weft_status_t status) {
  Operation& operation = Operation::of(pending);
  const Notice notice = {operation.entry.data, operation.entry.len};
  if (status == WEFT_OK) status = weft_am_short(operation.lane->connection, kRemoteData, &notice, sizeof notice, 0);
  if (status != WEFT_NO_RESOURCE) Lane::on_sent(&operation, status);
  return status;
}

// The fence keeps the notice behind the data, and a refused write ends the lane before its notice is read.
void notify_target(weft_completion_t* completion, weft_status_t status) {
  Operation& operation = Operation::of(completion);
  weft_endpoint_t* connection = operation.lane->connection;
  if (status != WEFT_OK || operation.lane->was_closed_under(operation)) return Lane::on_sent(completion, status);
  weft_endpoint_fence(connection, 0);
  weft_pending_t* notice = operation.when_there_is_room(send_notice);
  if (send_notice(notice, WEFT_OK) == WEFT_NO_RESOURCE) weft_pending_add(connection, notice);
}

// A write always completes at the target, as only that can tell of a bad key or range.
weft_status_t post_write(Lane& lane, Operation& operation, Pieces& pieces, const Access& access, weft_rkey_t* key) {
  const Domain& domain = *operation.endpoint.domain;
  const unsigned flags = ((operation.flags & FI_MORE) != 0 ? WEFT_MORE : 0) | domain.buffer_flag();
  operation.flags |= FI_DELIVERY_COMPLETE;
  operation.entry.data = access.data;
  operation.entry.len = pieces.length();
  if ((operation.flags & FI_REMOTE_CQ_DATA) != 0) operation.when_done(notify_target);
  if (pieces.is_one_within(lane.max_short)) {
    return weft_put_short(lane.connection, pieces.first(), pieces.length(), access.address, key, flags);
  }
  if ((operation.flags & FI_INJECT) != 0) pieces.move_into(operation.bytes, domain);
  return weft_put_zcopy(lane.connection, pieces.data(), pieces.count(), access.address, key, flags, &operation);
}

weft_status_t post_read(Lane& lane, Operation& operation, const Pieces& pieces, uint64_t address, weft_rkey_t* key) {
  operation.flags &= ~FI_DELIVERY_COMPLETE;  // The data proves it.
  const unsigned flags = operation.endpoint.domain->buffer_flag();
  if (pieces.is_one_within(lane.max_short)) {
    return weft_get_short(lane.connection, pieces.first(), pieces.length(), address, key, flags, &operation);
  }
  return weft_get_zcopy(lane.connection, pieces.data(), pieces.count(), address, key, flags, &operation);
}

ssize_t start(Endpoint& endpoint, Pieces pieces, const Access& access, const Request& request) {
  if (access.kind == FI_WRITE) pieces.check_inject(request.flags);
  return endpoint.transmit(Lane::kMemory, FI_RMA | access.kind, request, [&](Lane& lane, Operation& operation) {
    weft_status_t status = WEFT_OK;
    weft_rkey_t* key = lane.remote_key(access.key, status);
    if (key == nullptr) return status;
    return access.kind == FI_READ ? post_read(lane, operation, pieces, access.address, key)
                                  : post_write(lane, operation, pieces, access, key);
  });
}

// `data` is a pointer and a length, or iovecs and their count.
template <class Data>
ssize_t start_by_default(fid_ep* handle, const Data* data, size_t size, const Access& access, Request request) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] {
    request.flags |= endpoint.transmitting.flags;
    return start(endpoint, {data, size}, access, request);
  });
}

template <uint64_t kKind>
ssize_t start_message(fid_ep* handle, const fi_msg_rma* message, uint64_t flags) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] {
    require(message->rma_iov_count == 1, FI_EINVAL, "an access has one remote range (rma_iov_limit)");
    const fi_rma_iov& range = message->rma_iov[0];
    Pieces pieces(message->msg_iov, message->iov_count);
    require(pieces.length() <= range.len, FI_EINVAL, "the local buffers are longer than the remote range");
    return start(endpoint, pieces, {kKind, range.addr, range.key, message->data},
                 {message->addr, message->context, flags});
  });
}

template <uint64_t kKind, class Buffer>
ssize_t start_plain(fid_ep* handle, Buffer* buffer, size_t length, void* /*descriptor*/, fi_addr_t peer,
                    uint64_t address, uint64_t key, void* context) {
  return start_by_default(handle, buffer, length, {kKind, address, key}, {peer, context, 0});
}

template <uint64_t kKind>
ssize_t start_pieces(fid_ep* handle, const iovec* pieces, void** /*descriptors*/, size_t count, fi_addr_t peer,
                     uint64_t address, uint64_t key, void* context) {
  return start_by_default(handle, pieces, count, {kKind, address, key}, {peer, context, 0});
}

ssize_t inject(fid_ep* handle, const void* buffer, size_t length, fi_addr_t peer, uint64_t address, uint64_t key) {
  return start_by_default(handle, buffer, length, {FI_WRITE, address, key}, {peer, nullptr, kInjected});
}

ssize_t write_with_data(fid_ep* handle, const void* buffer, size_t length, void* /*descriptor*/, uint64_t data,
                        fi_addr_t peer, uint64_t address, uint64_t key, void* context) {
  return start_by_default(handle, buffer, length, {FI_WRITE, address, key, data}, {peer, context, FI_REMOTE_CQ_DATA});
}

ssize_t inject_with_data(fid_ep* handle, const void* buffer, size_t length, uint64_t data, fi_addr_t peer,
                         uint64_t address, uint64_t key) {
  return start_by_default(handle, buffer, length, {FI_WRITE, address, key, data},
                          {peer, nullptr, kInjected | FI_REMOTE_CQ_DATA});
}

}  // namespace

fi_ops_rma rma_table = {
    .size = sizeof rma_table,
    .read = start_plain<FI_READ>,
    .readv = start_pieces<FI_READ>,
    .readmsg = start_message<FI_READ>,
    .write = start_plain<FI_WRITE>,
    .writev = start_pieces<FI_WRITE>,
    .writemsg = start_message<FI_WRITE>,
    .inject = inject,
    .writedata = write_with_data,
    .injectdata = inject_with_data,
};

void on_remote_data(void* endpoint, const weft_message_t* message) {
  Endpoint& target = *static_cast<Endpoint*>(endpoint);
  guarded([&] {
    Notice notice{};
    require(message->length == sizeof notice, FI_EIO, "a peer's notice of a write is malformed");
    std::memcpy(&notice, message->data, sizeof notice);
    Operation& operation = target.prepare(target.receiving, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                          {FI_ADDR_UNSPEC, nullptr, FI_COMPLETION});
    operation.entry.data = notice.data;
    operation.entry.len = notice.length;
    operation.sender = message->sender;
    target.succeed(operation);
  });
}

}  // namespace weft::ofi
