// Brings receives and messages together.
#include "ucp/tags.h"

namespace weft::ucp {
namespace {

uint64_t word_at(Bytes frame, size_t index) {
  uint64_t word = 0;
  std::memcpy(&word, &frame[index * sizeof word], sizeof word);
  return word;
}

Status too_late() { return fail(Status::kCanceled, "the worker is being destroyed"); }

}  // namespace

Result<Channel*> Tags::add_channel(Endpoint& endpoint) {
  auto* channel = new (std::nothrow) Channel(commons_, endpoint);
  if (channel == nullptr) return fail(Status::kNoMemory, "cannot allocate an endpoint's state for tagged messages");
  endpoint.layer_part().reset(channel);
  return channel;
}

// ---- The public calls

Status Tags::send(Endpoint& endpoint, const weft_envelope_t& envelope, const Buffers& buffers, unsigned flags,
                  weft_completion_t* completion) {
  if (buffers.length <= kLongestShort && buffers.gpu() == nullptr &&
      (flags & (WEFT_REMOTE_COMPLETE | WEFT_MATCH_COMPLETE)) == 0) {
    return send_whole(endpoint, envelope, buffers.length, flags,
                      [&](std::byte* room) { uct::gather(room, buffers.iov); });
  }
  return WEFT_TRY(channel_of(endpoint))->send(envelope, buffers, flags, completion);
}

[[gnu::noinline]] Status Tags::post_slowly(const weft_tag_filter_t& wanted, const Buffers& buffers,
                                           weft_receive_t& user) {
  if (abandoned_) return too_late();
  Matcher& matcher = commons_.matcher;
  const Filter filter = filter_of(wanted);
  Message* message = matcher.find_message(wanted.space, filter);
  Source* source = message == nullptr ? WEFT_TRY(await_source(wanted)) : nullptr;
  Receive* receive = WEFT_TRY(matcher.create(user, buffers));
  if (message == nullptr) {
    matcher.post(*receive, wanted.space, filter, source);
  } else {
    matcher.claim(*message);
    hand_over(*message, receive);
  }
  return Status::kInProgress;
}

// Null for any source.
Result<Source*> Tags::await_source(const weft_tag_filter_t& wanted) {
  if (wanted.source == nullptr) return nullptr;
  Endpoint& endpoint = *WEFT_TRY(source_of(wanted).wake());
  if (endpoint.is_closed()) return endpoint.why_shut();
  Source& source = WEFT_TRY(channel_of(endpoint))->source();
  WEFT_TRY(sources_.await(source));
  return &source;
}

Result<Message*> Tags::probe(const weft_tag_filter_t& wanted, bool claims) {
  if (Message* message = commons_.matcher.find_message(wanted.space, filter_of(wanted))) {
    if (claims) commons_.matcher.claim(*message);
    return message;
  }
  if (Source* source = WEFT_TRY(await_source(wanted))) source->probed = true;
  return Status::kNotFound;
}

Status Tags::receive_claimed(Message& message, const Buffers& buffers, weft_receive_t* user) {
  if (message.claimed_in != &commons_.matcher)
    return fail(Status::kInvalid, "the message was claimed on another worker");
  if (user == nullptr) {
    hand_over(message, nullptr);
    return Status::kOk;
  }
  if (abandoned_) return too_late();
  hand_over(message, WEFT_TRY(commons_.matcher.create(*user, buffers)));
  return Status::kInProgress;
}

// The message has been claimed. With a null receive, it is dropped.
void Tags::hand_over(Message& message, Receive* receive) {
  Matcher& matcher = commons_.matcher;
  matched_lately_ = true;
  if (receive != nullptr) Matcher::match(*receive, message.info);
  if (message.state != Message::State::kWhole) {
    message.channel->fetch(message, receive);
  } else if (receive != nullptr) {
    receive->fill(message.bytes);
    matcher.complete(*receive, Status::kOk);
    // Otherwise the progress call for each callback would bring a whole batch more, for as long as a flood lasts.
    if (matcher.has_messages(message.info.envelope.space)) worker_.put_off_polling();
  }
  matcher.destroy(message);
  while (!commons_.starved.empty() && !matcher.holds_too_much()) commons_.starved.pop_front()->grant_credit();
}

// ---- For its worker

// A message that finds its receive is copied once, and costs a third of one that does not. So when the program has
// had a message and run out of receives, it gets a turn to post more before the next frame is looked at.
bool Tags::receive(Endpoint& endpoint, FrameType type, Bytes frame) {
  const unsigned variant = unsigned(type) - unsigned(type_of(Frame::kWhole));
  const size_t header_size = Variant::header_size(variant);
  if (variant >= Variant::kCount || frame.size() < header_size) return receive_by_channel(endpoint, type, frame);

  const Bytes data = frame.subspan(header_size);
  if (takes_credit(data.size()) && !endpoint.accept_or_refuse(charge(endpoint, data.size()))) return false;
  const uint64_t immediate = header_size > sizeof(uint64_t) ? word_at(frame, 1) : 0;
  const weft_tag_info_t info{.envelope = Variant::envelope(variant, word_at(frame, 0), immediate),
                             .sender = endpoint.peer(),
                             .length = data.size()};
  Receive* receive = commons_.matcher.take_receive(info);
  endpoint.iface().past_counters().received.add(data.size());
  if (receive == nullptr) return keep(endpoint, info, data);
  matched_lately_ = true;
  commons_.matcher.deliver(*receive, info, data);
  return commons_.matcher.has_receives(variant / 2);
}

[[gnu::noinline]] bool Tags::keep(Endpoint& endpoint, const weft_tag_info_t& info, Bytes data) {
  endpoint.accept_or_refuse(commons_.matcher.keep(info, Message::State::kWhole, data).status());
  return !std::exchange(matched_lately_, false);
}

[[gnu::noinline]] Status Tags::charge(Endpoint& endpoint, size_t length) {
  return WEFT_TRY(channel_of(endpoint))->charge(length);
}

[[gnu::noinline]] bool Tags::receive_by_channel(Endpoint& endpoint, FrameType type, Bytes frame) {
  const uint64_t completions = commons_.matcher.completions();
  Result<Channel*> channel = channel_of(endpoint);
  endpoint.accept_or_refuse(channel.ok() ? (*channel)->receive(type, frame) : channel.status());
  return commons_.matcher.completions() == completions;
}

void Tags::on_close(Endpoint& endpoint) {
  if (Channel* channel = existing_channel(endpoint)) sources_.on_close(channel->source());
}

void Tags::on_end(Endpoint& endpoint, const Failure& cause) {
  Channel* channel = existing_channel(endpoint);
  if (channel != nullptr) channel->end(cause);
  sources_.on_end(channel != nullptr ? &channel->source() : nullptr);
}

void Tags::transcribe(Endpoint& endpoint, ucs::Memo& memo) {
  bool has_channel = existing_channel(endpoint) != nullptr;
  memo(has_channel);
  if (!has_channel) return;
  if (existing_channel(endpoint) == nullptr) endpoint.layer_part() = std::make_unique<Channel>(commons_, endpoint);
  existing_channel(endpoint)->transcribe(memo);
}

void Tags::abandon() {
  abandoned_ = true;
  commons_.matcher.fail_all(fail(Status::kCanceled, "the worker was destroyed"));
}

void Tags::tick(Time time) {
  sources_.tick();
  commons_.matcher.watch_for_stall(time);
}

}  // namespace weft::ucp
