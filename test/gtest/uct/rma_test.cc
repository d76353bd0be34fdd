// Put and get: their layouts, lengths and pieces.
#include <sys/mman.h>

#include "support/harness.h"

namespace weft::test {
namespace {

constexpr std::size_t kRegionLength = 5 * kMiB;
constexpr std::size_t kMargin = 64;

// Leaves a margin, and tries many alignments.
std::size_t offset_for(std::size_t length) { return kMargin + length * 5 % 67; }

TEST_P(EveryPath, PutsOfEveryLayoutAndLengthWriteExactlyTheirRange) {
  struct Put {
    Layout layout;
    std::size_t length;
  };
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        for (const Layout layout : kLayouts) {
          for (const std::size_t length : remote.lengths_up_to(remote.longest_transfer(layout))) {
            SCOPED_TRACE(describe(layout, length));
            remote.put(layout, pattern(length, length + layout), offset_for(length));
            remote.flush();
            initiator.tell(Put{layout, length});
            initiator.barrier();
          }
        }
        initiator.tell_bytes({});
      },
      [](Side& target) {
        const Region& region = target.expose(kRegionLength);
        for (Bytes note; !(note = target.hear_bytes()).empty(); target.barrier()) {
          const auto put = value_in<Put>(note);
          SCOPED_TRACE(describe(put.layout, put.length));
          const Buffer written = region.bytes.subspan(offset_for(put.length), put.length);
          expect_bytes(written, pattern(put.length, put.length + put.layout));
          expect_zeroes({written.data() - kMargin, kMargin});
          expect_zeroes({written.data() + put.length, kMargin});
          overwrite(written, Bytes(put.length));
        }
      });
}

TEST_P(EveryPath, GetsOfEveryLayoutAndLengthReadExactlyTheirRange) {
  run(
      [](Side& initiator) {
        const Bytes expected = pattern(kRegionLength, 1);
        const Remote remote = initiator.attach();
        for (const Layout layout : kLayouts) {
          for (const std::size_t length : remote.lengths_up_to(remote.longest_transfer(layout))) {
            SCOPED_TRACE(describe(layout, length));
            const std::size_t offset = offset_for(length);
            expect_bytes(remote.get(layout, length, offset), View(expected).subspan(offset, length));
          }
        }
      },
      [](Side& target) { target.expose(pattern(kRegionLength, 1)); });
}

TEST_P(EveryPath, ZcopyPutsGatherAndGetsScatterAndBothLeaveTheArrayToTheCaller) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const Region& local = initiator.make_region(2 * kMiB);
        const auto transfer = [&](auto* operation, std::vector<weft_iov_t> iov) {
          Tracker moved;
          initiator.start(moved, [&](auto* done) {
            return operation(remote, iov.data(), iov.size(), remote.base, remote.rkey, 0, done);
          });
          iov.assign(iov.size(), {});
          initiator.await(moved);
          remote.flush();
        };
        for (const std::size_t length : {0UL, 5UL, 3000UL, 100'001UL, 2 * kMiB}) {
          for (const std::size_t pieces : {1, 2, WEFT_IOV_MAX}) {
            SCOPED_TRACE(describe(kZcopy, length) + " in " + std::to_string(pieces) + " pieces");
            const auto iov = cut(local.bytes.first(length), pieces, length % 2 == 0 ? local.memory : nullptr);
            const Bytes data = pattern(length, pieces);
            scatter(iov, data);
            transfer(weft_put_zcopy, iov);
            expect_bytes(remote.get(kZcopy, length), data);

            scatter(iov, Bytes(length));
            transfer(weft_get_zcopy, iov);
            expect_bytes(gather(iov), data);
          }
        }
      },
      [](Side& target) { target.expose(2 * kMiB); });
}

TEST_P(EveryPath, EmptyPutsAndGetsNeedNoBufferAndMayStandAtTheEndOfTheRange) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        for (const Layout layout : kLayouts) {
          initiator.complete([&](weft_completion_t* done) { return remote.try_put(layout, {}, 100, 0, done); });
          initiator.complete([&](weft_completion_t* done) { return remote.try_get(layout, {}, 100, done); });
        }
        for (auto* operation : {weft_put_zcopy, weft_get_zcopy}) {
          initiator.complete([&](weft_completion_t* done) {
            return operation(remote, nullptr, 0, remote.base, remote.rkey, 0, done);
          });
        }
        remote.flush();
        expect_bytes(remote.get(kShort, 100), pattern(100, 1));
      },
      [](Side& target) { target.expose(pattern(100, 1)); });
}

TEST_P(EveryPath, APutWritesOnlyWhatItsPackCallbackWrote) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        Packer packer{pattern(50, 2)};
        expect_ok(initiator.retry(
            [&] { return weft_put_bcopy(remote, Packer::pack, &packer, 128, remote.base, remote.rkey, 0); }));
        EXPECT_EQ(packer.calls, 1);
        remote.flush();
        Bytes expected = pattern(128, 1);
        overwrite(expected, packer.data);
        expect_bytes(remote.get(kShort, 128), expected);
      },
      [](Side& target) { target.expose(pattern(128, 1)); });
}

