// Atomics: their results, their order and their atomicity.
#include <array>
#include <thread>

#include "support/atomics.h"
#include "support/harness.h"

namespace weft::test {
namespace {

TEST_P(EveryPath, EveryPostedAtomicChangesItsWordAndNothingElse) {
  run([](Side& initiator) { check_posted_atomics(initiator.attach()); }, [](Side& target) { target.expose(32); });
}

TEST_P(EveryPath, EveryFetchingAtomicGivesExactlyTheBytesThatTheWordHadBefore) {
  run([](Side& initiator) { check_fetching_atomics(initiator, initiator.attach()); },
      [](Side& target) { target.expose(32); });
}

// A key made from a number changes its route on the way.
TEST_P(EveryPath, AtomicsThroughOneKeyTakeEffectInOrder) {
  run(
      [&](Side& initiator) {
        const Remote unpacked = initiator.attach();
        const Remote by_number = initiator.connect().from_key(initiator.hear<std::uint64_t>(), unpacked.base + 8);
        for (const Remote& remote : {unpacked, by_number}) check_order_of_atomics(initiator, remote, 2000);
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
  constexpr std::uint64_t kBatch = 1000;
  const Shared<std::atomic<std::uint64_t>> posted;
  const Shared<std::atomic<int>> flushed;
  const auto add_and_flush = [&](const Remote& remote) {
    for (std::uint64_t sent = 0; sent < kEach; sent += kBatch, *posted += kBatch) {
      for (std::uint64_t i = 0; i < kBatch; ++i) remote.post(kAddOne);
    }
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
        // Batch by batch, as the whole can take the guest longer than one wait may.
        for (std::uint64_t seen = 0; seen < (kPeers + 1) * kEach; seen = *posted) {
          target.until([&] { return *posted > seen; });
        }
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
