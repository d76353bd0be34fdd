// Tagged messages when a peer dies, an endpoint is closed or a worker is destroyed.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <deque>

#include "support/usage.h"
#include "tagged.h"

namespace weft::test {
namespace {

// A peer that goes before it has answered cannot be told from one that was never there.
void expect_gone(weft_status_t status, Where where = {}) {
  if (status != WEFT_ERR_UNREACHABLE && status != WEFT_ERR_PEER_CLOSED)
    expect_status(status, WEFT_ERR_PEER_LOST, where);
}

TEST_P(EveryTransport, ADeadPeerFailsTheReceivesThatNameItThoughNothingWasEverSent) {
  expect_deaths();
  run_each(3, [](Side& side) {
    if (side.rank() != 0) side.barrier();
    if (side.rank() == 1) side.die();
    if (side.rank() == 2) {
      side.hear<int>();
      const Link link = side.connect();
      for (const std::uint64_t tag : {1, 2}) Send(side, link, tag, 8).await();
      return;
    }
    const Link doomed = side.connect(1);
    const Receive named(side, {0, 0, doomed, 0, 0}, 8);
    const Receive anybody(side, exactly(1), 8);
    const Receive other(side, exactly(2, side.connect(2)), 8);
    side.barrier();
    expect_gone(named.outcome());
    EXPECT_FALSE(named.info.has_value());
    EXPECT_EQ(side.next_failure().endpoint, doomed);

    const weft_tag_filter_t filter = exactly(1, doomed);
    weft_receive_t late = {[](auto...) { fail("a receive that was refused has completed"); }, nullptr};
    expect_gone(weft_tag_receive(side.worker(), &filter, nullptr, 0, 0, &late));
    side.tell(0, 2);
    anybody.expect(1, 8);
    other.expect(2, 8);
  });
}

TEST_P(EveryTransport, AProbeLearnsThatThePeerItNamesIsDead) {
  expect_deaths();
  run(
      [](Side& side) {
        const weft_tag_filter_t filter = exactly(1, side.connect());
        side.barrier();
        weft_tag_info_t info;
        weft_status_t status = WEFT_OK;
        side.until([&] {
          return (status = weft_tag_probe(side.worker(), &filter, &info, sizeof info, nullptr)) != WEFT_ERR_NOT_FOUND;
        });
        expect_gone(status);
        side.next_failure();
      },
      [](Side& side) {
        side.barrier();
        side.die();
      });
}

// The named endpoint fails while the messages are still in the link that the peer opened.
TEST_P(EveryPathBetweenProcesses, WhatAPeerSentBeforeItEndedIsReceivedBeforeItIsGivenUp) {
  // So that the messages take many calls of progress. A path that is about a small ring keeps it.
  if (std::strstr(path().settings, "WEFT_SHM_RING_SIZE") == nullptr) set("WEFT_SHM_RING_SIZE=256k");
  expect_deaths();
  std::uint64_t count = 0;
  run(
      [&](Side& side) {
        const Link link = side.connect();
        Send(side, link, 0, 0).await();
        link.flush();
        side.barrier();
        side.barrier(kAway);
        const Bytes data = pattern(8, 1);
        const weft_envelope_t envelope = tagged(1);
        while (count < 2000 && weft_tag_send_short(link, &envelope, data.data(), data.size(), 0) == WEFT_OK) ++count;
        side.tell(count);
        nap(500ms);  // for the background thread to send what was gathered, on a busy machine too
        side.die();
      },
      [&](Side& side) {
        const Link link = side.connect();
        Send(side, link, 0, 0).await();  // an endpoint that is unused would not notice the death
        link.flush();
        const Receive first(side, exactly(1, link), 8);
        const Receive never(side, exactly(2, link), 8);
        side.barrier();
        side.barrier(kAway);
        count = side.hear<std::uint64_t>(kPartner, kAway);
        EXPECT_GE(count, 2U);
        nap(600ms);
        // Slowly, so that the wait for links that are yet to be accepted is over long before the last message.
        std::deque<Receive> rest;
        while (rest.size() + 2 < count) rest.emplace_back(side, exactly(1, link), 8);
        for (size_t index = 0; index < rest.size(); index += 200) rest[index].on_call = [] { nap(30ms); };
        expect_gone(never.outcome());
        first.expect(1, 8);
        for (const Receive& receive : rest) receive.expect(1, 8);
        Receive(side, exactly(1, link), 8).expect(1, 8);
        side.next_failure();
      });
}

TEST_P(EveryPathBetweenProcesses, ALongMessageWhoseSenderHasDiedFailsTheReceiveThatMatchesIt) {
  expect_deaths();
  run(
      [](Side& side) {
        const Link link = side.connect();
        const Send matched(side, link, tagged(1), kCopyLength, {.pieces = 2});
        const Send unmatched(side, link, 2, kDirectLength);
        link.flush();
        side.barrier();
        side.barrier(kAway);
        side.barrier(kAway);
        side.die();
      },
      [](Side& side) {
        side.barrier();
        side.barrier();
        const Receive under_way(side, kAnything, kCopyLength);
        side.barrier();
        expect_gone(under_way.outcome());
        const Receive late(side, kAnything, kDirectLength);
        expect_gone(late.outcome());
        EXPECT_EQ(late.info.value_or(weft_tag_info_t{}).envelope.tag, 2U);
        EXPECT_FALSE(probe(side, kAnything));
      });
}

TEST_P(EveryPathBetweenProcesses, ADeadReceiverFailsTheSendsThatWaitForIt) {
  expect_deaths();
  set(kDirectFrom);
  run(
      [](Side& side) {
        const Link link = side.connect();
        const Send by_copy(side, link, 1, kCopyLength);
        const Send direct(side, link, 2, kDirectLength);
        const Send synchronous(side, link, tagged(3), 0, {.flags = WEFT_MATCH_COMPLETE});
        for (const Send* send : {&by_copy, &direct, &synchronous}) expect_gone(send->outcome());
        const weft_envelope_t envelope = tagged(4);
        expect_status(weft_tag_send_short(link, &envelope, nullptr, 0, 0), side.next_failure().status);
      },
      [](Side& side) {
        await_message(side, exactly(3));
        side.die();
      });
}

// The sender spoils its buffers at once, so a receive that goes on to read them gets the wrong bytes.
TEST_P(EveryPath, AForcedCloseCancelsTaggedSendsAndTheirReceivesFailOrAreRight) {
  set(kDirectFrom);
  constexpr std::size_t kLengths[] = {kCopyLength, kDirectLength, 2 * kMiB};
  for (int polls = 0; polls < 4; ++polls) {
    run(
        [&](Side& side) {
          const Link link = side.connect();
          std::deque<Send> sends;
          for (const std::size_t length : kLengths) sends.emplace_back(side, link, length, length);
          link.flush();
          side.barrier();
          if (polls != 0) side.barrier(kAway);
          for (int poll = 1; poll < polls; ++poll) weft_worker_progress(side.worker());

          Tracker closed;
          closed.on_call = [&] { EXPECT_TRUE(std::ranges::all_of(sends, &Send::done)); };
          expect_accepted(closed.track(weft_endpoint_close(link, WEFT_CLOSE_FORCE, &closed)));
          for (Send& send : sends) send.spoil();
          if (polls == 0) side.barrier(kAway);
          side.await(closed);
          for (const Send& send : sends) {
            if (polls == 0 || send.outcome() != WEFT_OK) send.await(WEFT_ERR_CANCELED);
          }
        },
        [&](Side& side) {
          side.barrier();
          if (polls == 0) side.barrier(kAway);
          std::deque<Receive> receives;
          for (const std::size_t length : kLengths) receives.emplace_back(side, exactly(length), length);
          if (polls != 0) side.barrier(kAway);
          for (std::size_t index = 0; index < receives.size(); ++index) {
            const bool may_succeed = polls != 0 && receives[index].outcome() == WEFT_OK;
            may_succeed ? receives[index].expect(kLengths[index], kLengths[index])
                        : expect_gone(receives[index].outcome());
          }
        });
  }
}

TEST_P(EveryPathBetweenProcesses, AReceiverThatIsStoppedInMidMessageTakesNoReusedBufferForASuccess) {
  constexpr std::size_t kLength = 4 * kMiB;
  set(kDirectFrom);
  set("WEFT_CLOSE_TIMEOUT=300ms");
  expect_deaths();
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        Send send(sender, link, 1, kLength);
        link.flush();
        sender.barrier();
        const auto receiver = sender.hear<pid_t>(kPartner, kAway);
        while (!is_stopped(receiver)) nap(1ms);
        expect_accepted(weft_endpoint_close(link, WEFT_CLOSE_FORCE, nullptr));
        send.spoil();
        expect_system(kill(receiver, SIGCONT) == 0);
        send.await(WEFT_ERR_CANCELED);
      },
      [&](Side& receiver) {
        receiver.barrier();
        await_message(receiver, exactly(1));
        receiver.tell(getpid());
        const Receive receive(receiver, exactly(1), kLength);
        weft_worker_progress(receiver.worker());
        raise(SIGSTOP);
        receive.outcome() == WEFT_OK ? receive.expect(1, kLength) : expect_gone(receive.outcome());
      });
}