TEST_P(EveryPath, AnUnpackCallbackTakesAllTheBytesAtOnce) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const std::size_t length = remote.longest_transfer(kBcopy);
        std::vector<std::size_t> calls;
        const weft_unpack_t unpack = [](void* list, const void*, std::size_t size) {
          static_cast<std::vector<std::size_t>*>(list)->push_back(size);
        };
        initiator.complete([&](weft_completion_t* done) {
          return weft_get_bcopy(remote, unpack, &calls, length, remote.base, remote.rkey, 0, done);
        });
        EXPECT_TRUE(calls == std::vector{length});
      },
      [](Side& target) { target.expose(kRegionLength); });
}

TEST_P(EveryPath, APutOrGetPastItsLimitIsRefusedAndTheEndpointGoesOn) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        for (const Layout layout : {kShort, kBcopy}) {
          const std::size_t limit = remote.longest_transfer(layout);
          Bytes data = pattern(limit + 1, 1);
          expect_error(remote.try_put(layout, data, 0), WEFT_ERR_TOO_LARGE, {std::to_string(limit)});
          expect_error(remote.try_get(layout, data, 0, nullptr), WEFT_ERR_TOO_LARGE, {std::to_string(limit)});
        }
        remote.flush();
        expect_zeroes(remote.get(kShort, 128));
      },
      [](Side& target) { target.expose(kRegionLength); });
}

TEST_P(EveryPath, OneCompletionServesManyTransfersInBothDirections) {
  constexpr std::size_t kSlots = 24;
  constexpr std::size_t kSlot = 150'001;
  constexpr std::size_t kHalf = kSlots * kSlot;
  run_each(2, [&](Side& side) {
    const Region& mine = side.expose(pattern(2 * kHalf, side.rank()));
    const Remote remote = side.attach();
    const Bytes outgoing = pattern(kHalf, 10 + side.rank());
    Bytes incoming(kHalf);
    Tracker all;
    for (std::size_t at = 0; at < kHalf; at += kSlot) {
      side.start(all,
                 [&](auto* done) { return remote.try_get(kZcopy, Buffer(incoming).subspan(at, kSlot), at, done); });
      side.start(all, [&](auto* done) {
        return remote.try_put(kZcopy, View(outgoing).subspan(at, kSlot), kHalf + at, 0, done);
      });
    }
    side.await(all);
    expect_bytes(incoming, pattern(kHalf, 1 - side.rank()));
    remote.flush();
    side.barrier();
    expect_bytes(mine.bytes.last(kHalf), pattern(kHalf, 11 - side.rank()));
  });
}

TEST_P(EveryPath, ReadOnlyMemoryCanBeSentPutAndRead) {
  constexpr std::size_t kLength = kMiB;
  const Pages constant(kLength);
  overwrite(constant.bytes(), pattern(kLength, 1));
  expect_system(mprotect(constant.bytes().data(), kLength, PROT_READ) == 0);
  run(
      [&](Side& owner) {
        const Remote remote = owner.attach();
        const Region& source = owner.enrol(constant.bytes(), {.access = WEFT_ACCESS_LOCAL_READ});
        for (weft_memory_t* memory : {source.memory, static_cast<weft_memory_t*>(nullptr)}) {
          const weft_iov_t piece = {source.bytes.data(), kLength, memory};
          owner.complete(
              [&](auto* done) { return weft_put_zcopy(remote, &piece, 1, remote.base, remote.rkey, 0, done); });
          owner.complete([&](auto* done) { return weft_am_zcopy(remote, kId, &piece, 1, 0, done); });
        }
        remote.flush();
        owner.offer(owner.enrol(constant.bytes(), {.access = WEFT_ACCESS_REMOTE_READ}).memory);
      },
      [&](Side& peer) {
        peer.listen();
        const Region& region = peer.expose(kLength);
        expect_bytes(peer.attach().get(kZcopy, kLength), constant.bytes());
        expect_bytes(region.bytes, constant.bytes());
        expect_bytes(peer.receive(), constant.bytes());
        expect_bytes(peer.receive(), constant.bytes());
      });
}

TEST_P(EveryPathBetweenProcesses, CompletedPutsAndAtomicsArriveThoughTheInitiatorNeverCallsAgain) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        remote.put(kZcopy, pattern(kMiB, 1), kKiB, WEFT_MORE);
        remote.put(kBcopy, pattern(128, 2), 128, WEFT_MORE);
        remote.put(kShort, pattern(64, 3), 64, WEFT_MORE);
        expect_ok(
            initiator.retry([&] { return weft_atomic_post(remote, &kAddOne, remote.base, remote.rkey, WEFT_MORE); }));
        initiator.barrier(kAway);
      },
      [](Side& target) {
        const Region& region = target.expose(kKiB + kMiB);
        Bytes expected(kKiB + kMiB);
        overwrite(expected, bytes_of(std::uint64_t{1}));
        overwrite(Buffer(expected).subspan(kKiB), pattern(kMiB, 1));
        overwrite(Buffer(expected).subspan(128), pattern(128, 2));
        overwrite(Buffer(expected).subspan(64), pattern(64, 3));
        target.until([&] { return contents_of(region.bytes) == expected; });
        target.barrier();
      });
}

}  // namespace
}  // namespace weft::test
