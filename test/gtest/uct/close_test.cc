// How endpoints and workers end: by closing, by force, and by failure.
#include <sys/mman.h>

#include "support/harness.h"

namespace weft::test {
namespace {

// A get, a message and a flush that cannot finish while the target is away. The test must set WEFT_EMULATE.
class Backlog {
 public:
  Backlog(Side& side, const Remote& remote) {
    side.start(get, [&](auto* done) { return remote.try_get(kZcopy, pages_.bytes().first(kMiB), 0, done); });
    side.start(message, [&](auto* done) {
      return remote.try_send(kZcopy, pages_.bytes().last(kMiB), kId, WEFT_REMOTE_COMPLETE, done);
    });
    expect_status(flush.track(weft_endpoint_flush(remote, 0, &flush)), WEFT_IN_PROGRESS);
  }

  // From now on, touching a buffer ends the process.
  void forbid_buffers() const { expect_system(mprotect(pages_.bytes().data(), 2 * kMiB, PROT_NONE) == 0); }

  void expect_untold() const { EXPECT_EQ(get.calls() + message.calls() + flush.calls(), 0); }
  void expect_told(weft_status_t status, Where where = {}) const {
    for (const Tracker* tracker : {&get, &message, &flush}) {
      if (tracker->calls() != 1) fail("an operation has not completed exactly once", where);
      expect_status(tracker->status(), status, where);
    }
  }

  Tracker get;
  Tracker message;
  Tracker flush;

 private:
  Pages pages_{2 * kMiB};
};

// These two go together: the target is away from the end of the first until the next barrier.
Remote attach_to_absent_target(Side& initiator) {
  const Remote remote = initiator.attach();
  expect_zeroes(remote.get(kShort, 8));
  initiator.barrier();
  initiator.barrier();
  return remote;
}

constexpr auto kAbsentTarget = [](Side& target) {
  target.listen();
  target.expose(kMiB);
  target.barrier();
  target.barrier(kAway);
  target.barrier(kAway);
};

TEST_P(EveryPath, AGracefulCloseLetsOperationsFinishAndCompletesLast) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const Bytes outgoing = pattern(kMiB, 2);
        Bytes incoming(kMiB);
        Tracker operations;
        initiator.start(operations, [&](auto* done) { return remote.try_get(kZcopy, incoming, 0, done); });
        initiator.start(operations, [&](auto* done) { return remote.try_send(kZcopy, outgoing, kId, 0, done); });
        Tracker closed;
        closed.on_call = [&] { EXPECT_TRUE(operations.done()); };
        const weft_status_t status = closed.track(weft_endpoint_close(remote, 0, &closed));
        expect_accepted(status);
        if (!operations.done()) expect_status(status, WEFT_IN_PROGRESS);
        initiator.await(closed);
        expect_ok(operations.status());
        expect_bytes(incoming, pattern(kMiB, 1));
        expect_ok(weft_rkey_release(remote.rkey));
      },
      [](Side& target) {
        target.listen();
        target.expose(pattern(kMiB, 1));
        expect_bytes(target.receive(), pattern(kMiB, 2));
      });
}

TEST_P(EveryPath, SendsThatReportedDoneArriveAfterAnyClose) {
  for (const unsigned flags : {0U, unsigned{WEFT_CLOSE_FORCE}}) {
    run(
        [&](Side& sender) {
          const Link link = sender.connect();
          link.send_number(0, kReplyId);
          const std::uint64_t accepted = link.fill();
          expect_accepted(weft_endpoint_close(link, flags, nullptr));
          sender.tell(accepted);
        },
        [](Side& receiver) {
          receiver.listen();
          receiver.listen(kReplyId);
          receiver.receive_numbers(receiver.hear<std::uint64_t>(kPartner, kAway));
          receiver.receive_numbers(1, kReplyId);
        });
  }
}

