// Sending messages, and libfabric's many ways to ask for a send or a receive.
#include "message.h"

namespace weft::ofi {
namespace {

// ---- Sending

unsigned send_flags_of(const Operation& operation) {
  const bool is_watched = (operation.flags & FI_COMPLETION) != 0 || operation.counter != nullptr;
  const bool until_arrived = is_watched && (operation.flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)) != 0;
  return ((operation.flags & FI_MORE) != 0 ? WEFT_MORE : 0) | (until_arrived ? WEFT_REMOTE_COMPLETE : 0) |
         ((operation.flags & FI_MATCH_COMPLETE) != 0 ? WEFT_MATCH_COMPLETE : 0);
}

weft_status_t post_send(Lane& lane, Operation& operation, Pieces& pieces, const weft_envelope_t& envelope) {
  const unsigned flags = send_flags_of(operation);
  const Domain& domain = *operation.endpoint.domain;
  operation.flags &= ~FI_DELIVERY_COMPLETE;  // it needs no flush
  if ((flags & ~WEFT_MORE) == 0 && pieces.is_one_within(lane.max_tag_short)) {
    return weft_tag_send_short(lane.connection, &envelope, pieces.first(), pieces.length(),
                               flags | domain.buffer_flag());
  }
  // Weft may keep the buffer of any longer message, if the receiver has too many that it did not expect.
  if ((operation.flags & FI_INJECT) != 0) pieces.move_into(operation.bytes, domain);
  const weft_status_t status = weft_tag_send(lane.connection, &envelope, pieces.data(), pieces.count(),
                                             flags | domain.buffer_flag(), &operation);
  if (status == WEFT_IN_PROGRESS && (operation.flags & kNoEntry) != 0) lane.note_injected(operation);
  return status;
}

ssize_t send(Endpoint& endpoint, Pieces pieces, const weft_envelope_t& envelope, const Request& request) {
  pieces.check_inject(request.flags);
  if ((request.flags & kNoEntry) != 0) endpoint.pace_injects(pieces.length());
  return endpoint.transmit(
      Lane::kMessages, kind_of(envelope.space) | FI_SEND, request,
      [&](Lane& lane, Operation& operation) { return post_send(lane, operation, pieces, envelope); });
}

// `data` is a pointer and a length, or iovecs and their count.
template <class Data>
ssize_t send_by_default(fid_ep* handle, const Data* data, size_t size, const weft_envelope_t& envelope, fi_addr_t peer,
                        void* context) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] {
    return send(endpoint, {data, size}, envelope, {peer, context, endpoint.transmitting.flags});
  });
}

template <class Message>
ssize_t send_message(fid_ep* handle, const Message& message, Space space, uint64_t tag, uint64_t flags) {
  Endpoint& endpoint = Endpoint::of(handle);
  const weft_envelope_t envelope = {tag, message.data, (flags & FI_REMOTE_CQ_DATA) != 0, space};
  return endpoint.enter([&] {
    return send(endpoint, {message.msg_iov, message.iov_count}, envelope, {message.addr, message.context, flags});
  });
}

// The path of most of MPI's messages. It needs no operation, unless it is counted or goes wrong.
[[gnu::always_inline]] inline ssize_t inject(fid_ep* handle, const void* data, size_t length,
                                             const weft_envelope_t& envelope, fi_addr_t peer) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&]() -> ssize_t {
    const Lane* lane = endpoint.find_lane(Lane::kMessages, peer);
    if (lane != nullptr && length <= lane->max_tag_short && endpoint.counter_for(FI_SEND) == nullptr) [[likely]] {
      if (weft_tag_send_short(lane->connection, &envelope, data, length, endpoint.domain->buffer_flag()) == WEFT_OK)
        return 0;
    }
    return send(endpoint, {data, length}, envelope, {peer, nullptr, endpoint.transmitting.flags | kInjected});
  });
}

constexpr weft_envelope_t untagged() { return {.space = kUntagged}; }
constexpr weft_envelope_t tagged(uint64_t tag) { return {.tag = tag, .space = kTagged}; }
constexpr weft_envelope_t with(uint64_t data, weft_envelope_t envelope) {
  return {envelope.tag, data, 1, envelope.space};
}

