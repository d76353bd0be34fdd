// Accesses that a key does not allow: bounds, rights, holes and keys that are gone.
#include <sys/mman.h>

#include "support/harness.h"

namespace weft::test {
namespace {

// The range lies in the middle of a larger region, which must stay as it is.
constexpr std::size_t kMargin = 4000;
constexpr std::size_t kLength = 1000;
constexpr std::int64_t kOffsetsOutside[] = {-8, kLength, 100 * kMiB, INT64_MIN};

struct Target {
  std::uint64_t key;
  std::uint64_t address;
};

void guard_a_range(Side& target, std::initializer_list<std::uint32_t> rights_of_each_key) {
  const Buffer whole = target.make_region(kMargin + kLength + kMargin).bytes;
  overwrite(whole, pattern(whole.size(), 1));
  for (const std::uint32_t rights : rights_of_each_key) {
    const Region& range = target.enrol(whole.subspan(kMargin, kLength), {.access = rights});
    target.offer(range.memory);
    target.tell(Target{range.key, range.address()});
  }
  target.barrier();
  expect_bytes(whole, pattern(whole.size(), 1));
}

// The call gives the error, or else the endpoint fails with it. Either way the endpoint is closed afterwards.
void expect_denied(Side& side, const Remote& remote, Side::Operation operation, Where where = {}) {
  weft_status_t status = side.outcome(operation, where);
  if (status == WEFT_OK) status = remote.flush_outcome(where);
  // libfabric's tcp refuses by dropping the connection, which can take other endpoints with it.
  const bool was_dropped = side.path().is("ofi") && status == WEFT_ERR_PEER_LOST;
  if (!was_dropped) expect_status(status, WEFT_ERR_ACCESS, where);
  if (was_dropped || query(weft_endpoint_query, remote).status != WEFT_OK) {
    expect_status(side.next_failure(where).status, status, where);
  }
  remote.close(WEFT_CLOSE_FORCE, where);
}

void expect_denied(Side& side, const Remote& remote, std::uint32_t access, std::uint64_t offset, Where where = {}) {
  SCOPED_TRACE("operation bit " + std::to_string(access) + " at " + std::to_string(offset));
  std::uint64_t word = 1;
  expect_denied(
      side, remote, [&](auto* done) { return remote.try_access(access, word, offset, done); }, where);
}

std::uint32_t right_for(std::uint32_t access) {
  if (access == WEFT_OP_ATOMIC) return WEFT_ACCESS_REMOTE_ATOMIC;
  return access <= WEFT_OP_PUT_ZCOPY ? WEFT_ACCESS_REMOTE_WRITE : WEFT_ACCESS_REMOTE_READ;
}

TEST_P(EveryPath, AnAccessKnownToBeOutOfBoundsIsRefusedAndTheEndpointGoesOn) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        std::uint64_t word = 0;
        for (const std::uint32_t access : kAccesses) {
          for (const std::int64_t offset : kOffsetsOutside) {
            expect_error(remote.try_access(access, word, offset, nullptr), WEFT_ERR_ACCESS);
          }
          // The end of the access wraps around to zero.
          expect_error(remote.try_access(access, word, -remote.base - 8, nullptr), WEFT_ERR_ACCESS);
          if (access == WEFT_OP_ATOMIC) continue;
          expect_error(remote.try_access(access, word, -1, nullptr), WEFT_ERR_ACCESS);
          expect_error(remote.try_access(access, word, kLength - 7, nullptr), WEFT_ERR_ACCESS);
        }
        expect_error(remote.try_post(kAddOne, kLength), WEFT_ERR_ACCESS);
        remote.flush();
        expect_bytes(remote.get(kZcopy, kLength), View(pattern(kMargin + kLength, 1)).last(kLength));
        initiator.barrier();
      },
      [](Side& target) { guard_a_range(target, {WEFT_ACCESS_ALL}); });
}