TEST_P(EveryPath, AGracefulCloseWaitsForTaggedSendsAndCancelsTheReceivesThatNameIt) {
  set(kDirectFrom);
  run(
      [](Side& side) {
        const Link link = side.connect();
        const Receive named(side, exactly(9, link), 8);
        const Send by_copy(side, link, 1, kCopyLength);
        const Send direct(side, link, tagged(2), kDirectLength, {.pieces = 3});
        Tracker closed;
        closed.on_call = [&] { EXPECT_TRUE(by_copy.done() && direct.done()); };
        expect_status(closed.track(weft_endpoint_close(link, 0, &closed)), WEFT_IN_PROGRESS);
        named.expect_failure(WEFT_ERR_CANCELED, {"closed"});
        side.barrier();
        side.await(closed);
        by_copy.await();
        direct.await();
      },
      [](Side& side) {
        side.barrier();
        Receive(side, exactly(2), kDirectLength).expect(2, kDirectLength);
        Receive(side, exactly(1), kCopyLength).expect(1, kCopyLength);
      });
}

TEST_F(Api, AGracefulCloseGivesUpOnATaggedSendThatNothingMatches) {
  set("WEFT_CLOSE_TIMEOUT=50ms");
  run([](Side& side) {
    const Link link = side.connect();
    const Send send(side, link, 1, kCopyLength);
    expect_status(side.outcome([&](auto* done) { return weft_endpoint_close(link, 0, done); }), WEFT_ERR_TIMED_OUT);
    send.await(WEFT_ERR_CANCELED);
  });
}

