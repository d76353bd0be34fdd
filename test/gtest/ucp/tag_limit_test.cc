// Where a tagged message starts to wait for its receive or to go by put, and when a source ends.
#include "tagged.h"

namespace weft::test {
namespace {

void expect_to_wait_for_its_receive(Side& side, const Send& send, std::uint64_t tag, std::size_t length) {
  await_message(side, exactly(tag));
  side.settle();
  EXPECT_FALSE(send.done());
  Receive(side, exactly(tag), length).expect(tag, length);
  send.await();
}

TEST_F(Api, ATaggedMessageOfUpTo64KibNeedsNoReceiveAndALongerOneDoes) {
  run([](Side& side) {
    const Link link = side.connect();
    Send(side, link, 1, 64 * kKiB).await();
    expect_to_wait_for_its_receive(side, Send(side, link, 2, 64 * kKiB + 1), 2, 64 * kKiB + 1);
  });
}

TEST_F(Api, ATaggedMessageOfSeveralFramesBehindAnothersDataWaitsForItsReceive) {
  set("WEFT_TAG_EAGER_SIZE=4m");
  set("WEFT_MESSAGE_WINDOW=64m");
  run([](Side& side) {
    const Link link = side.connect();
    Send(side, link, 0, 128 * kKiB).await();  // which earns the whole window
    link.flush();
    const Send ahead(side, link, 1, kMiB);
    ASSERT_FALSE(ahead.done());
    expect_to_wait_for_its_receive(side, Send(side, link, 2, kStreamLength), 2, kStreamLength);
    ahead.await();
  });
}

// The sender's pieces rule out a get.
TEST_P(Ofi, ATaggedMessageGoesByPutFrom256Kib) {
  constexpr std::size_t kLengths[] = {256 * kKiB - 1, 256 * kKiB};
  run(
      [&](Side& side) {
        const Link link = side.connect();
        for (const std::size_t length : kLengths) {
          Send(side, link, tagged(length), length, {.pieces = 4}).await();
          EXPECT_EQ(side.counters().puts, length - kLengths[0]);
        }
      },
      [&](Side& side) {
        for (const std::size_t length : kLengths) Receive(side, exactly(length), length).expect(length, length);
      });
}

TEST_P(EveryTransport, APeerThatClosesItsWorkerFailsOnlyTheReceivesThatNameIt) {
  expect_deaths();
  run(
      [](Side& side) {
        const Link link = side.connect();
        Send(side, link, 0, 0).await();
        link.flush();
        const Receive named(side, exactly(1, link), 8);
        Receive anybody(side, exactly(1), 8);
        side.barrier();
        named.expect_failure(WEFT_ERR_PEER_CLOSED);
        anybody.cancel();
      },
      [](Side& side) {
        side.barrier();
        side.destroy_worker();
      });
}

}  // namespace
}  // namespace weft::test