TEST_P(EveryPathBetweenProcesses, ALongMessageSurvivesItsEndpointsCloseWhileTheSenderGoesOnSending) {
  run(
      [](Side& sender) {
        const Link links[] = {sender.connect(), sender.connect()};
        for (const Link& link : links) link.send_number(0, kReplyId);
        sender.barrier();
        sender.barrier();
        const std::size_t length = std::min(links[0].longest_message(kBcopy), 8 * kKiB);
        links[0].send(kBcopy, pattern(length, 1));
        expect_accepted(weft_endpoint_close(links[0], 0, nullptr));
        for (int i = 0; i < 5; ++i) sender.settle();  // Time for the receiver's background thread to hear of the close.
        links[1].send(kBcopy, pattern(length, 2), kReplyId);
        sender.tell(length);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.listen(kReplyId);
        receiver.until([&] { return receiver.unread(kReplyId) == 2; });
        receiver.barrier();
        receiver.barrier(kAway);
        const auto length = receiver.hear<std::size_t>(kPartner, kAway);
        expect_bytes(receiver.receive(), pattern(length, 1));
      });
}

TEST_P(EveryPathBetweenProcesses, SendsThatReportedDoneArriveAfterTheirWorkerIsDestroyed) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        link.send(kBcopy, pattern(link.longest_message(kBcopy), 1), kReplyId);
        sender.tell(link.longest_message(kBcopy));
        const std::uint64_t accepted = link.fill();
        sender.destroy_worker();
        sender.tell(accepted);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.listen(kReplyId);
        const auto length = receiver.hear<std::size_t>(kPartner, kAway);
        receiver.receive_numbers(receiver.hear<std::uint64_t>(kPartner, kAway));
        expect_bytes(receiver.receive(kReplyId), pattern(length, 1));
      });
}

TEST_P(EveryPathBetweenProcesses, AForcedCloseCancelsOperationsAndLeavesTheirBuffersAlone) {
  set("WEFT_EMULATE=y");
  run(
      [](Side& initiator) {
        const Remote remote = attach_to_absent_target(initiator);
        const Backlog backlog(initiator, remote);
        Tracker closed;
        closed.on_call = [&] { backlog.expect_told(WEFT_ERR_CANCELED); };
        expect_status(closed.track(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, &closed)), WEFT_IN_PROGRESS);
        backlog.forbid_buffers();
        backlog.expect_untold();
        initiator.await(closed);
        initiator.barrier();

        const Link second = initiator.connect();
        second.send_number(0);
        second.flush();
        initiator.settle();
      },
      kAbsentTarget);
}

// The target may be helping with the copy, and must stop as well.
TEST_P(EveryPath, AForcedCloseInTheMiddleOfAGetLeavesItsBufferAlone) {
  constexpr std::size_t kLength = 4 * kMiB;
  run(
      [&](Side& initiator) {
        const Bytes packed = initiator.hear_bytes();
        for (int steps = 0; steps < 6; ++steps) {
          const Remote remote = initiator.connect().unpack(packed);
          Bytes buffer(kLength);
          Tracker get;
          initiator.start(get, [&](auto* done) { return remote.try_get(kZcopy, buffer, 0, done); });
          for (int step = 0; step < steps; ++step) weft_worker_progress(initiator.worker());
          expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
          overwrite(buffer, Bytes(kLength));
          initiator.until([&] { return get.done(); });
          if (get.status() != WEFT_OK) expect_status(get.status(), WEFT_ERR_CANCELED);
          initiator.settle();
          expect_zeroes(buffer);
        }
      },
      [&](Side& target) { target.expose(pattern(kLength, 1)); });
}

TEST_P(EveryPathBetweenProcesses, AGracefulCloseGivesUpAfterItsTimeout) {
  set("WEFT_EMULATE=y");
  set("WEFT_CLOSE_TIMEOUT=30ms");
  run(
      [](Side& initiator) {
        const Remote remote = attach_to_absent_target(initiator);
        const Backlog backlog(initiator, remote);
        const auto start = Clock::now();
        Tracker closed;
        closed.on_call = [&] { backlog.expect_told(WEFT_ERR_CANCELED); };
        expect_status(closed.track(weft_endpoint_close(remote, 0, &closed)), WEFT_IN_PROGRESS);
        initiator.sleep_until([&] { return closed.done(); });
        expect_status(closed.status(), WEFT_ERR_TIMED_OUT);
        EXPECT_GE((Clock::now() - start) / 1ms, 30);
        initiator.barrier();
      },
      kAbsentTarget);
}

