// Receives: plain, peeked, claimed and canceled ones, and buffers for many messages.
#include <algorithm>

#include "message.h"

namespace weft::ofi {
namespace {

constexpr uint64_t kProbeFlags = FI_PEEK | FI_CLAIM | FI_DISCARD;
// A receive completes once its data is in place, which is all that the levels can ask.
constexpr uint64_t kCommonFlags =
    FI_COMPLETION | FI_MORE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA;

// Each message in a multi-receive buffer starts at such an offset.
constexpr size_t kAlignment = 8;

void describe(Operation& operation, const weft_tag_info_t& info) {
  operation.entry.len = std::min(info.length, operation.room);
  operation.overflow = info.length - operation.entry.len;
  operation.entry.tag = info.envelope.tag;
  operation.sender = info.sender;
  if (info.envelope.has_immediate != 0) {
    operation.entry.flags |= FI_REMOTE_CQ_DATA;
    operation.entry.data = info.envelope.immediate;
  }
}

void on_received(weft_receive_t* receive, weft_status_t status, const weft_tag_info_t* info) {
  Operation& operation = Operation::of(receive);
  if (info != nullptr) describe(operation, *info);
  operation.endpoint.end(operation, status);
}

void post(Operation& operation, const weft_tag_filter_t& filter, const Pieces& pieces) {
  Endpoint& endpoint = operation.endpoint;
  endpoint.posted.push_back(operation);
  const weft_status_t status = weft_tag_receive(endpoint.worker(), &filter, pieces.data(), pieces.count(),
                                                endpoint.domain->buffer_flag(), operation.when_received(on_received));
  if (status != WEFT_IN_PROGRESS) endpoint.end(operation, status);
}

// False if there is no way to the source, and the operation has then failed.
bool aim(weft_tag_filter_t& filter, Operation& operation, fi_addr_t source) {
  if (source == FI_ADDR_UNSPEC || (operation.endpoint.caps & FI_DIRECTED_RECV) == 0) return true;
  const Lane* lane = operation.endpoint.lane_for(operation, Lane::kMessages, source);
  if (lane != nullptr) filter.source = lane->connection;
  return lane != nullptr;
}

// ---- Peeking and claiming. Between the two calls, the claim is kept in the caller's fi_context.

void*& claim_of(const Operation& operation) {
  require(operation.entry.op_context != nullptr, FI_EINVAL, "FI_CLAIM needs a struct fi_context");
  return static_cast<fi_context*>(operation.entry.op_context)->internal[0];
}

void drop(Endpoint& endpoint, weft_claim_t* claim) {
  weft_tag_receive_claimed(endpoint.worker(), claim, nullptr, 0, 0, nullptr);
}

void peek(Operation& operation, const weft_tag_filter_t& filter) {
  Endpoint& endpoint = operation.endpoint;
  const bool discards = (operation.flags & FI_DISCARD) != 0;
  void** kept = (operation.flags & FI_CLAIM) != 0 && !discards ? &claim_of(operation) : nullptr;
  weft_tag_info_t info{};
  weft_claim_t* claim = nullptr;
  const weft_status_t status =
      weft_tag_probe(endpoint.worker(), &filter, &info, sizeof info, discards || kept != nullptr ? &claim : nullptr);
  if (kept != nullptr) *kept = claim;
  operation.counter = nullptr;
  if (status == WEFT_ERR_NOT_FOUND) return endpoint.fail(operation, FI_ENOMSG, "");
  if (status == WEFT_OK) {
    operation.room = SIZE_MAX;
    describe(operation, info);
    if (discards) drop(endpoint, claim);
  }
  endpoint.end(operation, status);
}

void receive_claimed(Operation& operation, const Pieces& pieces) {
  Endpoint& endpoint = operation.endpoint;
  require((operation.flags & FI_CLAIM) != 0, FI_EBADFLAGS, "FI_DISCARD goes with FI_PEEK or FI_CLAIM");
  auto* claim = static_cast<weft_claim_t*>(std::exchange(claim_of(operation), nullptr));
  require(claim != nullptr, FI_EINVAL, "the fi_context holds no claimed message");
  if ((operation.flags & FI_DISCARD) != 0) {
    drop(endpoint, claim);
    operation.counter = nullptr;
    return endpoint.succeed(operation);
  }
  operation.unlink();
  const weft_status_t status =
      weft_tag_receive_claimed(endpoint.worker(), claim, pieces.data(), pieces.count(), endpoint.domain->buffer_flag(),
                               operation.when_received(on_received));
  if (status != WEFT_IN_PROGRESS) endpoint.end(operation, status);
}

// ---- Multi-receive. The rest of the buffer is one of Weft's receives, posted again after each message. Untagged
// receives that come later must not overtake it, so they wait their turn here.

void fill(Operation& buffer);

bool is_multi(const Operation& operation) { return (operation.flags & FI_MULTI_RECV) != 0; }

void wait_for_turn(Operation& operation, const Pieces& pieces, fi_addr_t source) {
  operation.buffers.clear();
  for (const weft_iov_t& piece : std::span(pieces.data(), pieces.count())) {
    operation.buffers.push_back({piece.buffer, piece.length});
  }
  operation.source = source;
  operation.endpoint.waiting_turn.push_back(operation);
}

void take_turns(Endpoint& endpoint) {
  while (!endpoint.waiting_turn.empty() && endpoint.receiving.is_ready) {
    Operation& next = endpoint.waiting_turn.front();
    if (is_multi(next)) return fill(next);
    weft_tag_filter_t filter = {.mask = UINT64_MAX, .space = kUntagged};
    if (aim(filter, next, next.source)) post(next, filter, {next.buffers.data(), next.buffers.size()});
  }
}

// Null if the buffer is to be released: it is full, or memory is.
Operation* entry_for_message(Operation& buffer, size_t used) {
  Endpoint& endpoint = buffer.endpoint;
  if (used >= buffer.room || buffer.room - used < buffer.min_room || !endpoint.receiving.is_ready) return nullptr;
  Operation* message = nullptr;
  const Request request = {FI_ADDR_UNSPEC, buffer.entry.op_context, buffer.flags & FI_COMPLETION};
  guarded([&] { message = &endpoint.prepare(endpoint.receiving, FI_MSG | FI_RECV, request); });
  return message;
}

void on_filled(weft_receive_t* receive, weft_status_t status, const weft_tag_info_t* info) {
  Operation& buffer = Operation::of(receive);
  const size_t used = status == WEFT_OK ? (info->length + kAlignment - 1) / kAlignment * kAlignment : buffer.room;
  if (Operation* message = entry_for_message(buffer, used)) {
    message->entry.buf = std::exchange(buffer.entry.buf, static_cast<std::byte*>(buffer.entry.buf) + used);
    message->room = std::exchange(buffer.room, buffer.room - used);
    on_received(message, status, info);
    return fill(buffer);
  }
  buffer.entry.flags |= FI_MULTI_RECV;
  buffer.flags |= FI_COMPLETION;
  on_received(&buffer, status, info);
  guarded([&] { take_turns(buffer.endpoint); });
}

void fill(Operation& buffer) {
  const weft_tag_filter_t filter = {.mask = UINT64_MAX, .space = kUntagged};
  const weft_iov_t rest = {buffer.entry.buf, buffer.room, nullptr};
  const weft_status_t status = weft_tag_receive(buffer.endpoint.worker(), &filter, &rest, 1,
                                                buffer.endpoint.domain->buffer_flag(), buffer.when_received(on_filled));
  if (status < WEFT_OK) on_filled(&buffer, status, nullptr);
}

void receive_many(Operation& buffer, const Pieces& pieces, fi_addr_t source) {
  Endpoint& endpoint = buffer.endpoint;
  require(pieces.count() == 1, FI_EINVAL, "a multi-receive buffer has one piece");
  require(source == FI_ADDR_UNSPEC || (endpoint.caps & FI_DIRECTED_RECV) == 0, FI_EOPNOTSUPP,
          "a multi-receive buffer takes messages from any source");
  buffer.entry.buf = pieces.first();
  buffer.min_room = endpoint.min_multi_receive;
  endpoint.waiting_turn.push_back(buffer);
  if (&endpoint.waiting_turn.front() == &buffer) fill(buffer);
}

}  // namespace

ssize_t receive(Endpoint& endpoint, const Pieces& pieces, const Wanted& wanted, const Request& request) {
  const uint64_t allowed = kCommonFlags | (wanted.space == kTagged ? kProbeFlags : FI_MULTI_RECV);
  require((request.flags & ~allowed) == 0, FI_EBADFLAGS, "the receive has a flag that it does not take");
  Operation& operation = endpoint.prepare(endpoint.receiving, kind_of(wanted.space) | FI_RECV, request);
  operation.room = pieces.length();
  weft_tag_filter_t filter = {.tag = wanted.tag, .mask = ~wanted.ignore, .space = wanted.space};

  if (is_multi(operation)) {
    receive_many(operation, pieces, request.peer);
  } else if (wanted.space == kUntagged && !endpoint.waiting_turn.empty()) {
    wait_for_turn(operation, pieces, request.peer);
  } else if ((request.flags & kProbeFlags) != 0 && (request.flags & FI_PEEK) == 0) {
    receive_claimed(operation, pieces);
  } else if (aim(filter, operation, request.peer)) {
    (request.flags & FI_PEEK) != 0 ? peek(operation, filter) : post(operation, filter, pieces);
  }
  return 0;
}

// Only receives can be canceled. One that a message has matched completes as usual.
ssize_t cancel_receive(fid_t handle, void* context) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] {
    Operation* posted = endpoint.posted.find(context);
    Operation* waiting = endpoint.waiting_turn.find(context);
    if (posted != nullptr) {
      weft_tag_cancel(endpoint.worker(), posted);
    } else if (waiting != nullptr && waiting == &endpoint.waiting_turn.front()) {
      waiting->min_room = SIZE_MAX;  // so that a message that has matched it already releases it
      weft_tag_cancel(endpoint.worker(), waiting);
    } else if (waiting != nullptr) {
      if (is_multi(*waiting)) waiting->entry.flags |= FI_MULTI_RECV;
      endpoint.fail(*waiting, FI_ECANCELED, "");
    }
    return 0;
  });
}

}  // namespace weft::ofi
