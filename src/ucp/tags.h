// Tagged messages on one worker: the calls of weft/tag.h, and the way in for frames. All need the worker's lock.
//
//   Tags ── Matcher ── PostedQueue, UnexpectedQueue    what matches what
//     │  └─ SourceWatch                                whether a named peer is lost
//     └─ Channel (one for each endpoint that needs it) ── Transfer    how the data of a long message moves
#pragma once

#include "ucp/channel.h"
#include "ucp/source_watch.h"

namespace weft::ucp {

class Tags final : public uct::Layer {
 public:
  explicit Tags(Worker& worker) : worker_(worker), commons_(worker), sources_(worker, commons_.matcher) {}
  static std::unique_ptr<uct::Layer> create(Worker& worker) { return std::make_unique<Tags>(worker); }
  static Tags& of(Worker& worker) { return static_cast<Tags&>(worker.layer()); }

  // ---- The public calls. Their arguments have been checked, as far as that needs no lock.

  [[gnu::always_inline]] static Status send_short(Endpoint& endpoint, const weft_envelope_t& envelope, Bytes data,
                                                  unsigned flags) {
    const auto fill = [&](std::byte * room) __attribute__((always_inline)) {
      ucs::copy_bytes(room, data.data(), data.size());
    };
    return send_whole(endpoint, envelope, data.size(), flags, fill);
  }
  Status send(Endpoint& endpoint, const weft_envelope_t& envelope, const Buffers& buffers, unsigned flags,
              weft_completion_t* completion);
  Status post(const weft_tag_filter_t& wanted, const Buffers& buffers, weft_receive_t& user);
  Status cancel(weft_receive_t& user) { return commons_.matcher.cancel(user); }
  Result<Message*> probe(const weft_tag_filter_t& wanted, bool claims);
  Status receive_claimed(Message& message, const Buffers& buffers, weft_receive_t* user);

  // ---- For its worker.

  bool receive(Endpoint& endpoint, FrameType type, Bytes frame) override;
  void on_close(Endpoint& endpoint) override;
  void on_end(Endpoint& endpoint, const Failure& cause) override;
  void transcribe(Endpoint& endpoint, ucs::Memo& memo) override;
  void abandon() override;
  void tick(Time time) override;
  [[nodiscard]] std::string describe() const override { return commons_.matcher.describe(); }

 private:
  static uct::EndpointHandle& source_of(const weft_tag_filter_t& wanted) {
    return static_cast<uct::EndpointHandle&>(*wanted.source);
  }
  static Filter filter_of(const weft_tag_filter_t& wanted) {
    if (wanted.source == nullptr) return {.pattern = {wanted.mask, 0}, .tag = wanted.tag, .source = 0};
    return {.pattern = {wanted.mask, UINT64_MAX}, .tag = wanted.tag, .source = source_of(wanted).peer()};
  }
  static Channel* existing_channel(Endpoint& endpoint) { return static_cast<Channel*>(endpoint.layer_part().get()); }
  Result<Channel*> channel_of(Endpoint& endpoint) {
    if (Channel* channel = existing_channel(endpoint)) [[likely]]
      return channel;
    return add_channel(endpoint);
  }
  Result<Channel*> add_channel(Endpoint& endpoint);
  Result<Source*> await_source(const weft_tag_filter_t& wanted);
  Status post_slowly(const weft_tag_filter_t& wanted, const Buffers& buffers, weft_receive_t& user);
  void hand_over(Message& message, Receive* receive);
  bool receive_by_channel(Endpoint& endpoint, FrameType type, Bytes frame);
  Status charge(Endpoint& endpoint, size_t length);
  bool keep(Endpoint& endpoint, const weft_tag_info_t& info, Bytes data);

  Worker& worker_;
  bool abandoned_ = false;
  bool matched_lately_ = false;
  Commons commons_;
  SourceWatch sources_;
};

// The usual case calls nothing: no message waits, and a source has been named before.
inline Status Tags::post(const weft_tag_filter_t& wanted, const Buffers& buffers, weft_receive_t& user) {
  Matcher& matcher = commons_.matcher;
  Endpoint* source = wanted.source != nullptr ? source_of(wanted).if_awake() : nullptr;
  Channel* channel = source != nullptr ? existing_channel(*source) : nullptr;
  const bool is_watched = wanted.source == nullptr || (channel != nullptr && channel->source().linked());
  if (abandoned_ || !is_watched || matcher.has_messages(wanted.space)) return post_slowly(wanted, buffers, user);
  Receive* receive = WEFT_TRY(matcher.create(user, buffers));
  matcher.post(*receive, wanted.space, filter_of(wanted), channel != nullptr ? &channel->source() : nullptr);
  return Status::kInProgress;
}

}  // namespace weft::ucp
