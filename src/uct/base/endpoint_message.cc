// An endpoint's messages, and the frames that arrive at it.
#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"

namespace weft::uct {

Status Endpoint::send_short(unsigned id, Bytes data, unsigned flags) {
  WEFT_TRY(admit_message());
  if (!link_->send(FrameType(id), data, (flags & WEFT_MORE) != 0)) [[unlikely]]
    return refuse();
  counters_.sent.add(data.size());
  return Status::kOk;
}

Status Endpoint::send_bcopy(unsigned id, const Copier<weft_pack_t>& pack, unsigned flags) {
  WEFT_TRY(admit_message());
  std::byte* room = link_->reserve(pack.length);
  if (room == nullptr) [[unlikely]]
    return refuse();
  const size_t length = WEFT_TRY(run_pack(pack, room));
  link_->commit(FrameType(id), length, (flags & WEFT_MORE) != 0);
  counters_.sent.add(length);
  return Status::kOk;
}

Status Endpoint::send_zcopy(unsigned id, Iov iov, size_t length, unsigned flags, weft_completion_t* completion) {
  if (length <= max_bcopy_ && (flags & WEFT_REMOTE_COMPLETE) == 0) {
    const auto pack = [](void* pieces, void* room, size_t all) {
      gather(static_cast<std::byte*>(room), *static_cast<Iov*>(pieces));
      return all;
    };
    return send_bcopy(id, {pack, &iov, length}, flags);
  }
  WEFT_TRY(admit_message());
  const MessageHeader header{id, uint32_t(length)};
  const Status status =
      stream(Operation::Kind::kMessage, iov, FrameType::kMessageStart, ucs::bytes_of(header), flags, completion);
  return count(status, counters_.sent, length, false);
}

Status Endpoint::stream(Operation::Kind kind, Iov iov, FrameType type, Bytes header, unsigned flags,
                        weft_completion_t* completion) {
  OperationPtr operation = WEFT_TRY(create(kind, iov, completion));
  operation->needs_answer = (flags & WEFT_REMOTE_COMPLETE) != 0;
  return initiator_.stream(std::move(operation), type, header);
}

void Endpoint::receive_protocol(FrameType type, Bytes frame) {
  if (is_deaf()) return;
  accept_or_refuse(dispatch(type, frame));
}

Status Endpoint::dispatch(FrameType type, Bytes frame) {
  switch (type) {
    case FrameType::kAnswer:
    case FrameType::kAnswerData:
      return initiator_.on_answer(type, frame);
    case FrameType::kCredit:
      credit_ = std::max(credit_, ByteReader(frame).read<uint64_t>());
      return Status::kOk;
    case FrameType::kRefusal:
      on_failure(read_refusal(frame));
      return Status::kOk;
    default:
      return target_.serve(type, frame);
  }
}

size_t Endpoint::receive_in_place(FrameType type, size_t length, ucs::Method<size_t(MutableBytes)> read) {
  size_t placed = 0;
  const auto place = [&]() -> Status {
    if (type == FrameType::kLayerData) {
      if (layer_part_ == nullptr) return fail(Status::kProtocol, "%zu bytes came that nothing awaits", length);
      placed = read(WEFT_TRY(layer_part_->data_room(length)));
      layer_part_->on_data_placed(placed);
      return Status::kOk;
    }
    if (type == FrameType::kAnswerData) {
      placed = read(WEFT_TRY(initiator_.answer_room(length)));
      initiator_.on_answer_placed(placed);
      return Status::kOk;
    }
    {
      const Target::Room room = WEFT_TRY(target_.request_room(length));
      placed = read({room.data, length});
    }
    return target_.on_request_placed(placed);
  };
  accept_or_refuse(place());
  return placed;
}

void Endpoint::review_credit(size_t last_length) {
  if (gate_.any(Gate::kShut)) return;
  if (const Status status = target_.review_credit(kMessageOverhead + last_length); failed(status)) refuse_peer(status);
}

void Endpoint::drop(const Message& message) {
  if (gate_.any(Gate::kShut)) return;
  refuse_peer(fail(Status::kProtocol, "there is no handler for message id %u: set one before progressing", message.id));
}

// Ends the endpoint, after telling the peer why. Going on would let a peer guess at keys, and hide lost data.
void Endpoint::refuse_peer(Status status) {
  if (failure_) return;
  refusal_.capture(status);
  on_failure(fail(status, "this side refused a request: %s", last_error()));
  worker_.log().info("%s", failure_.message());
  deadline_.start(worker_.limits().close_timeout);
}

}  // namespace weft::uct