TEST_P(EveryPathBetweenProcesses, DestroyingAWorkerEndsEveryTaggedOperationOnceAndLeavesItsBuffersAlone) {
  set(kDirectFrom);
  static constexpr std::size_t kLong = 3 * kMiB;
  run(
      [](Side& side) {
        const Link link = side.connect();
        std::deque<Send> sends;
        for (const std::size_t length : kEveryWay) sends.emplace_back(side, link, length, length);
        sends.emplace_back(side, link, tagged(1), kLong, Send::Options{.pieces = 2});
        sends.emplace_back(side, link, 2, kLong);
        for (const Send& send : sends) {
          if (send.outcome() != WEFT_OK) expect_gone(send.outcome());
        }
        side.next_failure();
        side.tell(0);
      },
      [](Side& side) {
        const Link link = side.connect();
        await_message(side, exactly(2));
        weft_claim_t* claim = nullptr;
        await_message(side, exactly(kCopyLength), &claim);
        const Send send(side, link, 7, kDirectLength);
        Receive posted(side, exactly(8, link), 8);
        posted.on_call = [&] {
          weft_receive_t again = {[](auto...) {}, nullptr};
          expect_error(weft_tag_receive(side.worker(), &kAnything, nullptr, 0, 0, &again), WEFT_ERR_CANCELED);
        };
        const Receive matched(side, exactly(kShortLength), kShortLength);
        const Receive scattered(side, exactly(1), kLong);
        const Receive whole(side, exactly(2), kLong);
        side.destroy_worker();

        EXPECT_TRUE(send.done() && posted.done() && matched.done() && scattered.done() && whole.done());
        send.await(WEFT_ERR_CANCELED);
        posted.expect_failure(WEFT_ERR_CANCELED, {"destroyed"});
        if (side.path().remote == kHost) matched.expect(kShortLength, kShortLength);  // a GPU takes its time
        scattered.expect_failure(WEFT_ERR_CANCELED);
        const Bytes before[] = {scattered.contents(), whole.contents()};
        side.hear<int>();
        expect_bytes(scattered.contents(), before[0]);
        expect_bytes(whole.contents(), before[1]);
        EXPECT_EQ(logged_text().find("never released"), std::string::npos);
      });
}

TEST_F(Tcp, AReceiveOpensAConnectionOnlyIfItHasToWait) {
  set("WEFT_STALL_WARNING=20ms");  // which makes the worker look at its receives every 10 ms
  run(
      [](Side& side) {
        const weft_tag_filter_t filter = exactly(1, side.connect());
        Receive(side, filter, 8).cancel();
        expect_status(wait_for(side.worker(), 100ms, [] { return false; }), WEFT_ERR_TIMED_OUT);
        EXPECT_TRUE(connected_ports().empty());
        Receive waiting(side, filter, 8);
        side.until([] { return !connected_ports().empty(); });
        waiting.cancel();
      },
      [](Side&) {});
}

}  // namespace
}  // namespace weft::test
