// Registered memory and the keys by which peers reach it.
#include "support/harness.h"

namespace weft::test {
namespace {

void expect_round_trips(const Remote& remote, std::size_t length, std::uint64_t offset = 0) {
  for (const Layout layout : kLayouts) {
    const Bytes data = pattern(std::min(length, remote.longest_transfer(layout)), layout);
    remote.put(layout, data, offset);
    remote.flush();
    expect_bytes(remote.get(layout, data.size(), offset), data);
  }
  EXPECT_EQ(remote.fetch(kAddOne, offset), value_in<std::uint64_t>(pattern(8, kZcopy)));
}

// What expect_round_trips leaves behind.
void expect_round_trips_ended_in(View bytes) {
  expect_bytes(bytes.subspan(8), View(pattern(bytes.size(), kZcopy)).subspan(8));
}

TEST_F(Api, AllocatedMemoryIsZeroedAndPageAlignedEachTime) {
  run([](Side& side) {
    for (const std::size_t length : {1UL, 4096UL, 4097UL, 3 * kMiB + 1, 4097UL, 1UL}) {
      Region& region = side.make_region(length);
      EXPECT_EQ(region.bytes.size(), length);
      EXPECT_EQ(region.address() % Pages::page_size(), 0U);
      expect_zeroes(region.bytes);
      overwrite(region.bytes, pattern(length, 1));
      region.release();
    }
  });
}

TEST_F(Api, ARegistrationReportsItsRangeItsRightsAndAKeyOfItsOwn) {
  Bytes bytes(100);
  run([&](Side& side) {
    weft_memory_t* by_default = nullptr;
    expect_ok(weft_memory_register(side.context(), &bytes[3], 90, nullptr, &by_default));
    const weft_memory_attr_t attr = query(weft_memory_query, by_default);
    EXPECT_EQ(attr.address, &bytes[3]);
    EXPECT_EQ(attr.length, 90U);
    EXPECT_EQ(attr.access, WEFT_ACCESS_ALL);

    const Region& second = side.enrol(bytes, {.access = WEFT_ACCESS_REMOTE_READ});
    EXPECT_EQ(query(weft_memory_query, second.memory).access & ~WEFT_ACCESS_LOCAL_READ, WEFT_ACCESS_REMOTE_READ);
    EXPECT_GT(std::min(second.key - attr.key, attr.key - second.key), 1U << 24) << "one key gives the next away";
    // Destroying the context releases the first handle, as the leak check can tell.
  });
}

TEST_P(EveryPath, ARemoteKeyTellsItsRangeAndWhatIsNative) {
  run(
      [](Side& initiator) {
        Bytes packed = initiator.hear_bytes();
        packed.resize(packed.size() + 40, 0xff);  // Bytes after a key are ignored.
        const Remote remote = initiator.connect().unpack(packed);
        const auto address = initiator.hear<std::uint64_t>();
        // On a busy machine, the peer's background thread may answer late.
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).flags == 0; });
        const weft_rkey_attr_t attr = query(weft_rkey_query, remote.rkey);
        EXPECT_EQ(attr.native, initiator.path().native);
        EXPECT_EQ(attr.address, address);
        EXPECT_EQ(attr.length, 5000U);
        EXPECT_EQ(attr.access, WEFT_ACCESS_ALL);
        EXPECT_EQ(attr.needs_progress | attr.native, kEveryOperation);

        const auto iface = query(weft_interface_query, query(weft_endpoint_query, remote).iface);
        const bool allocated = initiator.path().backing == Backing::kAllocated;
        EXPECT_EQ(attr.native & ~(allocated ? iface.native_allocated : iface.native_registered), 0U);
      },
      [](Side& target) { target.tell(target.expose(5000).address()); });
}

TEST_F(Api, AKeyToMappedMemoryGivesAPointerForAsLongAsItLives) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).pointer != nullptr; });
        const Buffer mapped(static_cast<std::uint8_t*>(query(weft_rkey_query, remote.rkey).pointer), 1000);
        EXPECT_EQ(query(weft_rkey_query, initiator.attach().rkey).pointer, nullptr);
        expect_bytes(mapped, View(pattern(kMiB, 1)).subspan(5000, 1000));
        remote.close();
        overwrite(mapped, pattern(1000, 2));
        expect_ok(weft_rkey_release(remote.rkey));
        initiator.barrier();
      },
      [](Side& target) {
        const Buffer whole = target.make_region(kMiB).bytes;
        overwrite(whole, pattern(kMiB, 1));
        target.offer(target.enrol(whole.subspan(5000, 1000)).memory);
        static std::uint8_t unmapped[8];
        target.offer(target.enrol(unmapped).memory);
        target.barrier();
        expect_bytes(whole.subspan(5000, 1000), pattern(1000, 2));
      });
}