TEST_P(EveryPathBetweenProcesses, AStalledOperationIsLoggedThoughTheCallerIsAway) {
  set("WEFT_EMULATE=y");
  set_for(0, "WEFT_STALL_WARNING=50ms");
  run(
      [](Side& initiator) {
        const Remote remote = attach_to_absent_target(initiator);
        const std::size_t logged_before = logged_text().size();
        const Backlog backlog(initiator, remote);
        for (const auto deadline = Clock::now() + kPatience; logged_text().size() == logged_before; nap(5ms)) {
          if (Clock::now() > deadline) fail("nothing was logged");
        }
        expect_words(logged_text().substr(logged_before), {"get", initiator.path().transport});
        backlog.expect_untold();
        initiator.barrier();
        initiator.await(backlog.flush);
        backlog.expect_told(WEFT_OK);
      },
      kAbsentTarget);
}

TEST_P(EveryPathBetweenProcesses, DestroyingAWorkerRunsTheCallbacksThatItOwes) {
  set("WEFT_EMULATE=y");
  set("WEFT_CLOSE_TIMEOUT=600ms");  // over a network, it also waits for the absent peer to take what was sent
  run(
      [](Side& initiator) {
        const Remote remote = attach_to_absent_target(initiator);
        const Backlog backlog(initiator, remote);
        std::vector<weft_status_t> calls;
        Request request([&](weft_status_t status) { return calls.emplace_back(status); });
        expect_ok(weft_pending_add(remote, &request));
        initiator.destroy_worker();
        backlog.expect_told(WEFT_ERR_CANCELED);
        EXPECT_TRUE(calls == std::vector{WEFT_ERR_CANCELED});
        EXPECT_EQ(initiator.untaken_failures(), 0U);
        initiator.barrier();
      },
      kAbsentTarget);
}

TEST_F(Api, AWorkerCannotBeDestroyedFromItsOwnCallbacksAndGoesOn) {
  run([](Side& side) {
    int refusals = 0;
    const auto try_to_destroy = [&] {
      expect_error(weft_worker_destroy(side.worker()), WEFT_ERR_INVALID, {"callback"});
      ++refusals;
    };
    side.handle(kId, [&](const weft_message_t&) { try_to_destroy(); });
    side.on_failure([&](const Failure&) { try_to_destroy(); });
    Request request([&](weft_status_t) { return try_to_destroy(), WEFT_OK; });
    Tracker flushed;
    flushed.on_call = try_to_destroy;

    const Link link = side.connect();
    link.send_number(0);
    expect_status(flushed.track(weft_endpoint_flush(link, 0, &flushed)), WEFT_IN_PROGRESS);
    expect_ok(weft_pending_add(link, &request));
    side.connect().provoke_failure();
    side.next_failure();
    side.until([&] { return refusals == 4; });

    expect_ok(weft_pending_add(link, &request));
    side.destroy_worker();
    EXPECT_EQ(refusals, 5);
  });
}

TEST_P(EveryPath, AFailedEndpointIsReportedOnceAndGivesItsStatusToEveryLaterOperation) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        remote.provoke_failure();
        EXPECT_EQ(initiator.next_failure().endpoint, remote);
        expect_status(query(weft_endpoint_query, remote).status, WEFT_ERR_PROTOCOL);
        std::uint64_t word = 0;
        for (const Layout layout : kLayouts) expect_error(remote.try_send(layout, bytes_of(word)), WEFT_ERR_PROTOCOL);
        for (const std::uint32_t access : kAccesses) {
          expect_error(remote.try_access(access, word, 0, nullptr), WEFT_ERR_PROTOCOL);
        }
        expect_error(remote.try_post(kAddOne, 0), WEFT_ERR_PROTOCOL);
        expect_error(weft_endpoint_flush(remote, 0, nullptr), WEFT_ERR_PROTOCOL);
        expect_error(weft_endpoint_fence(remote, 0), WEFT_ERR_PROTOCOL);
        initiator.settle();
        remote.close();
      },
      [](Side& target) { target.expose(8); });
}

