// The data that a test sends, which any side can work out for itself and so check.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace perftest {

// The bytes of one transfer. They differ with the thread, the sequence number, the size and the offset, so data that
// is stale, misplaced or somebody else's does not pass.
class Pattern {
 public:
  Pattern(unsigned thread, std::uint64_t sequence) : thread_(thread), sequence_(sequence) {}

  void fill(std::span<std::byte> bytes) const { write(bytes, 0); }
  // Makes every byte wrong, so that a transfer that skips one is found out.
  void spoil(std::span<std::byte> bytes) const { write(bytes, ~std::uint64_t{0}); }

  // Describes the first wrong byte of `what`, such as "put".
  [[nodiscard]] std::optional<std::string> mismatch(std::span<const std::byte> bytes, const char* what) const;

 private:
  [[nodiscard]] std::uint64_t first_word(std::size_t size) const;
  void write(std::span<std::byte> bytes, std::uint64_t flip) const;

  unsigned thread_;
  std::uint64_t sequence_;
};

// Each atomic operation, of whichever kind, moves its word on by this step, which changes both halves of it.
inline constexpr std::uint64_t kAtomicStep = 0x9e3779b97f4a7c15;

[[nodiscard]] constexpr std::uint64_t word_after(std::uint64_t operations, std::size_t width = 8) {
  const std::uint64_t word = operations * kAtomicStep;
  return width == 4 ? static_cast<std::uint32_t>(word) : word;
}

// Reads a word of 4 or 8 bytes that a peer may be changing.
[[nodiscard]] inline std::uint64_t load_word(std::span<const std::byte> word) {
  // Acquire pairs with the atomic operation that wrote it.
  if (word.size() == 4) return __atomic_load_n(reinterpret_cast<const std::uint32_t*>(word.data()), __ATOMIC_ACQUIRE);
  return __atomic_load_n(reinterpret_cast<const std::uint64_t*>(word.data()), __ATOMIC_ACQUIRE);
}

// Describes a word that is not what so many operations of a thread make it.
[[nodiscard]] std::optional<std::string> word_mismatch(std::span<const std::byte> word, unsigned thread,
                                                       std::uint64_t operations);

}  // namespace perftest
