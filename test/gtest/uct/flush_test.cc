// Flush, fence and remote completion, for an endpoint and for a worker.
#include <gmock/gmock.h>

#include <array>

#include "support/harness.h"

namespace weft::test {
namespace {

using Flag = std::atomic<bool>;

enum Scope { kEndpoint, kWorker };
constexpr Scope kScopes[] = {kEndpoint, kWorker};

weft_status_t try_flush(Scope scope, Side& side, const Link& link, weft_completion_t* completion) {
  return scope == kEndpoint ? weft_endpoint_flush(link, 0, completion)
                            : weft_worker_flush(side.worker(), 0, completion);
}

void flush(Scope scope, Side& side, const Link& link, Where where = {}) {
  side.complete([&](auto* done) { return try_flush(scope, side, link, done); }, where);
}

void fence(Scope scope, Side& side, const Link& link) {
  expect_ok(scope == kEndpoint ? weft_endpoint_fence(link, 0) : weft_worker_fence(side.worker(), 0));
}

// Progresses slowly, and never once `claimed` is set. A claim that came too early leaves work undone to be seen.
void dawdle_until(Side& target, const Flag& claimed) {
  target.until([&] {
    nap(300us);
    return claimed.load();
  });
}

std::size_t length_for(Layout layout) { return layout == kZcopy ? 200 * kKiB : 128; }

TEST_P(EveryPath, AFlushCompletesOnlyWhenPutsAndAtomicsAreInTheTargetsMemory) {
  for (const Scope scope : kScopes) {
    const Shared<std::array<Flag, 3>> flushed;
    run(
        [&](Side& initiator) {
          const Remote remote = initiator.attach();
          for (const Layout layout : kLayouts) {
            remote.put(layout, pattern(length_for(layout), layout), 8);
            remote.post(kAddOne);
            flush(scope, initiator, remote);
            (*flushed)[layout] = true;
            initiator.barrier(kAway);
          }
        },
        [&](Side& target) {
          const Region& region = target.expose(kMiB);
          for (const Layout layout : kLayouts) {
            dawdle_until(target, (*flushed)[layout]);
            expect_bytes(region.bytes.subspan(8, length_for(layout)), pattern(length_for(layout), layout));
            EXPECT_EQ(region.first_word(), layout + 1U);
            target.barrier(kAway);
          }
        });
  }
}

weft_status_t flush_and_wait(Scope scope, Side& side, const Link& link) {
  return scope == kEndpoint ? weft_endpoint_flush(link, WEFT_WAIT, nullptr)
                            : weft_worker_flush(side.worker(), WEFT_WAIT, nullptr);
}

TEST_P(EveryPath, AFlushThatWaitsReturnsWhenItsGetsHaveTheirData) {
  const Bytes contents = pattern(100 * kKiB, 1);
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        for (const Scope scope : kScopes) {
          Bytes read(contents.size());
          EXPECT_GE(initiator.retry([&] { return remote.try_get(kZcopy, read, 0, nullptr); }), WEFT_OK);
          expect_ok(flush_and_wait(scope, initiator, remote));
          expect_bytes(read, contents);
        }
      },
      [&](Side& target) { target.expose(contents); });
}

TEST_F(Api, AFlushThatWaitsEndsWithTheReasonWhenItsPeerDies) {
  for (const Scope scope : kScopes) {
    run(
        [&](Side& sender) {
          const Link link = sender.connect();
          link.send(kShort, pattern(8, 1));
          sender.barrier();
          expect_status(flush_and_wait(scope, sender, link), WEFT_ERR_PEER_LOST);
          EXPECT_THAT(weft_last_error(), testing::HasSubstr("ended"));
          expect_status(sender.next_failure().status, WEFT_ERR_PEER_LOST);
        },
        [](Side& target) {
          target.listen();
          target.barrier(kAway);
          nap(20ms);
          target.die();
        });
  }
}

TEST_F(Api, AFlushCannotWaitInACallback) {
  run([](Side& sender) { sender.connect().send(kShort, pattern(8, 1)); },
      [](Side& target) {
        bool has_tried = false;
        target.handle(kId, [&](const weft_message_t& message) {
          expect_status(weft_endpoint_flush(message.reply, WEFT_WAIT, nullptr), WEFT_ERR_INVALID);
          expect_status(weft_worker_flush(target.worker(), WEFT_WAIT, nullptr), WEFT_ERR_INVALID);
          has_tried = true;
        });
        target.until([&] { return has_tried; });
      });
}

TEST_P(EveryPath, AFlushCompletesOnlyWhenTheHandlersHaveReturned) {
  const Shared<std::atomic<int>> returned;
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        int sent = 0;
        for (const Scope scope : kScopes) {
          for (const Layout layout : kLayouts) {
            link.send(layout, pattern(length_for(layout), 1));
            flush(scope, sender, link);
            EXPECT_EQ(*returned, ++sent);
          }
        }
      },
      [&](Side& receiver) {
        receiver.handle(kId, [&](const weft_message_t&) {
          nap(2ms);
          ++*returned;
        });
      });
}

