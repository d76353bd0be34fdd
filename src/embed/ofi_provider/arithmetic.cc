// libfabric's atomic operations on each of its types, applied to this process's memory.
#include "arithmetic.h"

#include <array>
#include <atomic>
#include <complex>
#include <cstdint>
#include <cstring>
#include <mutex>

namespace weft::ofi {
namespace {

template <class Number>
constexpr bool kIsOrdered = requires(Number left, Number right) {
  left < right;
};
template <class Number>
constexpr bool kIsInteger = requires(Number number) {
  ~number;
};

template <class Number>
Number combine_integers(unsigned op, Number old, Number operand, Number compare) {
  Number wrapped = 0;
  if (op == FI_SUM) __builtin_add_overflow(old, operand, &wrapped);
  if (op == FI_PROD) __builtin_mul_overflow(old, operand, &wrapped);
  if (op == FI_BOR) return old | operand;
  if (op == FI_BAND) return old & operand;
  if (op == FI_BXOR) return old ^ operand;
  if (op == FI_MSWAP) return (operand & compare) | (old & ~compare);
  return wrapped;
}

template <class Number>
Number combine(unsigned op, Number old, Number operand, Number compare) {
  const auto is_true = [](Number number) { return number != Number(0); };
  const auto swap_if = [&](bool condition) { return condition ? operand : old; };
  if (op == FI_ATOMIC_WRITE) return operand;
  if (op == FI_CSWAP) return swap_if(compare == old);
  if (op == FI_CSWAP_NE) return swap_if(compare != old);
  if (op == FI_LOR) return Number(is_true(old) || is_true(operand));
  if (op == FI_LAND) return Number(is_true(old) && is_true(operand));
  if (op == FI_LXOR) return Number(is_true(old) != is_true(operand));
  if constexpr (kIsOrdered<Number>) {
    if (op == FI_MIN) return swap_if(operand < old);
    if (op == FI_MAX) return swap_if(operand > old);
    if (op == FI_CSWAP_LE) return swap_if(compare <= old);
    if (op == FI_CSWAP_LT) return swap_if(compare < old);
    if (op == FI_CSWAP_GE) return swap_if(compare >= old);
    if (op == FI_CSWAP_GT) return swap_if(compare > old);
  }
  if constexpr (kIsInteger<Number>) {
    return combine_integers(op, old, operand, compare);
  } else {
    return op == FI_SUM ? old + operand : old * operand;
  }
}

template <class Number>
Number load(const std::byte* bytes) {
  Number number{};
  if (bytes != nullptr) std::memcpy(&number, bytes, sizeof number);
  return number;
}

struct Type {
  size_t size;
  bool is_ordered;
  bool is_integer;
  // Replaces `value` by the result.
  void (*update)(unsigned op, std::byte* value, const std::byte* operand, const std::byte* compare);
};

template <class Number>
constexpr Type kType = {sizeof(Number), kIsOrdered<Number>, kIsInteger<Number>,
                        [](unsigned op, std::byte* value, const std::byte* operand, const std::byte* compare) {
                          const Number result =
                              combine(op, load<Number>(value), load<Number>(operand), load<Number>(compare));
                          std::memcpy(value, &result, sizeof result);
                        }};

// In the order of enum fi_datatype.
constexpr std::array kTypes = {
    kType<int8_t>,
    kType<uint8_t>,
    kType<int16_t>,
    kType<uint16_t>,
    kType<int32_t>,
    kType<uint32_t>,
    kType<int64_t>,
    kType<uint64_t>,
    kType<float>,
    kType<double>,
    kType<std::complex<float>>,
    kType<std::complex<double>>,
    kType<long double>,
    kType<std::complex<long double>>,
    kType<__int128_t>,
    kType<__uint128_t>,
};
static_assert(kTypes.size() == FI_UINT128 + 1);

template <class Word>
void apply_to_word(std::byte* element, std::byte* old, bool writes, auto change) {
  const std::atomic_ref word(*reinterpret_cast<Word*>(element));
  Word before = word.load();
  for (bool is_done = !writes; !is_done;) {
    Word after = before;
    change(reinterpret_cast<std::byte*>(&after));
    is_done = word.compare_exchange_weak(before, after);
  }
  std::memcpy(old, &before, sizeof before);
}

}  // namespace

size_t element_size(unsigned type, unsigned op) {
  if (type >= kTypes.size() || op > FI_MSWAP) return 0;
  const bool needs_order = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);
  const bool needs_bits = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
  const Type& traits = kTypes[type];
  return (needs_order && !traits.is_ordered) || (needs_bits && !traits.is_integer) ? 0 : traits.size;
}

void apply(unsigned type, unsigned op, std::byte* element, const std::byte* operand, const std::byte* compare,
           std::byte* old) {
  const size_t size = kTypes[type].size;
  const bool writes = op != FI_ATOMIC_READ;  // A read must not, as the memory may not allow it.
  const auto change = [&](std::byte* value) { kTypes[type].update(op, value, operand, compare); };
  if (reinterpret_cast<uintptr_t>(element) % size == 0) {
    if (size == 1) return apply_to_word<uint8_t>(element, old, writes, change);
    if (size == 2) return apply_to_word<uint16_t>(element, old, writes, change);
    if (size == 4) return apply_to_word<uint32_t>(element, old, writes, change);
    if (size == 8) return apply_to_word<uint64_t>(element, old, writes, change);
  }
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::memcpy(old, element, size);
  if (writes) change(element);
}

}  // namespace weft::ofi