TEST_P(EveryPath, AnAccessThatOnlyTheTargetCanRefuseFailsTheEndpoint) {
  run(
      [](Side& initiator) {
        initiator.hear_bytes();
        const auto target = initiator.hear<Target>();
        const auto expect_endpoint_fails = [&](std::uint64_t key, std::uint32_t access, std::int64_t offset) {
          const Remote remote = initiator.connect().from_key(key, target.address);
          std::uint64_t word = 0;
          Tracker tracker;
          initiator.start(tracker, [&](auto* done) { return remote.try_access(access, word, offset, done); });
          const Failure failure = initiator.next_failure();
          EXPECT_EQ(failure.endpoint, remote);
          expect_status(failure.status, WEFT_ERR_ACCESS);
          EXPECT_TRUE(tracker.done());
          if (access > WEFT_OP_PUT_ZCOPY) expect_status(tracker.status(), WEFT_ERR_ACCESS);
          remote.close();
        };
        for (const std::uint32_t access : kAccesses) {
          SCOPED_TRACE(access);
          for (const std::int64_t offset : kOffsetsOutside) expect_endpoint_fails(target.key, access, offset);
          if (access != WEFT_OP_ATOMIC) expect_endpoint_fails(target.key, access, kLength - 7);
          expect_endpoint_fails(target.key + 1, access, 0);
        }
        initiator.barrier();
      },
      [](Side& target) { guard_a_range(target, {WEFT_ACCESS_ALL}); });
}

TEST_P(EveryPath, AnAccessWithoutItsRightIsRefusedByTheKeyOrByTheTarget) {
  static constexpr std::initializer_list<std::uint32_t> kRights = {
      WEFT_ACCESS_LOCAL_READ, WEFT_ACCESS_ALL & ~WEFT_ACCESS_REMOTE_READ, WEFT_ACCESS_ALL & ~WEFT_ACCESS_REMOTE_WRITE,
      WEFT_ACCESS_ALL & ~WEFT_ACCESS_REMOTE_ATOMIC};
  run(
      [](Side& initiator) {
        for (const std::uint32_t rights : kRights) {
          const Remote remote = initiator.attach();
          const auto target = initiator.hear<Target>();
          for (const std::uint32_t access : kAccesses) {
            if ((rights & right_for(access)) != 0) continue;
            std::uint64_t word = 0;
            expect_error(remote.try_access(access, word, 0, nullptr), WEFT_ERR_ACCESS);
            expect_denied(initiator, initiator.connect().from_key(target.key, target.address), access, 0);
          }
          remote.flush();
        }
        initiator.barrier();
      },
      [](Side& target) { guard_a_range(target, kRights); });
}

TEST_P(EveryPath, EachRightAloneAllowsItsAccesses) {
  run(
      [](Side& initiator) {
        for (const std::uint32_t access : kAccesses) {
          const Remote remote = initiator.attach();
          std::uint64_t word = 2;
          initiator.complete([&](auto* done) { return remote.try_access(access, word, 0, done); });
          remote.flush();
          initiator.tell(word);
        }
      },
      [](Side& target) {
        for (const std::uint32_t access : kAccesses) {
          const Region& region = target.make_region(8, {.access = right_for(access)});
          overwrite(region.bytes, bytes_of(std::uint64_t{1}));
          target.offer(region.memory);
          const auto initiators_word = target.hear<std::uint64_t>();
          EXPECT_EQ(initiators_word, right_for(access) == WEFT_ACCESS_REMOTE_WRITE ? 2U : 1U);
          EXPECT_EQ(region.first_word(), right_for(access) == WEFT_ACCESS_REMOTE_READ ? 1U : 2U);
        }
      });
}