TEST_P(EveryPath, TheErrorCallbackMayCloseItsEndpointAndNeverRunsForAClosedOne) {
  run(
      [](Side& sender) {
        const Link closed = sender.connect();
        closed.provoke_failure();
        expect_accepted(weft_endpoint_close(closed, 0, nullptr));

        sender.on_failure(
            [](const Failure& failure) { expect_accepted(weft_endpoint_close(failure.endpoint, 0, nullptr)); });
        const Link open = sender.connect();
        open.provoke_failure();
        sender.next_failure();
        sender.settle();
        EXPECT_EQ(sender.untaken_failures(), 0U);
      },
      [](Side&) {});
}

TEST_P(EveryPathBetweenProcesses, APeerThatGoesFailsTheOperationsAndThenItsEndpoint) {
  expect_deaths();
  set("WEFT_EMULATE=y");
  for (const weft_status_t expected : {WEFT_ERR_PEER_CLOSED, WEFT_ERR_PEER_LOST}) {
    run(
        [&](Side& initiator) {
          const Backlog backlog(initiator, attach_to_absent_target(initiator));
          initiator.on_failure([&](const Failure&) { backlog.expect_told(expected); });
          initiator.barrier();
          expect_status(initiator.next_failure().status, expected);
        },
        [&](Side& target) {
          kAbsentTarget(target);
          expected == WEFT_ERR_PEER_LOST ? target.die() : target.destroy_worker();
        });
  }
}

TEST_P(EveryPathBetweenProcesses, PutsToADeadPeerFailByTheNextFlushWhileOtherEndpointsGoOn) {
  expect_deaths();
  run_star(
      [](Side& initiator) {
        const Remote doomed = initiator.attach(1);
        const Remote healthy = initiator.attach(2);
        EXPECT_EQ(doomed.fetch(kAddOne), 0U);
        initiator.tell_bytes({}, 1);
        await_exit(initiator.hear<pid_t>(1, kAway));

        weft_status_t status = initiator.retry([&] { return doomed.try_put(kShort, pattern(8, 1), 0); });
        if (status == WEFT_OK) status = doomed.flush_outcome();
        expect_status(status, WEFT_ERR_PEER_LOST);
        EXPECT_EQ(initiator.next_failure().endpoint, doomed);
        EXPECT_EQ(healthy.fetch(kAddOne), 0U);
      },
      2,
      [](Side& target) {
        target.expose(8);
        if (target.rank() == 2) return;
        target.hear_bytes();
        target.tell(getpid());
        target.die();
      });
}

TEST_F(Api, WithoutAnErrorCallbackAFailureIsLoggedUnlessThePeerMerelyClosed) {
  run([](Side& side) {
    const auto fail_an_endpoint = [&](Call<void(const Link&)> cause) {
      weft_worker_t* worker = nullptr;
      weft_endpoint_t* endpoint = nullptr;
      expect_ok(weft_worker_create(side.context(), nullptr, &worker));
      expect_ok(weft_connect(worker, side.address().data(), side.address().size(), nullptr, &endpoint));
      cause(Link(side, endpoint));
      side.until([&] {
        weft_worker_progress(worker);
        return query(weft_endpoint_query, endpoint).status != WEFT_OK;
      });
      weft_worker_progress(worker);
      expect_ok(weft_worker_destroy(worker));
    };
    fail_an_endpoint([](const Link& link) { expect_ok(link.try_send(kShort, {}, 222)); });
    const std::string log = logged_text();
    expect_words(log, {"222"});
    side.listen();
    fail_an_endpoint([&](const Link& link) {
      expect_ok(link.try_send(kShort, {}));
      side.receive();
      side.destroy_worker();
    });
    EXPECT_EQ(logged_text(), log);
  });
}

}  // namespace
}  // namespace weft::test
