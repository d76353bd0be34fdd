// Sound traffic of each kind, from which the seeds of every wire are made.
#include "ucp/wire.h"
#include "victim.h"

namespace weft::fuzz {
namespace {

using uct::FrameType;
using uct::RangeHeader;

Blob packed_key() {
  std::array<std::byte, WEFT_PACKED_KEY_COMPACT> space;
  uct::EnvelopeWriter writer(uct::kKeyEnvelope, space);
  writer.write(uct::Range{.key = kWritable, .length = 1 << 20, .access = WEFT_ACCESS_ALL});
  return Blob::of(Bytes(space).first(writer.finish().value_or(0)));
}

template <class... Parts>
Frame frame(FrameType type, const Parts&... parts) {
  return {type, Blob::of(parts...)};
}

template <class... Parts>
Frame frame(ucp::Frame kind, const Parts&... parts) {
  return {ucp::type_of(kind), Blob::of(parts...)};
}

}  // namespace

std::vector<Exchange> operation_exchanges() {
  const uct::AtomicHeader add{kWritable, 8, 1, 0, WEFT_ATOMIC_ADD, 8};
  const Frame key = frame(FrameType::kAnswer, packed_key());
  return {
      {{}, {frame(FrameType(1), "hello"), frame(FrameType(2), zeros(600)), frame(FrameType(3))}},
      {{},
       {frame(FrameType::kMessageStart, uct::MessageHeader{2, 20}), frame(FrameType::kRequestData, zeros(12)),
        frame(FrameType::kRequestData, zeros(8))}},
      {{},
       {frame(FrameType::kPut, RangeHeader{kWritable, 8, 20}, zeros(4)), frame(FrameType::kRequestData, zeros(16))}},
      {{},
       {frame(FrameType::kGet, RangeHeader{kReadOnly, 8, 16}),
        frame(FrameType::kGet, RangeHeader{kWritable, 0, 90'000}), frame(FrameType::kFlush),
        frame(FrameType::kDescribeKey, kReadOnly)}},
      {{}, {frame(FrameType::kAtomicPost, add), frame(FrameType::kAtomicFetch, add)}},
      {{{Step::kGet, 0, 16}}, {key, frame(FrameType::kAnswerData, zeros(9)), frame(FrameType::kAnswerData, zeros(7))}},
      {{{Step::kGetBcopy, 0, 8}, {Step::kAtomic, 0, 8}},
       {key, frame(FrameType::kAnswer, zeros(8)), frame(FrameType::kAnswer, zeros(8))}},
      {{{Step::kMessage, Step::kOne | Step::kLong, 20'000}, {Step::kFence}, {Step::kFlush}, {Step::kPend}},
       {frame(FrameType::kCredit, uint64_t{1} << 20), frame(FrameType::kAnswer), frame(FrameType::kAnswer)}},
      {{{Step::kPut, Step::kOne, 2000}}, {frame(FrameType::kRefusal, Status::kAccess, "no such key")}},
      // Words that must not be taken for the victim's own report of a leak.
      {{}, {frame(FrameType::kRefusal, Status::kAccess, "]: warning: pool \"x\" has elements never released")}},
  };
}

std::vector<Exchange> tag_exchanges() {
  using Kind = ucp::Frame;
  const ucp::Heading heading{.tag = 0, .immediate = 0, .length = 200, .send = 7, .variant = 0, .wants_done = 1};
  const Frame data = frame(FrameType::kLayerData, zeros(200));
  const ucp::TransferId first = 0;
  const Step receive{Step::kTagReceive, 0, 200};
  const Step send{Step::kTagSend, Step::kOther, 5000};
  return {
      {{receive}, {frame(Kind::kWhole, zeros(8), "one"), frame(Kind::kWhole, zeros(8), zeros(300))}},
      {{}, {frame(Kind::kStream, heading), data, frame(Kind::kOffer, heading)}},
      {{receive}, {frame(Kind::kOffer, heading), frame(Kind::kStart, first), data}},
      {{receive}, {frame(Kind::kOffer, heading, packed_key())}},
      {{send}, {frame(Kind::kAccept, ucp::Acceptance{5000, first, 3}), frame(Kind::kDone, first)}},
      {{send}, {frame(Kind::kAccept, ucp::Acceptance{5000, first, 3}, packed_key())}},
      {{{Step::kTagSend, 0, 3000}}, {frame(Kind::kCredit, uint64_t{1} << 20)}},
  };
}

}  // namespace weft::fuzz
