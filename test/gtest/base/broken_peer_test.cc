// What a broken peer could send ends its endpoint, with a reason, and goes no further.
#include "base/actor.h"
#include "ucp/wire.h"

namespace weft::test {
namespace {

using ucp::Acceptance;
using ucp::Frame;
using ucp::Heading;
using uct::FrameType;

struct RawFrame {
  RawFrame(FrameType its_type, View body) : type(its_type), bytes(body.begin(), body.end()) {}
  RawFrame(Frame kind, View body) : RawFrame(ucp::type_of(kind), body) {}

  FrameType type;
  Bytes bytes;
};

// What the sound side has under way, with 100 bytes, when the frames come.
enum Prelude { kNothing, kGet, kUnpackedGet, kOffer };

struct Breach {
  Prelude prelude;
  std::vector<RawFrame> frames;
  const char* words;
};

// An endpoint of a worker to itself. The test speaks for the other end.
class Victim {
 public:
  explicit Victim(const Stage& stage) : memory_(stage, buffer_), actor_(stage), handle_(actor_.greet(actor_)) {}

  [[nodiscard]] weft_worker_t* worker() const { return actor_.worker; }

  void begin(Prelude prelude) {
    const weft_iov_t piece = piece_of(buffer_);
    const weft_envelope_t envelope{};
    const auto unpack = [](void*, const void*, std::size_t) { ADD_FAILURE() << "it was unpacked"; };
    if (prelude == kGet) expect_accepted(weft_get_zcopy(handle_, &piece, 1, 0, memory_.key_for(handle_), 0, &outcome_));
    if (prelude == kUnpackedGet)
      expect_accepted(weft_get_bcopy(handle_, unpack, nullptr, 100, 0, memory_.key_for(handle_), 0, &outcome_));
    if (prelude == kOffer)
      expect_accepted(weft_tag_send(handle_, &envelope, &piece, 1, WEFT_MATCH_COMPLETE, &outcome_));
  }

  void hear(const RawFrame& frame) {
    const uct::Worker::Call call(uct::impl(worker()));
    for (const uct::Endpoint& other : uct::impl(worker()).endpoints()) {
      if (other.is_reply() && !other.link().send(frame.type, std::as_bytes(std::span(frame.bytes)), false))
        fail("the ring is full");
    }
  }

  // As tcp does with long data.
  void hear_in_place(FrameType type, std::size_t length) {
    const uct::Worker::Call call(uct::impl(worker()));
    const auto reader = ucs::Method<std::size_t(ucs::MutableBytes)>::bind<&Victim::read>(this);
    EXPECT_EQ(uct::impl(handle_).if_awake()->receive_in_place(type, length, reader), 0);
  }

  void expect_refusal(Prelude prelude, const char* words) {
    actor_.expect_failure(WEFT_ERR_PROTOCOL, {"this side refused a request", words});
    EXPECT_EQ(outcome_.status, prelude == kNothing ? WEFT_IN_PROGRESS : WEFT_ERR_PROTOCOL) << words;
  }

 private:
  std::size_t read(ucs::MutableBytes room) const { return std::min(room.size(), buffer_.size()); }

