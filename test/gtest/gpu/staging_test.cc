// Staging: its bounds, its order, and rows C and E.
#include <poll.h>

#include "gpu/driver.h"
#include "ucp/tagged.h"

namespace weft::test {
namespace {

constexpr std::size_t kBuffer = 64 * kKiB;
constexpr const char* kTwoBuffers[] = {"WEFT_GPU_STAGING_BUFFERS=2", "WEFT_GPU_STAGING_SIZE=64k"};

// Row E. The rest of the suite checks the data of each operation; this checks the way that it takes.
TEST_P(EveryGpuPath, LongDataGoesDirectlyWhereItCanAndTheEndpointAndTheKeySayWhich) {
  constexpr std::size_t kLength = 3 * kMiB + 1;
  const Shared<std::atomic<std::uint64_t>> direct;
  const Shared<std::atomic<std::uint64_t>> staged;
  const auto count = [&](Side& side) {
    side.barrier();
    if (side.rank() != 0 && path().sharing == Sharing::kWorker) return;
    *direct += gpu_counters(side).direct_bytes;
    *staged += gpu_counters(side).staged_bytes;
  };
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        remote.put(kZcopy, pattern(kLength, 1), 0, WEFT_REMOTE_COMPLETE);
        expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, 1));
        Send(initiator, remote, 2, kLength).await();
        count(initiator);

        const weft_rkey_attr_t key = query(weft_rkey_query, remote.rkey);
        EXPECT_EQ(key.type, path().remote);
        if (path().local != kHost) {
          EXPECT_EQ(key.gpu_native, path().is_direct ? WEFT_OP_PUT_ZCOPY | WEFT_OP_GET_ZCOPY : 0U);
        }
        const char* direct_way = path().has_dma_buf ? "dma-buf" : "directly";
        expect_words(query(weft_endpoint_query, remote).gpu_path, {path().is_direct ? direct_way : "staged"});
      },
      [&](Side& target) {
        target.expose(kLength);
        Receive(target, exactly(2), kLength).expect(2, kLength);
        count(target);
      });
  const int gpus = int(path().local != kHost) + int(path().remote != kHost);
  EXPECT_EQ(*staged, path().is_direct ? 0 : 3 * kLength * gpus);
  EXPECT_EQ(*direct != 0, path().is_direct);
}

// Row C.
TEST_P(EveryGpuPath, TwoSidesFloodEachOtherWithSmallGetsThroughTwoStagingBuffers) {
  const std::size_t gets = std::string_view(path().name) == "shm_two_deep_gpu_gpu" && !is_sanitized() ? 200'000 : 4000;
  for (const char* setting : kTwoBuffers) set(setting);
  set("WEFT_MAX_OUTSTANDING=2");
  run_each(2, [&](Side& side) {
    side.expose(pattern(8 * gets, side.rank()));
    const Remote remote = side.attach();
    const Storage results(path().local, 8 * gets);
    std::size_t resident = 0;
    for (std::size_t at = 0; at < 8 * gets; at += 8) {
      if (at == 8 * 1000) resident = resident_bytes();
      expect_accepted(side.retry([&] { return remote.try_get(kShort, results.bytes().subspan(at, 8), at, nullptr); }));
    }
    expect_ok(weft_endpoint_fence(remote, 0));
    remote.flush();
    if (!is_sanitized()) {
      EXPECT_LT(resident_bytes(), resident + 4 * results.bytes().size() + 4 * kMiB);
    }
    expect_bytes(results.bytes(), pattern(8 * gets, 1 - side.rank()));
    EXPECT_LE(gpu_counters(side).pinned_bytes, 2 * kBuffer);
  });
}

TEST_P(EveryGpuPath, ManyPeersMoveLongDataBothWaysThroughTwoStagingBuffers) {
  constexpr int kSides = 3;
  constexpr std::size_t kLength = 700 * kKiB + 3;
  for (const char* setting : kTwoBuffers) set(setting);
  run_each(kSides, [&](Side& side) {
    const int rank = side.rank();
    const Region& mine = side.expose(pattern((kSides + 1) * kLength, rank));
    const Storage outgoing(path().local, pattern(kLength, 10 + rank));
    const Storage incoming(path().local, kSides * kLength);
    Tracker all;
    std::vector<Remote> remotes;
    for (int step = 1; step < kSides; ++step) {
      const int peer = (rank + step) % kSides;
      const Remote& remote = remotes.emplace_back(side.attach(peer));
      side.start(all, [&](auto* done) {
        return remote.try_get(kZcopy, incoming.bytes().subspan(peer * kLength, kLength), 0, done);
      });
      side.start(all,
                 [&](auto* done) { return remote.try_put(kZcopy, outgoing.bytes(), (1 + rank) * kLength, 0, done); });
    }
    side.await(all);
    for (const Remote& remote : remotes) remote.flush();
    side.barrier();
    for (int peer = 0; peer < kSides; ++peer) {
      if (peer == rank) continue;
      expect_bytes(incoming.bytes().subspan(peer * kLength, kLength), pattern(kLength, peer));
      expect_bytes(mine.bytes.subspan((1 + peer) * kLength, kLength), pattern(kLength, 10 + peer));
    }
    EXPECT_LE(gpu_counters(side).pinned_bytes, 2 * kBuffer);
  });
}