TEST_P(EveryPath, AReleasedKeyReachesNothing) {
  expect_deaths();
  // The memory stays when only a range inside it is released, so that a write to it would show.
  for (const bool memory_stays : {true, false}) {
    run(
        [](Side& initiator) {
          const Bytes packed = initiator.hear_bytes();
          std::vector<Remote> used_before;
          for (std::size_t i = 0; i < std::size(kAccesses); ++i) {
            used_before.push_back(initiator.connect().unpack(packed));
            expect_zeroes(used_before.back().get(kZcopy, 8));
          }
          initiator.barrier();
          initiator.barrier();
          for (std::size_t i = 0; i < std::size(kAccesses); ++i)
            expect_denied(initiator, used_before[i], kAccesses[i], 0);

          weft_rkey_t* late = nullptr;
          const Link link = initiator.connect();
          const weft_status_t status = weft_rkey_unpack(link, packed.data(), packed.size(), &late);
          if (status != WEFT_ERR_ACCESS) {
            expect_ok(status);
            expect_denied(initiator, Remote(link, late, used_before[0].base), WEFT_OP_PUT_ZCOPY, 0);
          }
          initiator.barrier();
        },
        [&](Side& target) {
          Region& whole = target.make_region(8);
          Region& offered = memory_stays ? target.enrol(whole.bytes) : whole;
          target.offer(offered.memory);
          target.barrier();
          offered.release();
          const Region& successor = target.make_region(8);
          target.barrier();
          target.barrier();
          if (memory_stays) expect_zeroes(whole.bytes);
          expect_zeroes(successor.bytes);
        });
  }
}

TEST_P(EveryPath, AnAccessThatMeetsAHoleInAnUnpinnedRangeFails) {
  // Something else could be mapped into a hole made here, so this one is pages without access. The other is page 0.
  constexpr std::size_t kHole = kMiB;
  const Pages pages(3 * kHole);
  expect_system(mprotect(&pages.bytes()[kHole], kHole, PROT_NONE) == 0);
  run(
      [&](Side& initiator) {
        const Bytes packed = initiator.hear_bytes();
        const auto fresh = [&] { return initiator.connect().unpack(packed); };
        for (const std::uint32_t access : kAccesses) expect_denied(initiator, fresh(), access, kHole + 8);
        for (const std::size_t before_hole : {std::size_t{4}, kHole}) {
          Bytes across(before_hole + 4);
          const Remote writer = fresh();
          expect_denied(initiator, writer,
                        [&](auto* done) { return writer.try_put(kZcopy, across, kHole - before_hole, 0, done); });
          const Remote reader = fresh();
          expect_denied(initiator, reader,
                        [&](auto* done) { return reader.try_get(kZcopy, across, kHole - before_hole, done); });
        }
        const Bytes everything = initiator.hear_bytes();
        for (const std::uint32_t access : kAccesses)
          expect_denied(initiator, initiator.connect().unpack(everything), access, 8);
        const Remote beyond = fresh();
        beyond.put(kZcopy, pattern(kHole, 1), 2 * kHole);
        beyond.flush();
        initiator.barrier();
      },
      [&](Side& target) {
        target.offer(target.enrol(pages.bytes(), {.flags = WEFT_MEMORY_UNPINNED}).memory);
        target.offer(target.enrol_address_space());
        target.barrier();
        expect_bytes(pages.bytes().last(kHole), pattern(kHole, 1));
      });
}

TEST_F(Api, ReadOnlyMemoryIsGivenNoRightToBeWritten) {
  const Pages pages(Pages::page_size());
  run([&](Side& side) {
    const Buffer bytes = pages.bytes();
    expect_system(mprotect(bytes.data(), bytes.size(), PROT_READ) == 0);
    EXPECT_EQ(query(weft_memory_query, side.enrol(bytes).memory).access,
              unsigned{WEFT_ACCESS_LOCAL_READ | WEFT_ACCESS_REMOTE_READ});

    const weft_memory_params_t writable = params_for({.access = WEFT_ACCESS_REMOTE_WRITE});
    weft_memory_t* memory = nullptr;
    expect_error(weft_memory_register(side.context(), bytes.data(), bytes.size(), &writable, &memory), WEFT_ERR_INVALID,
                 {"read-only"});
  });
}

}  // namespace
}  // namespace weft::test
