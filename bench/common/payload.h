// Buffers, and a pattern for them that shows a stale, lost or misplaced word.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <span>

#include "program.h"

namespace bench {

using Word = std::uint64_t;
using Words = std::span<Word>;

// Any number of bytes, from the start of a word.
struct Data {
  Data(Word* start, std::size_t length) : words(start), size(length) {}
  Data(Words whole) : Data(whole.data(), whole.size_bytes()) {}  // NOLINT(google-explicit-constructor)

  [[nodiscard]] char* bytes() const { return reinterpret_cast<char*>(words); }

  Word* words;
  std::size_t size;
};

// Zeroed, page-aligned and already resident.
class Buffer {
 public:
  explicit Buffer(std::size_t size, int sharing = MAP_PRIVATE) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    check_system(pages != MAP_FAILED, "map a buffer");
    words_ = {static_cast<Word*>(pages), size / sizeof(Word)};
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { munmap(words_.data(), words_.size_bytes()); }

  [[nodiscard]] Words words() const { return words_; }

 private:
  Words words_;
};

// Word i holds stamp + i. The loops take a cache line at a time in independent vectors, so that they run at the speed
// of memory and hide little of the transport's. They are kept out of line, where a one-word message never meets them.
namespace pattern {

using Vector [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = Word;
inline constexpr std::size_t kLineWords = 8;

// Calls `on_vector(lane, index, expected)` for each two words of the whole lines, and returns how many words they are.
template <class OnVector>
std::size_t each_vector(std::size_t size, Word stamp, OnVector on_vector) {
  const std::size_t whole = size / kLineWords * kLineWords;
  Vector first{stamp, stamp + 1};
  for (std::size_t i = 0; i < whole; i += kLineWords, first += kLineWords) {
    for (std::size_t lane = 0; lane < kLineWords / 2; lane++) on_vector(lane, i + 2 * lane, first + 2 * lane);
  }
  return whole;
}

[[gnu::noinline]] inline void write(Words words, Word stamp) {
  std::size_t i = each_vector(words.size(), stamp, [&](std::size_t, std::size_t index, Vector expected) {
    *reinterpret_cast<Vector*>(&words[index]) = expected;
  });
  for (; i < words.size(); i++) words[i] = stamp + i;
}

[[gnu::noinline]] inline void check(std::span<const Word> words, Word stamp) {
  Vector differences[kLineWords / 2] = {};
  std::size_t i = each_vector(words.size(), stamp, [&](std::size_t lane, std::size_t index, Vector expected) {
    differences[lane] |= *reinterpret_cast<const Vector*>(&words[index]) ^ expected;
  });
  const Vector any = differences[0] | differences[1] | differences[2] | differences[3];
  const bool differed = (any[0] | any[1]) != 0;
  for (i = differed ? 0 : i; i < words.size(); i++) {
    if (words[i] == stamp + i) continue;
    fail("wrong data: word " + std::to_string(i) + " of " + std::to_string(words.size()) + " is " +
         std::to_string(words[i]) + ", not " + std::to_string(stamp + i));
  }
  if (differed) fail("wrong data: it was still arriving after its operation had completed");
}

}  // namespace pattern

inline void write_pattern(Words words, Word stamp) {
  if (words.size() == 1) {
    words[0] = stamp;
  } else {
    pattern::write(words, stamp);
  }
}

inline void check_pattern(std::span<const Word> words, Word stamp) {
  if (words.size() != 1 || words[0] != stamp) pattern::check(words, stamp);
}

// A last word that is cut short has the first bytes of its value.
inline void write_bytes(Data data, Word stamp) {
  const std::size_t whole = data.size / sizeof(Word);
  if (whole != 0) write_pattern({data.words, whole}, stamp);
  for (std::size_t i = whole * sizeof(Word), rest = stamp + whole; i < data.size; i++, rest >>= 8)
    data.bytes()[i] = char(rest);
}

inline void check_bytes(Data data, Word stamp) {
  const std::size_t whole = data.size / sizeof(Word);
  if (whole != 0) check_pattern({data.words, whole}, stamp);
  for (std::size_t i = whole * sizeof(Word), rest = stamp + whole; i < data.size; i++, rest >>= 8) {
    if (data.bytes()[i] != char(rest))
      fail("wrong data: byte " + std::to_string(i) + " of " + std::to_string(data.size));
  }
}

}  // namespace bench
