// One of Weft's atomics as requests to a device, which knows only 8-byte add and compare-swap. The rest are loops of
// compare-swap on the 8 bytes around the word.
#pragma once

#include "uct/base/atomics.h"
#include "uct/verbs/common/send_queue.h"

namespace weft::uct::verbs::rc {

class DeviceAtomic {
 public:
  DeviceAtomic(const weft_atomic_t& atomic, uint64_t address, uint64_t key, uint64_t guess = 0)
      : atomic_(atomic), address_(address), key_(key), found_(guess) {}

  [[nodiscard]] bool is_loop() const {
    return atomic_.width != 8 || (atomic_.op != WEFT_ATOMIC_ADD && atomic_.op != WEFT_ATOMIC_COMPARE_SWAP);
  }

  // The device answers each with the 8 bytes that it found.
  [[nodiscard]] Request request() const {
    Request request{IBV_WR_ATOMIC_CMP_AND_SWP};
    if (is_loop()) {
      request.remote.atomic = {address_ - offset(), found_, changed(found_), key_};
    } else if (atomic_.op == WEFT_ATOMIC_COMPARE_SWAP) {
      request.remote.atomic = {address_, atomic_.compare, atomic_.operand, key_};
    } else {
      request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
      request.remote.atomic = {address_, atomic_.operand, 0, key_};
    }
    return request;
  }

  // False if it takes another request.
  bool take_answer(uint64_t found) {
    const uint64_t guess = std::exchange(found_, found);
    return !is_loop() || found == guess || changed(found) == found;
  }

  [[nodiscard]] uint64_t old_value() const { return atomic_.width == 8 ? found_ : uint32_t(found_ >> 8 * offset()); }

 private:
  [[nodiscard]] size_t offset() const { return address_ % sizeof found_; }

  [[nodiscard]] uint64_t changed(uint64_t bytes) const {
    auto halves = std::bit_cast<std::array<uint32_t, 2>>(bytes);
    if (atomic_.width == 8) {
      apply_atomic(&bytes, atomic_.op, atomic_.operand, atomic_.compare);
      return bytes;
    }
    apply_atomic(&halves[offset() / 4], atomic_.op, uint32_t(atomic_.operand), uint32_t(atomic_.compare));
    return std::bit_cast<uint64_t>(halves);
  }

  weft_atomic_t atomic_;
  uint64_t address_;
  uint32_t key_;
  uint64_t found_;  // at first, a guess
};

}  // namespace weft::uct::verbs::rc
