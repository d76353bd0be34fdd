// Credit for eager messages, offers, and data that arrives.
#include "ucp/channel.h"

namespace weft::ucp {

// ---- Credit

Status Channel::charge(size_t length) {
  if (charged_ >= granted_) return fail(Status::kProtocol, "an eager tagged message came without credit");
  charged_ += length;
  if (charged_ < grant_at_) [[likely]]
    return Status::kOk;
  if (!commons_.matcher.holds_too_much()) {
    grant_credit();
  } else if (!List<Channel, Starved>::is_linked(*this)) {
    commons_.starved.push_back(*this);
  }
  return Status::kOk;
}

void Channel::grant_credit() {
  const uint64_t window = endpoint_.worker().limits().message_window;
  granted_ = std::max(granted_, charged_ + window);
  grant_at_ = granted_ - window + window / 4;
  owes_credit_ = true;
  if (can_send()) pump_frames();
}

// ---- Messages that are announced

Result<weft_tag_info_t> Channel::admit(const Heading& heading) {
  if (heading.variant >= Variant::kCount || heading.length > PTRDIFF_MAX) {
    return fail(Status::kProtocol, "a tagged message has variant %u and %" PRIu64 " bytes", heading.variant,
                heading.length);
  }
  endpoint_.iface().past_counters().received.add(heading.length);
  return weft_tag_info_t{.envelope = Variant::envelope(heading.variant, heading.tag, heading.immediate),
                         .sender = endpoint_.peer(),
                         .length = heading.length};
}

Status Channel::check_no_data_is_due() const {
  if (incoming_ == nullptr) return Status::kOk;
  return fail(Status::kProtocol, "the data of a tagged message began before that of the last one ended");
}

Status Channel::on_stream(const Heading& heading) {
  WEFT_TRY(check_no_data_is_due());
  if (heading.length > kLongestEager) {
    return fail(Status::kProtocol, "an eager tagged message cannot come as %" PRIu64 " bytes in pieces",
                heading.length);
  }
  if (takes_credit(heading.length)) WEFT_TRY(charge(heading.length));
  const weft_tag_info_t info = WEFT_TRY(admit(heading));

  Transfer& transfer = *WEFT_TRY(commons_.transfers.create(*this));
  transfer.peer_id = heading.send;
  transfer.wants_done = heading.wants_done != 0;
  transfer.tag = heading.tag;
  transfer.left = heading.length;
  set_step(transfer, Step::kArriving);
  endpoint_.worker().note_traffic(endpoint_);
  incoming_ = &transfer;
  transfer.receive = commons_.matcher.take_receive(info);
  if (transfer.receive != nullptr) {
    Matcher::match(*transfer.receive, info);
    transfer.data = transfer.receive->pieces();
  } else {
    Message& message = *WEFT_TRY(commons_.matcher.keep(info, Message::State::kArriving, {}));
    hold(message);
    transfer.unexpected = &message;
    transfer.data.assign(std::array{weft_iov_t{message.bytes.data(), message.bytes.size(), nullptr}});
  }
  if (transfer.left == 0) on_all_data(*std::exchange(incoming_, nullptr));
  return Status::kOk;
}

Status Channel::on_offer(Bytes offer) {
  const weft_tag_info_t info = WEFT_TRY(admit(ByteReader(offer).read<Heading>()));
  if (Receive* receive = commons_.matcher.take_receive(info)) {
    Matcher::match(*receive, info);
    answer_offer(offer, receive);
  } else {
    hold(*WEFT_TRY(commons_.matcher.keep(info, Message::State::kOffered, offer)));
  }
  return Status::kOk;
}

// The message stays if the endpoint ends, so that the receive that matches it learns why its data will never come.
void Channel::hold(Message& message) {
  message.channel = this;
  endpoint_.retain();
}

void Channel::fetch(Message& message, Receive* receive) {
  if (endpoint_.has_ended()) {
    if (receive != nullptr) commons_.matcher.complete(*receive, endpoint_.why_shut());
  } else if (message.state == Message::State::kOffered) {
    answer_offer(message.bytes, receive);
  } else {
    Transfer& transfer = *incoming_;
    transfer.unexpected = nullptr;
    transfer.receive = receive;
    transfer.data.assign({});
    if (receive != nullptr) {
      transfer.data = receive->pieces();
      transfer.data.scatter(message.bytes.first(std::min(message.bytes.size() - transfer.left, receive->capacity)));
    }
  }
  endpoint_.release();
}

void Channel::answer_offer(Bytes offer, Receive* receive) {
  Result<Transfer*> created = commons_.transfers.create(*this);
  if (!created.ok()) {  // the sender would wait for ever
    endpoint_.on_failure(created.status());
    if (receive != nullptr) commons_.matcher.complete(*receive, created.status());
    return;
  }
  ByteReader reader(offer);
  const auto heading = reader.read<Heading>();
  Transfer& transfer = **created;
  transfer.peer_id = heading.send;
  transfer.wants_done = heading.wants_done != 0;
  transfer.tag = heading.tag;
  transfer.receive = receive;
  transfer.left = receive != nullptr ? std::min<size_t>(heading.length, receive->capacity) : 0;
  endpoint_.worker().note_traffic(endpoint_);
  endpoint_.initiator().note_step();
  if (transfer.left == 0) {
    set_step(transfer, Step::kToSayDone);
    return pump();
  }
  transfer.data = receive->pieces();
  move_or_copy(transfer, reader.rest());
}

// ---- Data

Status Channel::on_start(TransferId id) {
  WEFT_TRY(check_no_data_is_due());
  incoming_ = WEFT_TRY(find(id, Step::kAccepted, Step::kAccepted));
  incoming_->step = Step::kArriving;
  return Status::kOk;
}

Status Channel::on_data(Bytes data) {
  do {
    const MutableBytes room = WEFT_TRY(data_room(data.size()));
    ucs::copy_bytes(room.data(), data.data(), room.size());
    on_data_placed(room.size());
    data = data.subspan(room.size());
  } while (!data.empty());
  return Status::kOk;
}

Result<MutableBytes> Channel::data_room(size_t length) {
  if (incoming_ == nullptr || length > incoming_->left) {
    return fail(Status::kProtocol, "%zu bytes came that no tagged message awaits", length);
  }
  if (incoming_->data.remaining() != 0) return incoming_->data.room(length);
  return MutableBytes(commons_.unwanted).first(std::min(length, commons_.unwanted.size()));
}

void Channel::on_data_placed(size_t length) {
  Transfer& transfer = *incoming_;
  if (transfer.data.remaining() != 0) transfer.data.fill(length);
  transfer.left -= length;
  endpoint_.initiator().note_step();
  if (transfer.left == 0) on_all_data(*std::exchange(incoming_, nullptr));
}

void Channel::on_all_data(Transfer& transfer) {
  if (Message* message = transfer.unexpected) {
    message->state = Message::State::kWhole;
    message->channel = nullptr;
    endpoint_.release();
  }
  if (!transfer.wants_done) return finish(transfer, Status::kOk);
  set_step(transfer, Step::kToSayDone);
  endpoint_.on_writable();  // not now, as the transport may be in the middle of a read
}

}  // namespace weft::ucp
