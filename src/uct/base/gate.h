// Every reason for which an endpoint cannot simply go ahead, in one word, so that the data path tests them all at once.
#pragma once

#include <cstdint>

namespace weft::uct {

class Gate {
 public:
  enum : uint32_t {
    kShut = 1 << 0,           // failed or closed
    kPending = 1 << 1,        // requests are queued, and must not be overtaken
    kBacklog = 1 << 2,        // earlier operations still have frames to send
    kOwesAnswers = 1 << 3,    // answers and credit go first
    kFenceFrames = 1 << 4,    // a fence holds back messages and emulated operations
    kFenceNative = 1 << 5,    // a fence holds back native operations
    kFramesFlushed = 1 << 6,  // the first operation since a flush takes the slow path once, to say that it was there
    kNativeFlushed = 1 << 7,
    kLanding = 1 << 8,  // the peer's writes are on their way to a GPU, and its later frames may have to wait

    kFences = kFenceFrames | kFenceNative,
    kFlushed = kFramesFlushed | kNativeFlushed,

    // What each kind of operation tests.
    kForFrames = kShut | kPending | kBacklog | kOwesAnswers | kFenceFrames | kFramesFlushed,
    kForNative = kShut | kPending | kFenceNative | kNativeFlushed,
    kForInput = kShut | kLanding,
  };

  [[nodiscard]] bool any(uint32_t bits) const { return (bits_ & bits) != 0; }
  [[nodiscard]] bool all(uint32_t bits) const { return (bits_ & bits) == bits; }
  void set(uint32_t bits, bool on = true) { bits_ = on ? bits_ | bits : bits_ & ~bits; }
  void clear(uint32_t bits) { set(bits, false); }

 private:
  uint32_t bits_ = kFlushed;
};

}  // namespace weft::uct
