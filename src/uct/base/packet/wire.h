// The packets of transports that carry frames in packets of their own: RDMA sends and datagrams.
//
//   kHello     Hello, the caller's path, its terms        ->
//                                                         <-  kWelcome: a LinkId and terms; or kRefusal
//   kData      frames                                    <->
//   kAck       a bit for each packet held out of order   <->
//   kGoodbye                                              ->
//                                                         <-  kFarewell
//
// Only kData has a place in the sequence. The header and Hello never change, so that two versions can name each other.
#pragma once

#include "uct/base/address.h"
#include "uct/base/frames.h"

namespace weft::uct {

// One end of a link. The generation is random, so no packet of an earlier link fits a later one in the same place.
struct LinkId {
  bool operator==(const LinkId&) const = default;

  uint32_t index;
  uint32_t generation;
};

struct PacketHeader {
  enum Kind : uint8_t { kData, kAck, kGoodbye, kFarewell, kHello, kWelcome, kRefusal };

  LinkId link;            // the receiver's end
  uint32_t sequence;      // in kGoodbye, one past the last
  uint32_t acknowledged;  // the sender has every packet before this...
  uint16_t stamp;         // counts transmissions; an answer repeats the one that it answers
  uint8_t window;         // ...and room for this many more
  uint8_t kind : 3;
  uint8_t asks : 1;     // for a kAck at once
  uint8_t service : 4;  // which interface, where several share a queue
};

struct Hello {
  uint32_t version;
  uint32_t max_packet;
  LinkId caller_link;
  WorkerId caller;
  Identity called;
};

// Lies just before the frame's bytes, which start on a multiple of 8.
struct PackedFrame {
  static constexpr size_t start_after(size_t end) { return ucs::align_up(end + sizeof(PackedFrame), 8); }

  FrameType type;
  uint16_t length;
};

// A frame of this type holds a burst of others, as records of ucs/datastruct/ring.h.
inline constexpr auto kBurst = FrameType(UINT16_MAX);

inline constexpr size_t kPacketOverhead = PackedFrame::start_after(sizeof(PacketHeader));

// The longest packet that is not kData.
inline constexpr size_t kLongestSignal = 512;

// The bits of a kAck cover the widest window. Every receiver has room for the narrowest, so it needs no asking.
inline constexpr uint32_t kWidestWindow = 64;
inline constexpr uint32_t kNarrowestWindow = 8;

static_assert(sizeof(PacketHeader) == 20 && kPacketOverhead == 24);

}  // namespace weft::uct