TEST_P(EveryPathBetweenProcesses, AnOperationNeedsTheTargetsProgressExactlyWhenItsKeySaysSo) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).native == initiator.path().native; });
        for (const std::uint32_t access : kAccesses) {
          SCOPED_TRACE(access);
          initiator.barrier();
          initiator.barrier();
          std::uint64_t word = access;
          Tracker done;
          initiator.start(done, [&](auto* completion) { return remote.try_access(access, word, 0, completion); });
          expect_accepted(done.track(weft_endpoint_flush(remote, 0, &done)));
          if ((query(weft_rkey_query, remote.rkey).needs_progress & access) != 0) {
            initiator.settle();
            EXPECT_FALSE(done.done());
          } else {
            initiator.await(done);
          }
          initiator.barrier();
          initiator.await(done);
        }
      },
      [](Side& target) {
        target.expose(8);
        for (std::size_t i = 0; i < std::size(kAccesses); ++i) {
          target.barrier();
          target.barrier(kAway);
          target.barrier(kAway);
        }
      });
}

TEST_P(EveryPath, AKeyByNumberWorksAtOnceAndThenLearnsItsRange) {
  constexpr std::size_t kLength = 300 * kKiB;
  run(
      [&](Side& initiator) {
        const auto key = initiator.hear<std::uint64_t>();
        const Remote remote = initiator.connect().from_key(key, initiator.hear<std::uint64_t>());
        const weft_rkey_attr_t unknown = query(weft_rkey_query, remote.rkey);
        EXPECT_EQ(unknown.address | unknown.length | unknown.access | unknown.native, 0U);
        EXPECT_EQ(unknown.flags, WEFT_RKEY_PROVISIONAL);
        expect_round_trips(remote, kLength);
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).length == kLength; });
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).address, remote.base);
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).access, WEFT_ACCESS_ALL);
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).flags == 0; });
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).native, initiator.path().native);
        expect_round_trips(remote, kLength);
        initiator.barrier();
      },
      [&](Side& target) {
        const Region& region = target.make_region(kLength);
        target.tell(region.key);
        target.tell(region.address());
        target.barrier();
        expect_round_trips_ended_in(region.bytes);
      });
}

TEST_P(EveryPath, AKeyOfAClosedEndpointAwaitsNoAnswer) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.connect().from_key(1, 0);
        expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).flags, 0U);
      },
      [](Side&) {});
}

TEST_P(EveryPath, AKeyByNumberFollowsItsChosenKeyToANewRange) {
  static constexpr std::size_t kLengths[] = {64, 200 * kKiB, 64};
  for (const std::uint64_t key : {std::uint64_t{0}, UINT64_MAX}) {
    run(
        [&](Side& initiator) {
          const Remote remote = initiator.connect().from_key(key, 0);
          for (const std::size_t length : kLengths) {
            initiator.barrier();
            expect_round_trips(remote, length);
            initiator.barrier();
          }
        },
        [&](Side& target) {
          const RegionOptions chosen = {.flags = WEFT_MEMORY_CHOSEN_KEY | WEFT_MEMORY_ZERO_BASED, .key = key};
          for (const std::size_t length : kLengths) {
            Region& region = target.make_region(length, chosen);
            EXPECT_EQ(region.key, key);
            target.barrier();
            target.barrier();
            expect_round_trips_ended_in(region.bytes);
            region.release();
          }
        });
  }
}

TEST_F(Api, AChosenKeyThatIsInUseIsRefused) {
  run([](Side& side) {
    const RegionOptions chosen = {.flags = WEFT_MEMORY_CHOSEN_KEY, .key = 77};
    const weft_memory_params_t params = params_for(chosen);
    Region& first = side.make_region(8, chosen);
    weft_memory_t* second = nullptr;
    expect_error(weft_memory_allocate(side.context(), 8, &params, &second), WEFT_ERR_EXISTS, {"key"});
    expect_error(weft_memory_register(side.context(), first.bytes.data(), 8, &params, &second), WEFT_ERR_EXISTS);
    EXPECT_EQ(side.connect().from_key(77, first.address()).fetch(kAddOne), 0U);
    EXPECT_EQ(first.first_word(), 1U);
  });
}

