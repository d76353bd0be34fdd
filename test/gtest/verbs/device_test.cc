// How the transports use a device, and adapt to one that lacks something.
#include <arpa/inet.h>

#include <cmath>

#include "support/harness.h"
#include "support/node.h"
#include "verbs/faults.h"

namespace weft::test {
namespace {

void do_a_bit_of_everything(Side& side) {
  constexpr std::size_t kLength = 300 * kKiB;
  side.listen();
  side.expose(kLength);
  const Remote remote = side.attach();
  for (const Layout layout : kLayouts) {
    for (const std::size_t length :
         {std::size_t{1}, std::size_t{700}, std::min(remote.longest_transfer(layout), kLength)}) {
      SCOPED_TRACE(describe(layout, length));
      const Bytes data = pattern(length, layout);
      remote.send(layout, data);
      expect_bytes(side.receive(), data);
      remote.put(layout, data);
      remote.flush();
      expect_bytes(remote.get(layout, length), data);
    }
  }
  Bytes scattered = pattern(kLength, 9);
  const std::vector<weft_iov_t> pieces = cut(scattered, WEFT_IOV_MAX);
  side.complete([&](auto* done) {
    return weft_put_zcopy(remote, pieces.data(), pieces.size(), remote.base, remote.rkey, WEFT_REMOTE_COMPLETE, done);
  });
  expect_bytes(remote.get(kZcopy, kLength), gather(pieces));
  EXPECT_EQ(remote.fetch(kAddOne), value_in<std::uint64_t>(gather(pieces)));
  for (std::uint64_t number = 0; number < 300; ++number) remote.send_number(number);
  side.receive_numbers(300);
}

TEST_P(Verbs, ItAdaptsToADeviceWithNoSharedQueueNoInlineDataOnePieceOrNoAtomics) {
  using Lack = bool DeviceFaults::*;
  const std::vector<Lack> all = {&DeviceFaults::no_shared_queue, &DeviceFaults::no_inline, &DeviceFaults::one_piece,
                                 &DeviceFaults::no_atomics};
  // One side lacks them all, and the other each in turn.
  for (const Lack only : all) {
    prepare([&](int rank) {
      for (const Lack lack : all) faults().*lack = rank == 0 || lack == only;
    });
    run_each(2, [](Side& side) { do_a_bit_of_everything(side); });
  }
}

TEST_P(Rc, TransfersAboveTheDevicesLargestMessageAreSplit) {
  prepare([](int) { faults().longest_message = 20'000; });
  run_each(2, [](Side& side) {
    do_a_bit_of_everything(side);
    EXPECT_EQ(faults().longest_request, 20'000U);
    EXPECT_EQ(side.counters().emulated, 1U) << "only the atomic";
  });
}

void forget_counts() { faults().doorbells = faults().requests = faults().signalled = faults().inlined = 0; }

TEST_P(Rc, ShortPutsGoInlineFewAreSignalledAndThoseWithMoreShareADoorbell) {
  constexpr int kPuts = 96;
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        for (const unsigned flags : {0U, unsigned{WEFT_MORE}}) {
          initiator.settle();
          forget_counts();
          for (std::uint64_t i = 0; i < kPuts; ++i)
            expect_ok(remote.try_put(kShort, bytes_of(i + flags), 8 * i, flags));
          remote.flush();
          EXPECT_EQ(faults().inlined, kPuts);
          EXPECT_LT(faults().signalled, kPuts / 8);
          EXPECT_EQ(value_in<std::uint64_t>(remote.get(kShort, 8, std::size_t{8} * (kPuts - 1))), kPuts - 1 + flags);
        }
        EXPECT_GT(faults().longest_chain, 1);
      },
      [&](Side& target) { target.expose(std::size_t{8} * kPuts); });
}

TEST_P(Verbs, MessagesWithMoreShareAPacket) {
  constexpr std::uint64_t kMessages = 1000;
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        link.send_number(0);
        link.flush();
        forget_counts();
        for (std::uint64_t number = 1; number < kMessages; ++number) {
          expect_ok(sender.retry([&] { return link.try_send(kShort, bytes_of(number), kId, WEFT_MORE); }));
        }
        link.flush();
        EXPECT_LT(faults().requests, int{kMessages / 4});
      },
      [&](Side& receiver) {
        receiver.listen();
        receiver.receive_numbers(kMessages);
      });
}

TEST_P(Rc, AQueuePairIsMadeOnFirstUseAndFreedOnBothSidesAfterTheClose) {
  run_each(2, [](Side& side) {
    side.listen();
    const int idle = faults().queue_pairs;
    side.barrier();
    const Link link = side.connect();
    side.settle();
    EXPECT_EQ(faults().queue_pairs, idle);
    side.barrier();
    link.send_number(0);
    side.receive_numbers(1);
    EXPECT_EQ(faults().queue_pairs, idle + 2);
    side.barrier();
    link.close();
    side.until([&] { return faults().queue_pairs == idle; });
  });
}

// What the context says of its first rc device: why it is unusable, or else what it is.
std::string first_device(const std::string& setting) {
  weft_context_t* context = nullptr;
  expect_ok(create_context({setting}, &context));
  auto attr = blank<weft_device_attr_t>();
  for (std::size_t index = 0; attr.transport == nullptr || attr.transport != std::string_view("rc"); ++index) {
    expect_ok(weft_context_query_device(context, index, &attr));
  }
  std::string text = attr.unusable != nullptr ? attr.unusable : attr.detail;
  expect_ok(weft_context_destroy(context));
  return text;
}

TEST_P(Rc, OnInfiniBandThePartitionIsTheFirstWithFullMembershipOrTheOneThatIsNamed) {
  run_process([] {
    faults().partitions = {0x7fff, 0, 0x8002, 0x0003};
    expect_words(first_device("WEFT_IB_SL=9"), {"InfiniBand", "LID 17", "partition 0x8002", "100 Gb/s"});
    expect_words(first_device("WEFT_IB_PKEY=0x8003"), {"partition 0x8003"});
    expect_words(first_device("WEFT_IB_PKEY=4"), {"not in partition 0x0004", "0x7fff, 0x8002, 0x0003"});
    faults().partitions = {0x7fff};
    expect_words(first_device("WEFT_IB_SL=0"), {"no full member", "WEFT_IB_PKEY", "0x7fff"});
  });
}

TEST_P(Rc, InTheGuestSettingsThatRoceCannotMeetAreNamed) {
  run_process([] {
    expect_words(first_device("WEFT_IB_SL=9"), {"WEFT_IB_SL", "7"});
    expect_words(first_device("WEFT_IB_GID_INDEX=200"), {"no GID", "WEFT_IB_GID_INDEX", "1 (RoCE v2, 10."});
    expect_words(first_device("WEFT_IB_GID_INDEX=0"), {"GID 0", "link-local"});
  });
}

TEST_P(Rc, InTheGuestTheGidIsChosenByVersionThenByOwnerThenByReachThenByFamily) {
  run_process([] {
    // Each beats the one before by one merit, and by no lesser one. Only loopback's address is this machine's.
    for (const char* address : {"::ffff:127.0.0.1", "::ffff:169.254.0.1", "2001:db8::1", "::ffff:192.0.2.1", "::1"}) {
      const std::size_t index = faults().gids.size();
      ibv_gid_entry& entry = faults().gids.emplace_back();
      entry.gid_type = index == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
      expect_system(inet_pton(AF_INET6, address, entry.gid.raw) == 1);
      if (index != 0) expect_words(first_device("WEFT_TLS=rc"), {"GID " + std::to_string(index) + " ("});
    }
  });
}

TEST_P(Verbs, InTheGuestTheServiceLevelTheTrafficClassAndTheTimeoutReachTheDevice) {
  set_for(1, "WEFT_IB_SL=3");
  set_for(1, "WEFT_IB_TRAFFIC_CLASS=106");
  set_for(1, "WEFT_RC_TIMEOUT=2s");
  std::atomic<int> routes = 0;
  std::atomic<int> timeouts = 0;
  prepare([&](int rank) {
    faults().on_route = [&, rank](const ibv_ah_attr& route) {
      EXPECT_EQ(route.sl, rank == 0 ? 0 : 3);
      EXPECT_EQ(route.grh.traffic_class, rank == 0 ? 0 : 106);
      ++routes;
    };
    faults().on_timeout = [&, rank](const ibv_qp_attr& pair) {
      EXPECT_NEAR(std::ldexp(4.096e-6, pair.timeout) / (rank == 0 ? 0.5 : 2), 1, 0.1);
      EXPECT_EQ(1 + pair.retry_cnt, 7);
      ++timeouts;
    };
  });
  run_each(2, [&](Side& side) {
    side.listen();
    side.connect().send_number(0);
    side.receive_numbers(1);
    EXPECT_GT(routes, 0);
    EXPECT_EQ(timeouts > 0, path().is("rc"));
  });
}

TEST_P(Rc, InTheGuestMemoryIsRegisteredWithTheFirst32Devices) {
  run_process([] {
    faults().copies_of_device = 33;
    const OwnedContext context({"WEFT_TLS=rc"});
    const Pages pages(kKiB);
    const int before = faults().registered;
    weft_memory_t* memory = nullptr;
    expect_ok(weft_memory_register(context.get(), pages.bytes().data(), kKiB, nullptr, &memory));
    EXPECT_EQ(faults().registered - before, 32);
    expect_ok(weft_memory_release(memory));
  });
}

TEST_P(Rc, InTheGuestItIsPreferredToUdAndUdToTcpAndEachHasItsLongestShortOperation) {
  set("WEFT_NET_DEVICES=^lo");  // loopback is faster than a device in software
  set_for(0, "WEFT_TLS=^shm");
  set_for(1, "WEFT_TLS=^shm,rc");
  set_for(2, "WEFT_TLS=^shm");
  run_each(3, [](Side& side) {
    if (side.rank() == 2) return;
    weft_endpoint_t* chosen = nullptr;
    expect_ok(weft_connect(side.worker(), side.address(2).data(), side.address(2).size(), nullptr, &chosen));
    const weft_endpoint_attr_t endpoint = query(weft_endpoint_query, chosen);
    EXPECT_STREQ(query(weft_interface_query, endpoint.iface).transport, side.rank() == 0 ? "rc" : "ud");
    EXPECT_EQ(endpoint.max_bcopy, side.rank() == 0 ? 8 * kKiB : 4096 - 48);
    EXPECT_EQ(endpoint.max_short, endpoint.max_bcopy);
  });
}

TEST_P(Rc, ABufferIsCopiedUpTo8KiBAndAnUnpinnedRangeOrAChosenKeyByNumberIsEmulated) {
  constexpr std::size_t kCopied = 8 * kKiB;
  constexpr std::uint64_t kChosen = 77;
  const Pages unpinned(kKiB);
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        for (const std::size_t length : {kCopied, kCopied + 1}) {
          remote.put(kZcopy, pattern(length, 1), 0, WEFT_REMOTE_COMPLETE);
          const weft_cache_attr_t cache = query(weft_context_query_cache, initiator.context());
          EXPECT_EQ(cache.hits + cache.misses, length - kCopied);
        }
        EXPECT_EQ(initiator.counters().emulated, 0U);
        for (const Remote& other : {initiator.attach(), remote.from_key(kChosen, remote.base)}) {
          for (int again = 0; again < 2; ++again) other.put(kZcopy, pattern(8, 1), 0, WEFT_REMOTE_COMPLETE);
        }
        EXPECT_EQ(initiator.counters().emulated, 4U);
      },
      [&](Side& target) {
        target.expose(2 * kCopied, {.flags = WEFT_MEMORY_CHOSEN_KEY, .key = kChosen});
        target.offer(target.enrol(unpinned.bytes(), {.flags = WEFT_MEMORY_UNPINNED}).memory);
      });
}

}  // namespace
}  // namespace weft::test
