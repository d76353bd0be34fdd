// How the transports use a device, and adapt to one that lacks something.
#include "support/harness.h"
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
        const Remote remote = initiator.attach();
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

}  // namespace
}  // namespace weft::test