TEST_P(EveryPath, AZeroBasedRangeIsAddressedByOffsets) {
  constexpr std::size_t kLength = 100 * kKiB;
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        EXPECT_EQ(remote.base, 0U);
        expect_round_trips(remote, kLength - 40, 40);
        initiator.barrier();
      },
      [&](Side& target) {
        const Region& region = target.expose(kLength, {.flags = WEFT_MEMORY_ZERO_BASED});
        target.barrier();
        expect_zeroes(region.bytes.first(40));
        expect_round_trips_ended_in(region.bytes.subspan(40));
      });
}

TEST_P(EveryPath, ARangeInsideAnotherIsReachedInItsOwnPlace) {
  constexpr std::size_t kStart = 5000;
  constexpr std::size_t kLength = 100'000;
  for (const std::uint32_t flags : {0U, unsigned{WEFT_MEMORY_ZERO_BASED}}) {
    run(
        [&](Side& initiator) {
          const Remote remote = initiator.attach();
          initiator.until([&] { return query(weft_rkey_query, remote.rkey).native == initiator.path().native; });
          expect_round_trips(remote, kLength);
          initiator.barrier();
        },
        [&](Side& target) {
          const Buffer whole = target.make_region(kMiB).bytes;
          target.offer(target.enrol(whole.subspan(kStart, kLength), {.flags = flags}).memory);
          target.barrier();
          expect_zeroes(whole.first(kStart));
          expect_round_trips_ended_in(whole.subspan(kStart, kLength));
          expect_zeroes(whole.subspan(kStart + kLength));
        });
  }
}

TEST_P(EveryPath, TheWholeAddressSpaceCanBeRegisteredUnpinned) {
  constexpr std::size_t kLength = 200 * kKiB;
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).length, SIZE_MAX);
        expect_round_trips(remote, kLength, initiator.hear<std::uint64_t>());
        initiator.barrier();
      },
      [&](Side& target) {
        target.offer(target.enrol_address_space());
        const Pages mapped_later(kLength);
        target.tell(reinterpret_cast<std::uint64_t>(mapped_later.bytes().data()));
        target.barrier();
        expect_round_trips_ended_in(mapped_later.bytes());
      });
}

TEST_P(EveryPath, OperationsUnderWayOutliveTheirRemoteKey) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        Bytes incoming(2 * kMiB);
        const Bytes outgoing = pattern(kMiB, 2);
        Tracker both;
        initiator.start(both, [&](auto* done) { return remote.try_get(kZcopy, incoming, 0, done); });
        initiator.start(both, [&](auto* done) { return remote.try_put(kZcopy, outgoing, 2 * kMiB, 0, done); });
        expect_ok(weft_rkey_release(remote.rkey));
        initiator.await(both);
        expect_bytes(incoming, pattern(2 * kMiB, 1));
        remote.flush();
        initiator.barrier();
      },
      [](Side& target) {
        const Region& region = target.expose(pattern(3 * kMiB, 1));
        target.barrier();
        expect_bytes(region.bytes.last(kMiB), pattern(kMiB, 2));
      });
}

TEST_P(EveryPathBetweenProcesses, ARegistrationServesThePeersOfEveryWorkerOfItsContext) {
  run(
      [](Side& initiator) {
        const Remote by_first = initiator.attach();
        const Bytes address = initiator.hear_bytes();
        weft_endpoint_t* to_second = nullptr;
        expect_ok(weft_connect(initiator.worker(), address.data(), address.size(), nullptr, &to_second));
        const Remote by_second = Link(initiator, to_second).unpack(initiator.hear_bytes());
        EXPECT_EQ(by_first.fetch(kAddOne), 0U);
        EXPECT_EQ(by_second.fetch(kAddOne), 1U);
        by_second.close();
        initiator.tell_bytes({});
      },
      [](Side& target) {
        const Region& region = target.expose(8);
        weft_worker_t* second = nullptr;
        expect_ok(weft_worker_create(target.context(), nullptr, &second));
        target.tell_bytes(address_of(second));
        target.offer(region.memory);
        target.until([&] {
          weft_worker_progress(second);
          return target.has_note();
        });
        expect_ok(weft_worker_destroy(second));
      });
}

}  // namespace
}  // namespace weft::test