// ---- Receiving

template <class Data>
ssize_t receive_by_default(fid_ep* handle, const Data* data, size_t size, const Wanted& wanted, fi_addr_t peer,
                           void* context) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] {
    const uint64_t flags = endpoint.receiving.flags & (wanted.space == kTagged ? FI_COMPLETION : kReceiveFlags);
    return receive(endpoint, {data, size}, wanted, {peer, context, flags});
  });
}

template <class Message>
ssize_t receive_message(fid_ep* handle, const Message& message, const Wanted& wanted, uint64_t flags) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] {
    const size_t count = (flags & (FI_PEEK | FI_DISCARD)) != 0 ? 0 : message.iov_count;
    return receive(endpoint, {message.msg_iov, count}, wanted, {message.addr, message.context, flags});
  });
}

}  // namespace

// Descriptors are passed over: Weft finds out by itself what memory a buffer is.
// clang-format off
fi_ops_msg untagged_table = {
    .size = sizeof untagged_table,
    .recv = [](fid_ep* ep, void* buffer, size_t length, void*, fi_addr_t peer, void* context) {
      return receive_by_default(ep, buffer, length, {kUntagged}, peer, context);
    },
    .recvv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t peer, void* context) {
      return receive_by_default(ep, pieces, count, {kUntagged}, peer, context);
    },
    .recvmsg = [](fid_ep* ep, const fi_msg* message, uint64_t flags) {
      return receive_message(ep, *message, {kUntagged}, flags);
    },
    .send = [](fid_ep* ep, const void* buffer, size_t length, void*, fi_addr_t peer, void* context) {
      return send_by_default(ep, buffer, length, untagged(), peer, context);
    },
    .sendv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t peer, void* context) {
      return send_by_default(ep, pieces, count, untagged(), peer, context);
    },
    .sendmsg = [](fid_ep* ep, const fi_msg* message, uint64_t flags) {
      return send_message(ep, *message, kUntagged, 0, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t length, fi_addr_t peer) {
      return inject(ep, buffer, length, untagged(), peer);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t length, void*, uint64_t data, fi_addr_t peer, void* context) {
      return send_by_default(ep, buffer, length, with(data, untagged()), peer, context);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t length, uint64_t data, fi_addr_t peer) {
      return inject(ep, buffer, length, with(data, untagged()), peer);
    },
};

fi_ops_tagged tagged_table = {
    .size = sizeof tagged_table,
    .recv = [](fid_ep* ep, void* buffer, size_t length, void*, fi_addr_t peer, uint64_t tag, uint64_t ignore,
               void* context) {
      return receive_by_default(ep, buffer, length, {kTagged, tag, ignore}, peer, context);
    },
    .recvv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t peer, uint64_t tag, uint64_t ignore,
                void* context) {
      return receive_by_default(ep, pieces, count, {kTagged, tag, ignore}, peer, context);
    },
    .recvmsg = [](fid_ep* ep, const fi_msg_tagged* message, uint64_t flags) {
      return receive_message(ep, *message, {kTagged, message->tag, message->ignore}, flags);
    },
    .send = [](fid_ep* ep, const void* buffer, size_t length, void*, fi_addr_t peer, uint64_t tag, void* context) {
      return send_by_default(ep, buffer, length, tagged(tag), peer, context);
    },
    .sendv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t peer, uint64_t tag, void* context) {
      return send_by_default(ep, pieces, count, tagged(tag), peer, context);
    },
    .sendmsg = [](fid_ep* ep, const fi_msg_tagged* message, uint64_t flags) {
      return send_message(ep, *message, kTagged, message->tag, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t length, fi_addr_t peer, uint64_t tag) {
      return inject(ep, buffer, length, tagged(tag), peer);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t length, void*, uint64_t data, fi_addr_t peer, uint64_t tag,
                   void* context) {
      return send_by_default(ep, buffer, length, with(data, tagged(tag)), peer, context);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t length, uint64_t data, fi_addr_t peer, uint64_t tag) {
      return inject(ep, buffer, length, with(data, tagged(tag)), peer);
    },
};
// clang-format on

}  // namespace weft::ofi
