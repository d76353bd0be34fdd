// The tagged traffic of one endpoint, in both directions, beyond short messages. wire.h lists the protocols.
//   channel.cc          what the two directions share: frames that are owed, and the end of a transfer
//   channel_send.cc     choosing a protocol, and streaming data
//   channel_receive.cc  credit, offers, and data that arrives
//   channel_direct.cc   rendezvous by get and by put
#pragma once

#include <array>

#include "ucp/matcher.h"
#include "ucp/transfer.h"

namespace weft::ucp {

struct Starved;

// What the channels of one worker share.
struct Commons {
  explicit Commons(Worker& worker);

  Matcher matcher;
  TransferTable transfers;
  const size_t eager_size;
  const size_t cma_size;
  const size_t piece_size;
  List<Channel, Starved> starved;           // of credit, while the matcher holds too much
  std::array<std::byte, 8 << 10> unwanted;  // where a transport may put the rest of a truncated message
};

// Sends a message in one frame. `fill(room)` writes its data.
template <class Fill>
[[gnu::always_inline]] inline Status send_whole(Endpoint& endpoint, const weft_envelope_t& envelope, size_t length,
                                                unsigned flags, Fill fill) {
  const unsigned variant = Variant::of(envelope);
  const size_t header_size = Variant::header_size(variant);
  const auto write = [&](std::byte * room) __attribute__((always_inline)) {
    std::memcpy(room, &envelope.tag, sizeof envelope.tag);
    if (header_size > sizeof envelope.tag)
      std::memcpy(room + sizeof envelope.tag, &envelope.immediate, sizeof envelope.immediate);
    fill(room + header_size);
  };
  WEFT_TRY(endpoint.admit_for_layer());
  if (!endpoint.write_frame(type_of(Frame::kWhole, variant), header_size + length, (flags & WEFT_MORE) != 0, write))
    return endpoint.refuse();
  endpoint.count_layer_message(length);
  return Status::kOk;
}

class Channel final : public uct::LayerPart, public ListNode<Starved> {
 public:
  Channel(Commons& commons, Endpoint& endpoint) : endpoint_(endpoint), commons_(commons) {}

  // ---- Sending

  Status send(const weft_envelope_t& envelope, const Buffers& buffers, unsigned flags, weft_completion_t* completion);

  // Sends a frame that asks nothing of the peer, so that the link gets opened.
  void greet();

  // ---- Receiving

  // Any frame but a sound kWhole.
  Status receive(FrameType type, Bytes frame);

  // Before an eager message that takes credit.
  Status charge(size_t length);
  void grant_credit();

  // Brings the rest of a claimed message that is not whole. With a null receive, it is dropped.
  void fetch(Message& message, Receive* receive);

  // ---- For its endpoint

  void pump() override;
  Result<MutableBytes> data_room(size_t length) override;
  void on_data_placed(size_t length) override;
  [[nodiscard]] bool has_exposed_buffers() const override;
  [[nodiscard]] bool is_waiting() const override;
  [[nodiscard]] bool is_at_rest() const override;
  void transcribe(ucs::Memo& memo) { memo(spent_, credit_, charged_, granted_, grant_at_); }
  [[nodiscard]] std::string describe() const override;
  void end(const Failure& cause);

  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }
  Source& source() { return source_; }

 private:
  using Step = Transfer::Step;

  Status announce(Transfer& transfer, const weft_envelope_t& envelope, bool eagerly, bool more);
  Status on_accept(const Acceptance& acceptance, Bytes key);
  void pump_data();
  bool send_data(Transfer& transfer);
  bool send_staged(Transfer& transfer);
  [[nodiscard]] size_t piece_size(size_t length) const;

  Result<weft_tag_info_t> admit(const Heading& heading);
  Status on_stream(const Heading& heading);
  Status on_offer(Bytes offer);
  Status on_start(TransferId id);
  Status on_data(Bytes data);
  Status check_no_data_is_due() const;
  void answer_offer(Bytes offer, Receive* receive);
  void hold(Message& message);
  void on_all_data(Transfer& transfer);

  [[nodiscard]] bool is_native(const Transfer& transfer, uint32_t operation) const;
  size_t expose_for_get(Transfer& transfer, MutableBytes packed);
  size_t expose_for_put(Transfer& transfer, MutableBytes packed);
  size_t expose(Transfer& transfer, uint32_t access, uint32_t flags, MutableBytes packed);
  void move_or_copy(Transfer& transfer, Bytes key);
  void pump_moves();
  Status start_move(Transfer& transfer);
  static void on_move_completed(weft_completion_t* completion, weft_status_t status);
  void after_move(Transfer& transfer, Status status);
  void copy_instead(Transfer& transfer);

  Result<Transfer*> find(TransferId id, Step step, Step other_step) const;
  Status on_done(TransferId id);
  void set_step(Transfer& transfer, Step step);
  void pump_frames();
  bool tell_peer(Transfer& transfer);
  void settle(Transfer& transfer, Status status);
  void finish(Transfer& transfer, Status status);
  [[nodiscard]] bool can_send() const { return !endpoint_.has_ended() && !endpoint_.is_deaf(); }
  [[nodiscard]] std::array<const List<Transfer>*, 5> lists() const {
    return {&waiting_, &owing_, &outgoing_, &to_move_, &moving_};
  }

  Endpoint& endpoint_;
  Commons& commons_;
  Source source_{*this};

  uint64_t spent_ = 0;  // these count the bytes of eager messages
  uint64_t credit_ = kInitialCredit;
  uint64_t charged_ = 0;
  uint64_t granted_ = kInitialCredit;
  uint64_t grant_at_ = kInitialCredit / 2;
  bool owes_credit_ = false;

  List<Transfer> waiting_;   // for the peer
  List<Transfer> owing_;     // a frame
  List<Transfer> outgoing_;  // whose data is to be sent, one after the other
  List<Transfer> to_move_;
  List<Transfer> moving_;
  Transfer* incoming_ = nullptr;  // whose data is arriving
};

}  // namespace weft::ucp
