// The frames that endpoints exchange. A transport carries them reliably and in order, and never looks inside.
//
// A receiver can always take the next frame: messages are limited by credit, and requests that need an answer by a
// count. So no transport ever stalls its receiving side, and nothing can be stuck behind a request.
//
// Answers come in the order of their requests, so they need no ids. Each direction has at most one request and one
// answer whose data is still to come, so data frames need no headers, and a transport may cut them anywhere.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::uct {

// Covers the frames and every transport's handshake.
inline constexpr uint16_t kWireVersion = 1;

// Values below kMessageStart are whole messages, for the handler with that id.
enum class FrameType : uint16_t {
  kMessageStart = 256,  // MessageHeader; kRequestData follows
  kPut,                 // RangeHeader and the first bytes; kRequestData follows with any others
  kRequestData,
  kGet,          // RangeHeader; answered by one kAnswer or, past the bcopy limit, by kAnswerData
  kAtomicPost,   // AtomicHeader
  kAtomicFetch,  // AtomicHeader; answered with the old value
  kFlush,        // answered with nothing
  kDescribeKey,  // a key; answered with its packed form, or with nothing if it is unknown
  kAnswer,
  kAnswerData,
  kCredit,   // the total cost of messages up to which the other side may now send
  kRefusal,  // a 32-bit status and its message; the last frame

  kLayerData = 271,  // this and the rest belong to the layer above: see layer.h
  kLayer,
  kLast = kLayer + 15,
};

constexpr bool is_message(FrameType type) { return type < FrameType::kMessageStart; }

// Those that a transport may cut anywhere, and receive in place.
constexpr bool is_data(FrameType type) {
  return type == FrameType::kRequestData || type == FrameType::kAnswerData || type == FrameType::kLayerData;
}

struct MessageHeader {
  uint32_t id;
  uint32_t length;
};

struct RangeHeader {
  uint64_t key;
  uint64_t address;
  uint64_t length;
};

struct AtomicHeader {
  uint64_t key;
  uint64_t address;
  uint64_t operand;
  uint64_t compare;
  uint32_t op;
  uint32_t width;
};

// What a frame may hold beyond the bcopy limit.
inline constexpr size_t kFrameOverhead = sizeof(RangeHeader);

// Every transport must take frames of this size: a packed key and a refusal each go in one.
inline constexpr size_t kSmallestMaxFrame = 512;

inline constexpr size_t kLongestMessage = 4 << 20;

// A message costs its length plus this, and may be sent while the cost of those before it is below the credit.
inline constexpr uint64_t kMessageOverhead = 32;
inline constexpr uint64_t kInitialCredit = 64 << 10;

}  // namespace weft::uct
