// Where a tagged message starts to wait for its receive, and when a source ends.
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
