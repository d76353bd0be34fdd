// Atomics: their results, their order and their atomicity.
#include <array>
#include <thread>

#include "support/harness.h"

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

TEST_P(EveryPath, EveryPostedAtomicChangesItsWordAndNothingElse) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        check_every_atomic(remote, [&](const weft_atomic_t& atomic, std::size_t at, View) { remote.post(atomic, at); });
      },
      [](Side& target) { target.expose(32); });
}

TEST_P(EveryPath, EveryFetchingAtomicGivesExactlyTheBytesThatTheWordHadBefore) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        check_every_atomic(remote, [&](const weft_atomic_t& atomic, std::size_t at, View before) {
          Bytes result = pattern(16, 2);
          Bytes expected = result;
          overwrite(expected, before);
          initiator.complete([&](auto* done) { return remote.try_fetch(atomic, result.data(), at, done); });
          expect_bytes(result, expected);
        });
      },
      [](Side& target) { target.expose(32); });
}

// Each compare-swap succeeds only after the one before it. A key made from a number changes its route on the way.
TEST_P(EveryPath, AtomicsThroughOneKeyTakeEffectInOrder) {
  constexpr std::uint64_t kSteps = 2000;
  run(
      [&](Side& initiator) {
        const Remote unpacked = initiator.attach();
        const Remote by_number = initiator.connect().from_key(initiator.hear<std::uint64_t>(), unpacked.base + 8);
        for (const Remote& remote : {unpacked, by_number}) {
          std::vector<std::uint64_t> seen(kSteps);
          Tracker fetched;
          for (std::uint64_t step = 0; step < kSteps; ++step) {
            const weft_atomic_t next = {WEFT_ATOMIC_COMPARE_SWAP, 8, step + 1, step};
            if (step % 5 != 0) {
              remote.post(next);
            } else {
              initiator.start(fetched, [&](auto* done) { return remote.try_fetch(next, &seen[step], 0, done); });
            }
            if (step % 16 == 0) weft_worker_progress(initiator.worker());
          }
          EXPECT_EQ(remote.fetch(kAddOne), kSteps);
          initiator.await(fetched);
          for (std::uint64_t step = 0; step < kSteps; step += 5) EXPECT_EQ(seen[step], step);
        }
      },
      [](Side& target) { target.tell(target.expose(16).key); });
}

TEST_P(EveryPath, FetchAndAddHandsOutEachTicketOnce) {
  constexpr int kTakers = 3;
  constexpr int kTickets = kTakers * 1000;
  const Shared<std::array<std::atomic<int>, kTickets>> taken;
  run_star([](Side& target) { target.expose(8); }, kTakers,
           [&](Side& taker) {
             const Remote remote = taker.attach();
             for (int i = 0; i < kTickets / kTakers; ++i) ++taken->at(remote.fetch({WEFT_ATOMIC_ADD, 4, 1, 0}, 4));
           });
  for (const std::atomic<int>& times : *taken) ASSERT_EQ(times, 1);
}

// One word takes additions from a CPU, over self, over the path, and emulated. It is freed right after the flushes.
TEST_P(EveryPath, LocalAndRemoteAtomicsOnOneWordAddUpExactly) {
  constexpr int kPeers = 2;
  constexpr std::uint64_t kEach = 20'000;
  const Shared<std::atomic<int>> flushed;
  const auto add_and_flush = [&](const Remote& remote) {
    for (std::uint64_t i = 0; i < kEach; ++i) remote.post(kAddOne);
    remote.flush();
    ++*flushed;
  };
  set_for(2, "WEFT_EMULATE=y");
  run_star(
      [&](Side& target) {
        Region& region = target.expose(8);
        std::uint64_t by_cpu = 0;
        std::thread cpu([&] {
          while (*flushed < kPeers + 1) {
            for (int i = 0; i < 1000; ++i, ++by_cpu) ++region.word();
            nap(1us);
          }
        });
        target.barrier();
        add_and_flush(target.connect(0).unpack(packed_key_of(region.memory)));
        target.until([&] { return *flushed == kPeers + 1; });
        cpu.join();
        EXPECT_EQ(region.word().load(), by_cpu + (kPeers + 1) * kEach);
        region.release();
        target.settle();
      },
      kPeers,
      [&](Side& peer) {
        const Remote remote = peer.attach();
        peer.barrier();
        add_and_flush(remote);
      });
}

TEST_P(EveryPath, AMalformedAtomicIsRefusedAndTheEndpointGoesOn) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const auto expect_refused = [&](const weft_atomic_t& atomic, std::size_t offset, const char* cause) {
          std::uint64_t result = 0;
          expect_error(remote.try_post(atomic, offset), WEFT_ERR_INVALID, {cause});
          expect_error(remote.try_fetch(atomic, &result, offset, nullptr), WEFT_ERR_INVALID, {cause});
        };
        expect_refused({WEFT_ATOMIC_ADD, 8, 1, 0}, 4, "align");
        expect_refused({WEFT_ATOMIC_ADD, 4, 1, 0}, 2, "align");
        for (const std::uint32_t width : {0, 2, 16}) expect_refused({WEFT_ATOMIC_ADD, width, 1, 0}, 0, "width");
        expect_refused({static_cast<weft_atomic_op_t>(6), 8, 1, 0}, 0, "6");
        remote.flush();
        expect_zeroes(remote.get(kShort, 32));
      },
      [](Side& target) { target.expose(32); });
}

}  // namespace
}  // namespace weft::test
