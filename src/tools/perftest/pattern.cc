// Writes and compares patterns a word at a time.
#include "pattern.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>
#include <cstring>

#include "errors.h"

namespace perftest {
namespace {

// Odd numbers with well-mixed bits.
constexpr std::uint64_t kPerSequence = 0xd6e8feb86659fd93;
constexpr std::uint64_t kPerThread = 0xa0761d6478bd642f;
constexpr std::uint64_t kPerSize = 0xe7037ed1a0b428db;
constexpr std::uint64_t kPerWord = 0x8ebc6af09c88c6e3;

constexpr std::size_t kWordSize = sizeof(std::uint64_t);

}  // namespace

std::uint64_t Pattern::first_word(std::size_t size) const {
  return sequence_ * kPerSequence + thread_ * kPerThread + size * kPerSize;
}

void Pattern::write(std::span<std::byte> bytes, std::uint64_t flip) const {
  std::uint64_t word = first_word(bytes.size());
  for (; bytes.size() >= kWordSize; bytes = bytes.subspan(kWordSize), word += kPerWord) {
    const std::uint64_t flipped = word ^ flip;
    std::memcpy(bytes.data(), &flipped, kWordSize);
  }
  const auto tail = std::bit_cast<std::array<std::byte, kWordSize>>(word ^ flip);
  std::copy_n(tail.begin(), bytes.size(), bytes.begin());
}

std::optional<std::string> Pattern::mismatch(std::span<const std::byte> bytes, const char* what) const {
  std::uint64_t word = first_word(bytes.size());
  std::size_t offset = 0;
  for (; offset + kWordSize <= bytes.size(); offset += kWordSize, word += kPerWord) {
    std::uint64_t found = 0;
    std::memcpy(&found, &bytes[offset], kWordSize);
    if (found != word) break;
  }
  // What is left starts with the wrong word, or is the tail.
  for (const std::byte expected : std::bit_cast<std::array<std::byte, kWordSize>>(word)) {
    if (offset == bytes.size()) break;
    if (bytes[offset] != expected) {
      return format("verification failed: byte %zu of a %zu-byte %s by thread %u is 0x%02x, not 0x%02x", offset,
                    bytes.size(), what, thread_, static_cast<unsigned>(bytes[offset]), static_cast<unsigned>(expected));
    }
    ++offset;
  }
  return std::nullopt;
}

std::optional<std::string> word_mismatch(std::span<const std::byte> word, unsigned thread, std::uint64_t operations) {
  const std::uint64_t found = load_word(word);
  const std::uint64_t expected = word_after(operations, word.size());
  if (found == expected) return std::nullopt;
  return format("verification failed: after %" PRIu64 " atomic operations by thread %u, the word is %#" PRIx64
                ", not %#" PRIx64,
                operations, thread, found, expected);
}

}  // namespace perftest
