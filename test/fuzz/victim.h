// A worker whose peer is the fuzzer. An input is a script, in which the victim's own calls alternate with what the
// peer puts on the wire. However it goes, each call must complete once, and no byte outside a buffer be touched.
#pragma once

#include <deque>

#include "fuzz.h"
#include "uct/base/endpoint.h"

namespace weft::fuzz {

// The victim's memory, which its peer addresses from zero.
enum Key : uint64_t { kWritable = 1, kReadOnly = 2 };
inline constexpr size_t kRegionSize = 100'000;

struct Step {
  enum Kind : uint8_t {
    kFeed,  // `length` bytes for the wire follow
    kMeddle,
    kMessage,
    kPut,
    kGet,
    kGetBcopy,
    kAtomic,
    kFlush,
    kFence,
    kPend,
    kTagSend,
    kTagReceive,
    kTagClaim,
    kTagCancel,
    kReleaseKept,
    kDescribe,
    kClose,
    kKinds
  };
  enum Option : uint8_t { kOne = 1, kOther = 2, kLong = 128 };  // kLong multiplies the length

  uint8_t kind;
  uint8_t options = 0;
  uint16_t length = 0;
};

// The peer's end of a transport.
class Wire {
 public:
  virtual ~Wire() = default;

  // The paths of the peer's address.
  [[nodiscard]] virtual uct::PathList paths() const { return {}; }

  // These two are called with the worker's lock held.
  virtual void feed(uct::Worker& worker, uint8_t options, Bytes bytes) = 0;
  virtual void meddle(uct::Worker& worker, uint8_t options) = 0;
};

inline uct::Identity victim_identity() { return filled_with<uct::Identity>(1); }
inline uct::Identity peer_identity() { return filled_with<uct::Identity>(2); }

// A context for victims, with their memory.
class Home {
 public:
  Home(const uct::Catalog& catalog, std::vector<const char*> settings);

  void play(Wire& wire, Bytes script);

 private:
  std::vector<std::byte> writable_ = zeros(kRegionSize);
  std::vector<std::byte> read_only_ = zeros(kRegionSize);
  std::unique_ptr<uct::Context> context_;
};

// ---- For seeds

struct Frame {
  uct::FrameType type;
  Blob bytes;
};

// Some calls of the victim, and then frames that a sound peer might send.
struct Exchange {
  std::vector<Step> calls;
  std::vector<Frame> frames;
};

std::vector<Exchange> operation_exchanges();
std::vector<Exchange> tag_exchanges();

inline Blob feeding(const Blob& bytes, uint8_t options = 0) {
  return Blob::of(Step{Step::kFeed, options, uint16_t(bytes.size())}, bytes);
}

inline Blob calls_of(const Exchange& exchange) { return Blob::of(std::as_bytes(std::span(exchange.calls))); }

}  // namespace weft::fuzz
