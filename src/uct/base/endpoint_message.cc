// An endpoint's messages, and the frames that arrive at it.
#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"
#include "uct/base/gpu/gpu_target.h"

namespace weft::uct {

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

Status Endpoint::send_zcopy(unsigned id, const Buffers& buffers, unsigned flags, weft_completion_t* completion) {
  const bool is_staged = buffers.gpu() != nullptr;
  if (buffers.length <= max_bcopy_ && (flags & WEFT_REMOTE_COMPLETE) == 0 && !is_staged) {
    const auto pack = [](void* pieces, void* room, size_t all) {
      gather(static_cast<std::byte*>(room), *static_cast<Iov*>(pieces));
      return all;
    };
    Iov iov = buffers.iov;
    return send_bcopy(id, {pack, &iov, buffers.length}, flags);
  }
  WEFT_TRY(admit_message(is_staged ? gate_for_staging() : Gate::kForFrames));
  const Status status = stream(Operation::Kind::kMessage, buffers, {id, 0, buffers.length}, flags, completion);
  return count(status, counters_.sent, buffers.length, false);
}

Status Endpoint::stream(Operation::Kind kind, const Buffers& buffers, const RangeHeader& range, unsigned flags,
                        weft_completion_t* completion) {
  OperationPtr operation = WEFT_TRY(create(kind, buffers, completion));
  operation->range = range;
  operation->needs_answer = (flags & WEFT_REMOTE_COMPLETE) != 0;
  return initiator_.stream(std::move(operation));
}

bool Endpoint::send_staged(Outflow& outflow, FrameType type) {
  const Status status = outflow.send(type);
  if (failed(status) && status != Status::kNoResource) give_up(status);
  return status == Status::kOk;
}

void Endpoint::receive_protocol(FrameType type, Bytes frame) {
  if (gate_.any(Gate::kForInput) && sets_aside(type, frame)) return;
  accept_or_refuse(dispatch(type, frame));
}

// Whether the frame has been dropped, or kept for later.
bool Endpoint::sets_aside(FrameType type, Bytes frame) {
  if (is_deaf()) return true;
  if (!gate_.any(Gate::kLanding) || !target_.gpu_target()->must_hold(type, frame)) return false;
  accept_or_refuse(target_.gpu_target()->hold(type, frame));
  return true;
}

bool Endpoint::takes_data_in_place() const {
  return !is_deaf() && !(gate_.any(Gate::kLanding) && target_.gpu_target()->holds_frames());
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
      placed = read(room.bytes);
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

void Endpoint::set_aside(const Message& message) {
  if (gate_.any(Gate::kShut) || sets_aside(FrameType(message.id), ucs::bytes_at(message.data, message.length))) return;
  refuse_peer(fail(Status::kProtocol, "there is no handler for message id %u: set one before progressing", message.id));
}

// Ends the endpoint, after telling the peer why. Going on would let a peer guess at keys, and hide lost data.
void Endpoint::refuse_peer(Status status) { end_with_refusal(status, "refused a request"); }

void Endpoint::give_up(Status status) { end_with_refusal(status, "could not move GPU memory"); }

void Endpoint::end_with_refusal(Status status, const char* deed) {
  if (failure_) return;
  refusal_.capture(status);
  fail_now(fail(status, "this side %s: %s", deed, last_error()));
  worker_.log().info("%s", failure_.message());
  deadline_.start(worker_.limits().close_timeout);
}

}  // namespace weft::uct
