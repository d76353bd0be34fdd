// Chooses how a message goes, and streams its data.
#include "ucp/channel.h"
#include "uct/base/gpu/stager.h"

namespace weft::ucp {

Status Channel::send(const weft_envelope_t& envelope, const Buffers& buffers, unsigned flags,
                     weft_completion_t* completion) {
  const size_t length = buffers.length;
  const bool is_confirmed = (flags & (WEFT_REMOTE_COMPLETE | WEFT_MATCH_COMPLETE)) != 0;
  const bool may_be_eager = (flags & WEFT_MATCH_COMPLETE) == 0 && length <= commons_.eager_size &&
                            (spent_ < credit_ || !takes_credit(length));
  if (may_be_eager && !is_confirmed && length <= std::min(endpoint_.max_bcopy(), piece_size(length))) {
    if (buffers.gpu() == nullptr) [[likely]] {
      WEFT_TRY(
          send_whole(endpoint_, envelope, length, flags, [&](std::byte* room) { uct::gather(room, buffers.iov); }));
      spent_ += length;
      return Status::kOk;
    }
    if (!outgoing_.empty()) return endpoint_.refuse();  // as an offer, it would wait for a receive
  }

  WEFT_TRY(endpoint_.admit_for_layer());
  uct::OperationPtr operation = WEFT_TRY(endpoint_.initiator().create(uct::Operation::Kind::kMessage, completion));
  Transfer& transfer = *WEFT_TRY(commons_.transfers.create(*this));
  transfer.data.assign(buffers.iov, buffers.placement);
  transfer.tag = envelope.tag;
  transfer.left = length;
  // Without a completion, a flush tells of it, and that promises that the target has the data.
  transfer.wants_done = is_confirmed || completion == nullptr;

  // Behind other data, it would have to wait anyway.
  const bool eagerly = may_be_eager && outgoing_.empty();
  if (const Status status = announce(transfer, envelope, eagerly, (eagerly && length != 0) || (flags & WEFT_MORE) != 0);
      failed(status)) {
    finish(transfer, status);
    return status;
  }
  endpoint_.count_layer_message(length);
  if (eagerly && takes_credit(length)) spent_ += length;
  const bool is_sent = eagerly && send_data(transfer);
  if (is_sent && !transfer.wants_done) {
    finish(transfer, Status::kOk);
    return Status::kOk;
  }
  transfer.send = &endpoint_.initiator().adopt_for_layer(std::move(operation));
  set_step(transfer, is_sent ? Step::kSent : (eagerly ? Step::kSending : Step::kOffered));
  return Status::kInProgress;
}

Status Channel::announce(Transfer& transfer, const weft_envelope_t& envelope, bool eagerly, bool more) {
  const Heading heading{.tag = envelope.tag,
                        .immediate = envelope.has_immediate != 0 ? envelope.immediate : 0,
                        .length = transfer.left,
                        .send = transfer.id,
                        .variant = uint16_t(Variant::of(envelope)),
                        .wants_done = transfer.wants_done};
  uct::Link& link = endpoint_.link();
  std::byte* room = link.reserve(sizeof heading + (eagerly ? 0 : WEFT_PACKED_KEY_COMPACT));
  if (room == nullptr) return endpoint_.refuse();
  std::memcpy(room, &heading, sizeof heading);
  const size_t key_size = eagerly ? 0 : expose_for_get(transfer, {room + sizeof heading, WEFT_PACKED_KEY_COMPACT});
  link.commit(type_of(eagerly ? Frame::kStream : Frame::kOffer), sizeof heading + key_size, more);
  return Status::kOk;
}

Status Channel::on_accept(const Acceptance& acceptance, Bytes key) {
  Transfer& transfer = *WEFT_TRY(find(acceptance.send, Step::kOffered, Step::kOffered));
  if ((acceptance.length == 0 && transfer.exposed == nullptr) || acceptance.length > transfer.left) {
    return fail(Status::kProtocol, "%" PRIu64 " bytes were asked of a tagged message of %zu", acceptance.length,
                transfer.left);
  }
  transfer.peer_id = acceptance.receive;
  transfer.left = acceptance.length;
  if (transfer.left != 0) {
    move_or_copy(transfer, key);
  } else {
    set_step(transfer, Step::kToSayDone);
    pump();
  }
  return Status::kOk;
}

void Channel::pump_data() {
  while (!outgoing_.empty()) {
    Transfer& transfer = outgoing_.front();
    if (transfer.step == Step::kToStart) {
      if (!endpoint_.link().send(type_of(Frame::kStart), ucs::bytes_of(transfer.peer_id), true)) return;
      transfer.step = Step::kSending;
    }
    if (!send_data(transfer)) return;
    if (transfer.wants_done) {
      set_step(transfer, Step::kSent);
    } else {
      finish(transfer, Status::kOk);
    }
  }
}

// False if some is left.
bool Channel::send_data(Transfer& transfer) {
  if (transfer.data.gpu() != nullptr) return send_staged(transfer);
  if (transfer.piece == 0) transfer.piece = piece_size(transfer.left);
  for (size_t sent = 0; transfer.left != 0;) {
    if (sent >= Endpoint::kBytesPerTurn) {
      endpoint_.on_writable();
      return false;
    }
    const Bytes piece = transfer.data.front(std::min(transfer.left, transfer.piece));
    const size_t taken = endpoint_.link().send_data(FrameType::kLayerData, piece);
    if (taken == 0) return false;
    transfer.data.advance(taken);
    transfer.left -= taken;
    sent += taken;
    endpoint_.initiator().note_step();
    endpoint_.gate().clear(uct::Gate::kFramesFlushed);  // a flush may have come and gone since the offer
  }
  return true;
}

bool Channel::send_staged(Transfer& transfer) {
  if (transfer.outflow == nullptr) {
    auto made = endpoint_.worker().stager().make_outflow(endpoint_, transfer.data, transfer.left);
    if (!made.ok()) {
      endpoint_.give_up(made.status());
      return false;
    }
    transfer.outflow = std::move(*made);
  }
  const bool is_sent = endpoint_.send_staged(*transfer.outflow, FrameType::kLayerData);
  if (std::exchange(transfer.left, transfer.outflow->remaining()) != transfer.outflow->remaining()) {
    endpoint_.gate().clear(uct::Gate::kFramesFlushed);
  }
  return is_sent;
}

// In shared memory the receiver copies one piece out while the sender copies the next one in.
size_t Channel::piece_size(size_t length) const {
  const uct::Interface::Properties& path = endpoint_.iface().properties();
  if (!path.shared_memory) return path.max_piece;
  return std::min(path.max_piece, std::max(commons_.piece_size, ucs::align_up(length / 8, ucs::kCacheLine)));
}

}  // namespace weft::ucp