  Bytes buffer_ = Bytes(100);
  Exposed memory_;
  Outcome outcome_;
  Actor actor_;
  weft_endpoint_t* handle_;
};

RawFrame heading(Frame kind, std::uint64_t length, std::uint16_t variant = 0) {
  return {kind, bytes_of(Heading{
                    .tag = 0, .immediate = 0, .length = length, .send = 0, .variant = variant, .wants_done = 0})};
}

RawFrame acceptance(std::uint64_t length) { return {Frame::kAccept, bytes_of(Acceptance{length, 0, 0})}; }

RawFrame zeroes(FrameType type, std::size_t length) { return {type, Bytes(length)}; }

class BrokenPeer : public testing::Test {
 protected:
  Stage stage_{{"WEFT_TLS=self", "WEFT_EMULATE=yes", "WEFT_KEEP_LIMIT=0"}};
};

TEST_F(BrokenPeer, IsRefusedWithTheReason) {
  const RawFrame long_message{FrameType::kMessageStart, bytes_of(uct::MessageHeader{0, 8})};
  const std::vector<Breach> breaches{
      {kNothing, {zeroes(FrameType::kGet, 3)}, "type 259 and 3 bytes makes no sense"},
      {kNothing, {zeroes(FrameType::kPut, 3)}, "type 257 and 3 bytes makes no sense"},
      {kNothing, {zeroes(FrameType(270), 0)}, "type 270 and 0 bytes makes no sense"},
      {kNothing, {{FrameType::kMessageStart, bytes_of(uct::MessageHeader{256, 8})}}, "a message has id 256"},
      {kNothing, {long_message, long_message}, "a request began before the data of the last one ended"},
      {kNothing, {long_message, zeroes(FrameType::kRequestData, 9)}, "9 bytes came for a request that awaits 8"},
      {kNothing, {zeroes(FrameType::kAtomicPost, sizeof(uct::AtomicHeader))}, "operation 0 and width 0"},

      {kNothing, {zeroes(FrameType::kAnswer, 0)}, "an answer came without a request"},
      {kGet, {zeroes(FrameType::kAnswer, 99)}, "an answer has 99 bytes instead of 100"},
      {kGet, {zeroes(FrameType::kAnswerData, 101)}, "101 bytes came for a request that awaits 100"},
      {kGet, {zeroes(FrameType::kAnswerData, 0)}, "0 bytes came for a request that awaits 100"},
      {kUnpackedGet, {zeroes(FrameType::kAnswerData, 100)}, "100 bytes came for a request that awaits 100"},

      {kNothing, {zeroes(ucp::type_of(Frame::kOffer), 3)}, "3 bytes makes no sense"},
      {kNothing, {heading(Frame::kOffer, 1, ucp::Variant::kCount)}, "has variant 8 and 1 bytes"},
      {kNothing, {heading(Frame::kOffer, UINT64_MAX)}, "has variant 0 and 18446744073709551615 bytes"},
      {kNothing, {heading(Frame::kStream, ucp::kLongestEager + 1)}, "cannot come as 4194305 bytes in pieces"},
      {kNothing, {heading(Frame::kStream, 8), heading(Frame::kStream, 8)}, "began before that of the last one ended"},
      {kNothing, {zeroes(FrameType::kLayerData, 8)}, "8 bytes came that no tagged message awaits"},
      {kNothing, {heading(Frame::kStream, 8), zeroes(FrameType::kLayerData, 9)}, "9 bytes came that no tagged message"},
      {kNothing, {acceptance(1)}, "tagged transfer 0, which does not await it"},
      {kOffer, {acceptance(101)}, "101 bytes were asked of a tagged message of 100"},
      {kOffer, {acceptance(0)}, "0 bytes were asked of a tagged message of 100"},
  };
  for (const Breach& breach : breaches) {
    SCOPED_TRACE(breach.words);
    Victim victim(stage_);
    victim.begin(breach.prelude);
    for (const RawFrame& frame : breach.frames) victim.hear(frame);
    victim.expect_refusal(breach.prelude, breach.words);
  }
}

TEST_F(BrokenPeer, GetsNoRoomForAnAnswerThatIsNotAwaited) {
  for (const auto& [prelude, length] : {std::pair{kNothing, 1}, {kGet, 101}, {kUnpackedGet, 100}}) {
    Victim victim(stage_);
    victim.begin(prelude);
    victim.hear_in_place(FrameType::kAnswerData, length);
    victim.expect_refusal(prelude, "bytes came that no request awaits");
  }
}

TEST_F(BrokenPeer, GetsNoRoomForTaggedDataBeforeAnyTaggedMessage) {
  Victim victim(stage_);
  victim.hear_in_place(FrameType::kLayerData, 8);
  victim.expect_refusal(kNothing, "8 bytes came that nothing awaits");
}

TEST_F(BrokenPeer, CannotSendPastItsCredit) {
  Victim victim(stage_);
  const auto keep = [](void*, const weft_message_t* message) { expect_ok(weft_message_keep(message, &message)); };
  expect_ok(weft_worker_set_handler(victim.worker(), 0, keep, nullptr));
  for (std::size_t sent = 0; sent <= uct::kInitialCredit; sent += 8 * kKiB) victim.hear(zeroes(FrameType(0), 8 * kKiB));
  victim.expect_refusal(kNothing, "a message came without credit");
}

TEST_F(BrokenPeer, CannotSendTaggedMessagesPastItsCredit) {
  const Stage stage({"WEFT_TLS=self", "WEFT_TAG_UNEXPECTED_LIMIT=0"});
  Victim victim(stage);
  const FrameType whole = ucp::type_of(Frame::kWhole);
  const std::size_t header = ucp::Variant::header_size(0);
  victim.hear(zeroes(whole, header + 1));  // while this is held, no more credit is granted
  for (std::size_t sent = 0; sent <= ucp::kInitialCredit; sent += 8 * kKiB) {
    victim.hear(zeroes(whole, header + 8 * kKiB));
    weft_worker_progress(victim.worker());
  }
  victim.expect_refusal(kNothing, "an eager tagged message came without credit");
}

TEST(Refusal, ThatClaimsNoKnownErrorStillFailsAndIsPrintable) {
  for (const std::int32_t claimed : {int{WEFT_OK}, int{WEFT_IN_PROGRESS}, INT32_MIN}) {
    std::array<std::byte, 16> body{};
    ucs::ByteWriter writer(body);
    writer.write(claimed);
    writer.append(ucs::bytes_at("no\nway", 6));
    expect_error(uct::to_public(uct::read_refusal(writer.written())), WEFT_ERR_PROTOCOL, {"the peer refused: no?way"});
  }
}

}  // namespace
}  // namespace weft::test
