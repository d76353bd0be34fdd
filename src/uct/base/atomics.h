// The atomic operations, on the CPU. Mapped memory and emulation both end here, which is why they agree.
#pragma once

#include "uct/base/common.h"

namespace weft::uct {

constexpr bool is_valid_atomic(uint32_t op, uint32_t width) {
  return op <= WEFT_ATOMIC_COMPARE_SWAP && (width == 4 || width == 8);
}

// Sequentially consistent, so that programs can build locks from them.
template <class Word>
[[gnu::always_inline]] inline Word apply_atomic(Word* word, uint32_t op, Word operand, Word compare) {
  switch (op) {
    case WEFT_ATOMIC_ADD:
      return __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);
    case WEFT_ATOMIC_AND:
      return __atomic_fetch_and(word, operand, __ATOMIC_SEQ_CST);
    case WEFT_ATOMIC_OR:
      return __atomic_fetch_or(word, operand, __ATOMIC_SEQ_CST);
    case WEFT_ATOMIC_XOR:
      return __atomic_fetch_xor(word, operand, __ATOMIC_SEQ_CST);
    case WEFT_ATOMIC_SWAP:
      return __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST);
    default:
      __atomic_compare_exchange_n(word, &compare, operand, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
      return compare;
  }
}

// Returns the old value. The word must be aligned.
[[gnu::always_inline]] inline uint64_t apply_atomic(std::byte* word, uint32_t op, uint32_t width, uint64_t operand,
                                                    uint64_t compare) {
  if (width == 8) return apply_atomic(reinterpret_cast<uint64_t*>(word), op, operand, compare);
  return apply_atomic(reinterpret_cast<uint32_t*>(word), op, uint32_t(operand), uint32_t(compare));
}

// `position` is where the word lies, as far as alignment goes.
inline Status check_alignment(uint64_t position, uint32_t width, uint64_t remote_address) {
  if ((position & (width - 1)) == 0) return Status::kOk;
  return fail(Status::kInvalid, "the atomic's word at 0x%" PRIx64 " is not aligned to its %u bytes", remote_address,
              width);
}

}  // namespace weft::uct
