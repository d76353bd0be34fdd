// Runs each atomic on a known word.
#include "support/atomics.h"

#include <gtest/gtest.h>

namespace weft::test {
namespace {

// Every operation in both widths. The operands carry across bit 32, and each compare-swap is tried three ways: equal,
// equal only in the low half, and unequal.
std::vector<weft_atomic_t> atomics_on(std::uint64_t word) {
  std::vector<weft_atomic_t> all;
  for (const std::uint32_t width : {4, 8}) {
    for (const auto op : {WEFT_ATOMIC_ADD, WEFT_ATOMIC_AND, WEFT_ATOMIC_OR, WEFT_ATOMIC_XOR, WEFT_ATOMIC_SWAP}) {
      all.push_back({op, width, 0xf0f0'1234'ff00'fedc, 0});
    }
    for (const std::uint64_t compare : {word, word ^ (std::uint64_t{1} << 40), word ^ 1}) {
      all.push_back({WEFT_ATOMIC_COMPARE_SWAP, width, 0x1111'2222'3333'4444, compare});
    }
  }
  return all;
}

// Puts a known word among known neighbours, runs each atomic on it, and checks all of them afterwards.
void check_every_atomic(const Remote& remote, Call<void(const weft_atomic_t&, std::size_t offset, View before)> issue) {
  constexpr std::uint64_t kWord = 0x89ab'cdef'fedc'ba98;
  for (const weft_atomic_t& atomic : atomics_on(kWord)) {
    SCOPED_TRACE("operation " + std::to_string(atomic.op) + ", width " + std::to_string(atomic.width));
    const auto in_width = [&](std::uint64_t value) {
      const auto narrow = static_cast<std::uint32_t>(value);
      const View bytes = atomic.width == 4 ? bytes_of(narrow) : bytes_of(value);
      return Bytes(bytes.begin(), bytes.end());
    };
    const std::size_t offset = 8 + atomic.width;
    Bytes image = pattern(32, 1);
    overwrite(Buffer(image).subspan(offset), in_width(kWord));
    remote.put(kShort, image);
    remote.flush();

    issue(atomic, offset, in_width(kWord));
    remote.flush();
    overwrite(Buffer(image).subspan(offset), in_width(apply(atomic, kWord)));
    expect_bytes(remote.get(kShort, image.size()), image);
  }
}

}  // namespace

void check_posted_atomics(const Remote& remote) {
  check_every_atomic(remote, [&](const weft_atomic_t& atomic, std::size_t at, View) { remote.post(atomic, at); });
}

void check_fetching_atomics(Side& side, const Remote& remote) {
  check_every_atomic(remote, [&](const weft_atomic_t& atomic, std::size_t at, View before) {
    Bytes expected = pattern(16, 2);
    const Storage result(side.path().local, expected);
    overwrite(expected, before);
    side.complete([&](auto* done) { return remote.try_fetch(atomic, result.bytes().data(), at, done); });
    expect_bytes(result.bytes(), expected);
  });
}

// Each step counts on only after the one before it.
void check_order_of_atomics(Side& side, const Remote& remote, std::uint64_t steps) {
  std::vector<std::uint64_t> seen(steps);
  Tracker fetched;
  for (std::uint64_t step = 0; step < steps; ++step) {
    const weft_atomic_t next = {WEFT_ATOMIC_COMPARE_SWAP, step % 3 == 0 ? 4U : 8U, step + 1, step};
    if (step % 5 != 0) {
      remote.post(next);
    } else {
      side.start(fetched, [&](auto* done) { return remote.try_fetch(next, &seen[step], 0, done); });
    }
    if (step % 16 == 0) weft_worker_progress(side.worker());
  }
  EXPECT_EQ(remote.fetch(kAddOne), steps);
  side.await(fetched);
  for (std::uint64_t step = 0; step < steps; step += 5) EXPECT_EQ(seen[step], step);
}

}  // namespace weft::test