TEST_P(EveryPathBetweenGpus, APeerThatDoesNotProgressKeepsNoStagingBufferFromTheOthers) {
  for (const char* setting : kTwoBuffers) set(setting);
  set("WEFT_EMULATE=y");
  run_each(3, [&](Side& side) {
    if (side.rank() != 0) {
      side.tell_bytes(packed_key_of(side.make_region(32 * kMiB).memory), 0);
      side.barrier();
      if (side.rank() == 1) side.hear<int>(0, kAway);
      return;
    }
    const Remote absent = side.attach(1);
    const Remote present = side.attach(2);
    absent.put(kShort, pattern(8, 1));
    absent.flush();
    side.barrier();
    const Storage data(kDevice, 32 * kMiB);
    Tracker stuck;
    side.start(stuck, [&](auto* done) { return absent.try_put(kZcopy, data.bytes(), 0, 0, done); });
    side.settle();
    present.put(kZcopy, pattern(kMiB, 2));
    expect_bytes(present.get(kZcopy, kMiB), pattern(kMiB, 2));
    EXPECT_FALSE(stuck.done());
    side.tell(0, 1);
    side.await(stuck);
  });
}

TEST_P(EveryGpuPath, WhatFollowsAPutAndAFenceSeesItsData) {
  constexpr std::uint64_t kRounds = 200;
  constexpr std::size_t kLength = 3000;
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        for (std::uint64_t round = 0; round < kRounds; ++round) {
          const Bytes data = pattern(kLength, round);
          remote.put(kZcopy, data, round * kLength);
          expect_ok(weft_endpoint_fence(remote, 0));
          if (round % 4 == 0) remote.send_number(round);
          if (round % 4 == 1) Send(initiator, remote, round, 8).await();
          if (round % 4 == 2) expect_bytes(remote.get(kZcopy, kLength, round * kLength), data);
          if (round % 4 == 3) {
            EXPECT_EQ(remote.fetch(kAddOne, round * kLength), value_in<std::uint64_t>(data));
          }
        }
      },
      [](Side& target) {
        const Region& region = target.make_region(kRounds * kLength);
        std::uint64_t checked = 0;
        const auto check = [&](std::uint64_t round) {
          expect_bytes(region.bytes.subspan(round * kLength, kLength), pattern(kLength, round));
          ++checked;
        };
        target.handle(kId, [&](const weft_message_t& message) { check(value_in<std::uint64_t>(data_of(message))); });
        target.offer(region.memory);
        for (std::uint64_t round = 1; round < kRounds; round += 4) {
          await_message(target, exactly(round));
          check(round);
          Receive(target, exactly(round), 8).expect(round, 8);
        }
        EXPECT_EQ(checked, kRounds / 2);
      });
}

TEST_P(EveryPathBetweenGpus, PutsAndMessagesThatCompletedArriveThoughTheirSenderClosesAtOnce) {
  set("WEFT_EMULATE=y");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        remote.put(kShort, pattern(8, 1));
        remote.flush();
        initiator.barrier();
        remote.put(kShort, pattern(64, 2));
        remote.send_number(0);
        remote.close();
        initiator.tell(0);
      },
      [](Side& target) {
        target.listen();
        const Region& region = target.expose(64);
        target.barrier();
        target.hear<int>(kPartner, target.path().is("shm") || target.path().is("tcp") ? kAway : kProgressing);
        target.receive_numbers(1);
        expect_bytes(region.bytes, pattern(64, 2));
      });
}