TEST_P(EveryPath, ARemotelyCompletedPutOrMessageIsAtTheTarget) {
  static constexpr std::size_t kLengths[] = {8, 5000, kMiB};
  const Shared<std::array<Flag, std::size(kLengths)>> completed;
  const Shared<std::atomic<std::size_t>> handled;
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        for (std::size_t i = 0; i < std::size(kLengths); ++i) {
          remote.send(kZcopy, pattern(kLengths[i], i), kId, WEFT_REMOTE_COMPLETE);
          EXPECT_EQ(*handled, kLengths[i]);
          remote.put(kZcopy, pattern(kLengths[i], i), 0, WEFT_REMOTE_COMPLETE);
          (*completed)[i] = true;
          initiator.barrier(kAway);
        }
      },
      [&](Side& target) {
        target.handle(kId, [&](const weft_message_t& message) {
          nap(2ms);
          *handled = message.length;
        });
        const Region& region = target.expose(kMiB);
        for (std::size_t i = 0; i < std::size(kLengths); ++i) {
          dawdle_until(target, (*completed)[i]);
          expect_bytes(region.bytes.first(kLengths[i]), pattern(kLengths[i], i));
          target.barrier(kAway);
        }
      });
}

TEST_P(EveryPath, ByTheEndOfAFlushEveryCoveredOperationHasCompleted) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const Bytes outgoing = pattern(kMiB, 2);
        for (const Scope scope : kScopes) {
          Bytes tracked(kMiB);
          Bytes untracked(kMiB);
          std::uint64_t word = 0;
          Tracker covered;
          initiator.start(covered, [&](auto* done) { return remote.try_put(kZcopy, outgoing, kMiB + 8, 0, done); });
          initiator.start(covered, [&](auto* done) { return remote.try_send(kZcopy, outgoing, kId, 0, done); });
          initiator.start(covered, [&](auto* done) { return remote.try_fetch(kAddOne, &word, kMiB, done); });
          initiator.start(covered, [&](auto* done) { return remote.try_get(kZcopy, tracked, 0, done); });
          expect_accepted(initiator.retry([&] { return remote.try_get(kZcopy, untracked, 0, nullptr); }));

          Tracker flushed;
          flushed.on_call = [&] {
            EXPECT_TRUE(covered.done());
            expect_bytes(tracked, pattern(kMiB, 1));
            expect_bytes(untracked, pattern(kMiB, 1));
          };
          if (flushed.track(try_flush(scope, initiator, remote, &flushed)) != WEFT_IN_PROGRESS) flushed.on_call();
          initiator.await(flushed);
        }
      },
      [](Side& target) {
        target.listen();
        target.expose(pattern(3 * kMiB, 1));
      });
}

TEST_P(EveryPath, FlushAndFenceAreTakenUnderBackPressure) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        const std::uint64_t accepted = link.fill();
        Tracker flushes;
        for (int i = 0; i < 100; ++i) {
          expect_accepted(flushes.track(try_flush(kScopes[i % 2], sender, link, &flushes)));
          fence(kScopes[i % 2], sender, link);
        }
        sender.tell(accepted);
        sender.await(flushes);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.receive_numbers(receiver.hear<std::uint64_t>(kPartner, kAway));
      });
}

TEST_P(EveryPath, AWorkerFlushCoversEachEndpointAndReplyEndpoint) {
  constexpr int kClients = 3;
  const Shared<std::atomic<int>> returned;
  run_star(
      [&](Side& server) {
        server.listen();
        server.barrier();
        for (int rank = 1; rank <= kClients; ++rank) {
          // Each stage uses one kind of endpoint, so that waiting for the other kind cannot hide a fault.
          server.tell_bytes({}, rank);
          const Link reply = server.hold_reply();
          reply.send_number(0, kReplyId);
          flush(kWorker, server, reply);
          EXPECT_EQ(*returned, rank);
        }
        for (int rank = 1; rank <= kClients; ++rank) server.connect(rank).send_number(0, kReplyId);
        server.complete([&](auto* done) { return weft_worker_flush(server.worker(), 0, done); });
        EXPECT_EQ(*returned, 2 * kClients);
      },
      kClients,
      [&](Side& client) {
        client.handle(kReplyId, [&](const weft_message_t&) {
          nap(3ms);
          ++*returned;
        });
        client.barrier();
        client.hear_bytes();
        client.connect().send_number(0);
      });
}

