// The frames of tagged messages. Any change here needs a new kWireVersion.
//
// A message goes in one of these ways; > is from its sender, and < from its receiver.
//
//   eager, in one frame     > kWhole
//   eager, in pieces        > kStream, data      (< kDone, if it asked)
//   rendezvous by copy      > kOffer             < kAccept             > kStart, data   (< kDone, if the offer asked)
//   rendezvous by get       > kOffer with a key  < the get, kDone
//     or, to be sure        > kOffer with a key  < the get, kAccept of no bytes             > kDone
//   rendezvous by put       > kOffer             < kAccept with a key  > the put, kDone
//
// A key is only a suggestion: whoever cannot use it goes on by copy. A receiver that wants no byte answers an offer
// with kDone. Each direction has at most one message whose data is still to come, so data frames need no headers.
#pragma once

#include "ucp/common.h"

namespace weft::ucp {

// The space, and whether there is an immediate value.
struct Variant {
  static constexpr unsigned kCount = 2 * WEFT_TAG_SPACES;

  static unsigned of(const weft_envelope_t& envelope) {
    return 2 * envelope.space + (envelope.has_immediate != 0 ? 1 : 0);
  }
  static weft_envelope_t envelope(unsigned variant, uint64_t tag, uint64_t immediate) {
    return {.tag = tag, .immediate = immediate, .has_immediate = variant % 2, .space = variant / 2};
  }

  // What comes before the data in a kWhole frame.
  static size_t header_size(unsigned variant) { return (1 + variant % 2) * sizeof(uint64_t); }
};

enum class Frame : uint16_t {
  kWhole = 0,                 // plus the variant; the tag, the immediate value if there is one, and the data
  kStream = Variant::kCount,  // Heading
  kOffer,                     // Heading, and perhaps a packed key
  kAccept,                    // Acceptance, and perhaps a packed key
  kStart,                     // the id of the receiver's transfer
  kDone,                      // the id of a transfer of the side that reads this, which is now over
  kCredit,                    // the total length of eager messages up to which the other side may now send
};

constexpr FrameType type_of(Frame frame, unsigned variant = 0) {
  return FrameType(unsigned(FrameType::kLayer) + unsigned(frame) + variant);
}

static_assert(type_of(Frame::kCredit) <= FrameType::kLast);

using TransferId = uint32_t;

struct Heading {
  uint64_t tag;
  uint64_t immediate;
  uint64_t length;
  TransferId send;
  uint16_t variant;
  uint16_t wants_done;  // once all the data has arrived
};

struct Acceptance {
  uint64_t length;  // less than was offered if the receive is shorter
  TransferId send;
  TransferId receive;
};

// A message up to this long counts as an envelope: it is always sent eagerly, and takes no credit.
inline constexpr size_t kLongestShort = 128;
constexpr bool takes_credit(size_t length) { return length > kLongestShort; }

// A longer one may be sent eagerly while the length of those before it is below the credit.
inline constexpr uint64_t kInitialCredit = 128 << 10;
inline constexpr size_t kLongestEager = uct::kLongestMessage;

static_assert(sizeof(Heading) + WEFT_PACKED_KEY_COMPACT <= uct::kSmallestMaxFrame);

}  // namespace weft::ucp