TEST_P(EveryPathBetweenGpus, SleepersWakeWhenTheirGpuHasFinished) {
  set("WEFT_SPIN_TIME=0");
  run_each(2, [](Side& side) {
    side.expose(pattern(kMiB, side.rank()));
    const Remote remote = side.attach();
    const Storage buffer(kDevice, kMiB);
    for (const std::size_t length : {8UL, 10'000UL, kMiB}) {
      Tracker got;
      side.start(got, [&](auto* done) { return remote.try_get(kZcopy, buffer.bytes().first(length), 0, done); });
      side.sleep_until([&] { return got.done(); });
      expect_bytes(buffer.bytes().first(length), pattern(length, 1 - side.rank()));
    }
  });
}

TEST_P(CudaIpc, OnTheStandInAWaitSleepsWhileItsGpuIsBusyAndTheWorkerSaysWhatFor) {
  run([](Side& side) {
    side.listen();
    const Link link = side.connect();
    const Storage data(kDevice, pattern(64, 1));
    DRIVER(stand_in_hold)(true);
    Tracker sent;
    side.start(sent, [&](auto* done) { return link.try_send(kZcopy, data.bytes(), kId, 0, done); });
    side.settle();
    std::array<char, 4096> text{};
    std::size_t length = text.size();
    expect_ok(weft_worker_describe(side.worker(), text.data(), &length));
    expect_words(text.data(), {"waits for a GPU", "1 of 16 staging buffers are in use"});

    while (weft_worker_arm(side.worker()) == WEFT_BUSY) weft_worker_progress(side.worker());
    pollfd wakeup{query(weft_worker_query, side.worker()).fd, POLLIN, 0};
    EXPECT_EQ(poll(&wakeup, 1, 20), 0);
    DRIVER(stand_in_hold)(false);
    EXPECT_EQ(poll(&wakeup, 1, 300), 1);  // before the worker's next tick would tell it
    side.await(sent);
    expect_bytes(side.receive(), data.bytes());
  });
}

TEST_P(EveryPathBetweenGpus, OnTheStandInABusyGpuGivesItsSendersBackPressureAndLosesNothing) {
  constexpr std::size_t kPut = 1000;
  constexpr std::size_t kLength = 48'000 * kPut;
  for (const char* setting : kTwoBuffers) set(setting);
  set("WEFT_EMULATE=y");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const Bytes data = pattern(kLength, 1);
        std::size_t sent = 0;
        const auto put = [&] {
          const weft_status_t status = remote.try_put(kBcopy, View(data).subspan(sent, kPut), sent);
          if (status == WEFT_OK) sent += kPut;
          return status;
        };
        expect_ok(initiator.retry(put));
        while (wait_for(initiator.worker(), 300ms, [&] { return put() == WEFT_OK; }) == WEFT_OK)
          ASSERT_LT(sent, kLength / 2);
        initiator.tell(sent);
        remote.flush();
        initiator.barrier();
      },
      [](Side& target) {
        const Region& region = target.make_region(kLength / 2);
        DRIVER(stand_in_hold)(true);
        target.offer(region.memory);
        const auto sent = target.hear<std::size_t>();
        EXPECT_GT(gpu_counters(target).staging_waits, 0U);
        DRIVER(stand_in_hold)(false);
        target.barrier();
        expect_bytes(region.bytes.first(sent), pattern(sent, 1));
      });
}

TEST_P(EveryPathBetweenGpus, OnTheStandInSeveralCopiesAreUnderWayAtOnceAndAllArePinned) {
  set("WEFT_GPU_STAGING_BUFFERS=16");
  set("WEFT_EMULATE=y");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        remote.put(kBcopy, pattern(8, 1));
        remote.flush();
        const Storage data(kDevice, 8 * kMiB);
        for (const std::size_t length : {8 * kMiB, 8UL}) {
          DRIVER(stand_in_hold)(true);
          Tracker sent;
          for (int i = 0; i < (length == 8 ? 4 : 1); ++i) {
            initiator.start(sent,
                            [&](auto* done) { return remote.try_put(kZcopy, data.bytes().first(length), 0, 0, done); });
          }
          initiator.settle();
          EXPECT_EQ(DRIVER(stand_in_unfinished)(), 4);
          DRIVER(stand_in_hold)(false);
          initiator.await(sent);
        }
        remote.flush();
        initiator.barrier();
        EXPECT_EQ(DRIVER(stand_in_pageable_copies)(), 0);
      },
      [](Side& target) {
        target.expose(8 * kMiB);
        target.barrier();
        EXPECT_EQ(DRIVER(stand_in_pageable_copies)(), 0);
      });
}

}  // namespace
}  // namespace weft::test