TEST_P(EveryPath, AFlushGivesTheErrorOfAnOperationThatHadNoCompletion) {
  run(
      [](Side& initiator) {
        for (const Scope scope : kScopes) {
          const Remote unknown = initiator.connect().from_key(12345, 0);
          Bytes buffer(8);
          expect_status(initiator.retry([&] { return unknown.try_get(kShort, buffer, 0, nullptr); }), WEFT_IN_PROGRESS);
          // Once with the failure still to come, and once with it past.
          if (scope == kWorker) initiator.until([&] { return initiator.untaken_failures() > 0; });
          expect_status(initiator.outcome([&](auto* done) { return try_flush(scope, initiator, unknown, done); }),
                        WEFT_ERR_ACCESS);
          expect_status(initiator.next_failure().status, WEFT_ERR_ACCESS);
          unknown.close(WEFT_CLOSE_FORCE);
        }
      },
      [](Side&) {});
}

TEST_P(EveryPathBetweenProcesses, AWorkerFlushPassesOverEndpointsWithNothingToFlush) {
  expect_deaths();
  run(
      [](Side& sender) {
        expect_ok(weft_worker_flush(sender.worker(), 0, nullptr));
        const Link link = sender.connect();
        link.send_number(0);
        link.flush();
        sender.barrier();
        sender.barrier();
        flush(kWorker, sender, link);  // The peer is away.
        sender.barrier();
        expect_status(sender.next_failure().status, WEFT_ERR_PEER_LOST);
        flush(kWorker, sender, link);  // The peer is gone.
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.barrier();
        receiver.barrier(kAway);
        receiver.barrier(kAway);
        receiver.die();
      });
}

// Each pair is a slow operation and a quick one that would overtake it but for the fence.
TEST_P(EveryPath, AFenceOrdersOperationsOfEveryKindAndSpeed) {
  constexpr std::size_t kLength = 2 * kMiB;
  constexpr std::size_t kLastWord = kLength - 8;
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        const Bytes large = pattern(kLength, 1);
        const auto last_word = value_in<std::uint64_t>(View(large).last(8));
        const Bytes zeroes(kLength);
        for (const Scope scope : kScopes) {
          const auto then = [&](Side::Operation slow, Call<void()> quick) {
            remote.put(kZcopy, zeroes);
            remote.flush();
            Tracker first;
            initiator.start(first, slow);
            fence(scope, initiator, remote);
            quick();
            remote.flush();
            initiator.await(first);
          };
          const auto put_large = [&](auto* done) { return remote.try_put(kZcopy, large, 0, 0, done); };
          const auto put_word = [&] { remote.put(kShort, pattern(8, 2), kLastWord); };
          then(put_large, put_word);
          expect_bytes(remote.get(kShort, 8, kLastWord), pattern(8, 2));
          then(put_large, [&] { expect_bytes(remote.get(kZcopy, 8, kLastWord), bytes_of(last_word)); });
          then(put_large, [&] { EXPECT_EQ(remote.fetch(kAddOne, kLastWord), last_word); });
          then(put_large, [&] { remote.send_number(last_word); });
          then([&](auto*) { return remote.try_put(kShort, pattern(8, 2), kLastWord); },
               [&] { remote.put(kZcopy, large); });
          expect_bytes(remote.get(kShort, 8, kLastWord), bytes_of(last_word));

          Bytes read = large;
          then([&](auto* done) { return remote.try_get(kZcopy, read, 0, done); }, put_word);
          expect_zeroes(read);
          then([&](auto*) { return remote.try_send(kShort, bytes_of(std::uint64_t{0})); },
               [&] { remote.put(kZcopy, pattern(8, 2), kLastWord); });
        }
      },
      [&](Side& target) {
        // A message says what its handler must find in the last word.
        target.handle(kId, [&region = target.expose(kLength)](const weft_message_t& message) {
          expect_bytes(region.bytes.last(8), data_of(message));
          nap(2ms);
          expect_bytes(region.bytes.last(8), data_of(message));
        });
      });
}

TEST_P(EveryPathBetweenProcesses, AWorkersFlushReportsTheErrorOfAFlushWithoutACompletion) {
  expect_deaths();
  set("WEFT_EMULATE=y");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        expect_zeroes(remote.get(kShort, 8));
        initiator.barrier();
        initiator.barrier();
        remote.put(kShort, pattern(8, 1));
        expect_status(weft_endpoint_flush(remote, 0, nullptr), WEFT_IN_PROGRESS);
        initiator.barrier();
        expect_status(initiator.next_failure().status, WEFT_ERR_PEER_LOST);
        expect_status(weft_worker_flush(initiator.worker(), 0, nullptr), WEFT_ERR_PEER_LOST);
        expect_ok(weft_worker_flush(initiator.worker(), 0, nullptr));
      },
      [](Side& target) {
        target.expose(8);
        target.barrier();
        target.barrier(kAway);
        target.barrier(kAway);
        target.die();
      });
}

}  // namespace
}  // namespace weft::test
