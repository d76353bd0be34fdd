// What goes over a socket. Any change here needs a new kWireVersion.
//
// The side that dials sends a Hello, and the other a Welcome, or a Preamble and a refusal. After that each side sends
// frames: a FrameHeader, the payload, and zeros up to a multiple of 8 bytes.
//
// All the endpoints between two workers share one socket, so that replies carry TCP's acknowledgements. Each is a
// channel. A side numbers the channels that it opens 1, 2, 3 and so on.
#pragma once

#include "uct/base/address.h"
#include "uct/base/frames.h"

namespace weft::uct::tcp {

struct Preamble {
  static constexpr uint32_t kMagic = 0x54464557;  // "WEFT"
  enum class Kind : uint16_t { kHello, kWelcome, kRefusal };

  uint32_t magic = kMagic;
  uint16_t version = kWireVersion;
  Kind kind;
};

struct Hello {
  Preamble preamble{.kind = Preamble::Kind::kHello};
  Identity target;
  Identity sender;  // whole, so that the target can trust this socket for its own endpoints to the sender
};

struct Welcome {
  Preamble preamble{.kind = Preamble::Kind::kWelcome};
  WorkerId id;
};

// Twice the channel's number, plus one if the side that holds this id opened it. A frame carries its sender's.
using ChannelId = uint32_t;

struct FrameHeader {
  uint32_t length : 22;
  uint32_t type : 10;  // a FrameType, or one of those below
  ChannelId channel;
};

inline constexpr uint32_t kOpenChannel = 0x3fd;
inline constexpr uint32_t kCloseChannel = 0x3fe;
inline constexpr uint32_t kGoodbye = 0x3ff;  // the worker is closing

inline constexpr size_t kMaxFrame = (32 << 10) + kFrameOverhead;
inline constexpr size_t kMaxDataFrame = 1 << 20;  // these are received in pieces, straight into place

inline constexpr size_t kMaxChannels = 16384;  // open at once on one socket
inline constexpr size_t kMaxStrangers = 256;   // connections yet to show a token; one more drops the oldest

static_assert(sizeof(Hello) == 56 && sizeof(Welcome) == 16 && sizeof(FrameHeader) == 8);

constexpr size_t padded(size_t length) { return ucs::align_up(length, 8); }

// The transport's first part of an address. Each further one is an IP address of 4 or 16 bytes, best first.
struct Home {
  uint64_t port : 16;
  uint64_t loopback_v4 : 1;
  uint64_t loopback_v6 : 1;
  uint64_t network : 46;  // of its network namespace; zero if it could not tell
};

static_assert(sizeof(Home) == 8);

}  // namespace weft::uct::tcp
