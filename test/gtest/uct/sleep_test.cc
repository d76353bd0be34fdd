// Sleeping: arm, the descriptor, wait and signal.
#include <poll.h>

#include <csignal>
#include <thread>

#include "support/harness.h"
#include "support/usage.h"

namespace weft::test {
namespace {

bool becomes_readable(weft_worker_t* worker, std::chrono::nanoseconds timeout) {
  pollfd descriptor = {query(weft_worker_query, worker).fd, POLLIN, 0};
  return poll(&descriptor, 1, static_cast<int>(timeout / 1ms)) == 1;
}

// Unlike Side::until, these two have no short timeout that would hide a lost wake-up.
void sleep_on_descriptor(Side& side, Condition done) {
  for (weft_worker_progress(side.worker()); !done(); weft_worker_progress(side.worker())) {
    const weft_status_t status = weft_worker_arm(side.worker());
    if (status == WEFT_BUSY) continue;
    expect_ok(status);
    if (!becomes_readable(side.worker(), kPatience)) fail("a wake-up was lost");
  }
}

void sleep_in_wait(Side& side, Condition done) { side.sleep_until(done); }

constexpr void (*kWaysToSleep[])(Side&, Condition) = {sleep_on_descriptor, sleep_in_wait};

void arm_when_idle(Side& side) {
  side.settle();
  side.until([&] { return weft_worker_arm(side.worker()) == WEFT_OK && !becomes_readable(side.worker(), 0ms); });
}

// Delays of every length up to some microseconds move a send across each step of its peer's falling asleep.
void spin_for(std::chrono::nanoseconds time) {
  for (const auto end = Clock::now() + time; Clock::now() < end;) continue;
}

TEST_P(EveryPathBetweenProcesses, NoWakeUpIsLostBetweenPeersThatSleepForEachMessage) {
  set("WEFT_SPIN_TIME=2us");
  run_each(2, [](Side& side) {
    side.listen();
    const Link link = side.connect();
    for (const auto sleep : kWaysToSleep) {
      for (int turn = 0; turn < 1000; ++turn) {
        if (turn % 2 == side.rank()) {
          spin_for(turn * 37ns);
          link.send_number(turn);
        } else {
          sleep(side, [&] { return side.unread() > 0; });
          side.receive();
        }
      }
    }
  });
}

TEST_P(EveryPathBetweenProcesses, RoomAfterBackPressureWakesASleeper) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        for (const auto sleep : kWaysToSleep) {
          for (const bool queue_a_request : {false, true}) {
            sender.barrier();
            sender.barrier();
            static_cast<void>(link.fill());
            bool sent = false;
            Request request([&](weft_status_t) {
              const weft_status_t status = link.try_send(kShort, {});
              sent = status == WEFT_OK;
              return status;
            });
            if (queue_a_request) expect_ok(weft_pending_add(link, &request));
            sender.tell_bytes({});
            sleep(sender, [&] { return queue_a_request ? sent : link.try_send(kShort, {}) == WEFT_OK; });
            link.flush();
          }
        }
      },
      [](Side& receiver) {
        receiver.handle(kId, [](const weft_message_t&) {});
        for (int round = 0; round < 4; ++round) {
          receiver.barrier();
          receiver.barrier(kAway);
          receiver.hear_bytes(kPartner, kAway);
          nap(5ms);
        }
      });
}

TEST_P(EveryPathBetweenProcesses, PeersThatBothSleepCompleteEveryKindOfOperation) {
  for (const auto sleep : kWaysToSleep) {
    run(
        [&](Side& initiator) {
          const Remote remote = initiator.attach();
          const auto complete = [&](Side::Operation operation) {
            nap(1ms);
            Tracker tracker;
            weft_status_t status = WEFT_OK;
            sleep(initiator, [&] { return (status = tracker.track(operation(&tracker))) != WEFT_NO_RESOURCE; });
            expect_accepted(status);
            sleep(initiator, [&] { return tracker.done(); });
            expect_ok(tracker.status());
          };
          Bytes data = pattern(kMiB, 1);
          std::uint64_t word = 0;
          for (const std::uint32_t access : kAccesses)
            complete([&](auto* done) { return remote.try_access(access, word, 0, done); });
          complete([&](auto* done) { return remote.try_put(kZcopy, data, 0, WEFT_REMOTE_COMPLETE, done); });
          complete([&](auto* done) { return remote.try_get(kZcopy, data, 0, done); });
          complete([&](auto* done) { return weft_endpoint_flush(remote, 0, done); });
          complete([&](auto* done) { return remote.try_send(kZcopy, data, kId, 0, done); });
        },
        [&](Side& target) {
          target.listen();
          target.expose(kMiB);
          sleep(target, [&] { return target.unread() > 0; });
          expect_bytes(target.receive(), pattern(kMiB, 1));
        });
  }
}

TEST_P(EveryPathBetweenProcesses, NoWakeUpIsLostWhenArmingFindsATransferOver) {
  set("WEFT_KEEPALIVE_TIMEOUT=1000s");  // a probe would wake the sleeper
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        Bytes data(8);
        for (int round = 0; round < 100; ++round) {
          Tracker tracker;
          initiator.start(tracker, [&](auto* done) { return remote.try_get(kZcopy, data, 0, done); });
          spin_for(round * 5us);
          if (!tracker.done() && weft_worker_arm(initiator.worker()) == WEFT_OK) {
            ASSERT_TRUE(becomes_readable(initiator.worker(), kPatience));
          }
          initiator.await(tracker);
        }
      },
      [](Side& target) { target.expose(8); });
}

TEST_P(EveryPathBetweenProcesses, APeersDeathWakesASleeper) {
  expect_deaths();
  for (const auto sleep : kWaysToSleep) {
    run(
        [&](Side& survivor) {
          survivor.connect().send_number(0);
          sleep(survivor, [&] { return survivor.untaken_failures() > 0; });
          expect_status(survivor.next_failure().status, WEFT_ERR_PEER_LOST);
        },
        [](Side& victim) {
          victim.listen();
          victim.receive();
          nap(5ms);
          victim.die();
        });
  }
}

TEST_P(EveryPath, AnArmedWorkerIsQuietAndUsesNoProcessorUntilAMessageComes) {
  run(
      [](Side& sleeper) {
        sleeper.listen();
        sleeper.receive();
        sleeper.barrier();
        arm_when_idle(sleeper);
        EXPECT_FALSE(becomes_readable(sleeper.worker(), 10ms));
        const auto before = processor_time();
        expect_status(wait_for(sleeper.worker(), 100ms, [] { return false; }), WEFT_ERR_TIMED_OUT);
        EXPECT_LT((processor_time() - before) / 1ms, 25);

        arm_when_idle(sleeper);
        sleeper.barrier(kAway);
        sleeper.barrier(kAway);
        EXPECT_TRUE(becomes_readable(sleeper.worker(), kPatience));
        sleeper.barrier(kAway);
        sleeper.receive();
      },
      [](Side& sender) {
        const Link link = sender.connect();
        link.send_number(0);
        link.flush();
        sender.barrier();
        sender.barrier(kAway);
        link.send_number(1);
        sender.barrier(kAway);
        sender.barrier(kAway);
      });
}

TEST_F(Api, ArmIsBusyWhileThereIsWork) {
  run([](Side& side) {
    side.listen();
    const Link link = side.connect();
    Request request([](weft_status_t) { return WEFT_OK; });
    arm_when_idle(side);
    link.send_number(0);
    expect_status(weft_worker_arm(side.worker()), WEFT_BUSY);

    arm_when_idle(side);
    expect_ok(weft_pending_add(link, &request));
    EXPECT_TRUE(becomes_readable(side.worker(), kPatience));
    expect_status(weft_worker_arm(side.worker()), WEFT_BUSY);
    arm_when_idle(side);
  });
}

TEST_F(Api, AWaitTriesItsConditionFirstAndTimesOutNoSoonerThanAsked) {
  run([](Side& side) {
    side.listen();
    side.connect().send_number(0);
    expect_ok(wait_for(side.worker(), 0ns, [] { return true; }));
    EXPECT_EQ(side.unread(), 0U);
    side.settle();
    for (const std::chrono::nanoseconds timeout : {0ms, 1ms, 20ms}) {
      const auto start = Clock::now();
      expect_error(wait_for(side.worker(), timeout, [] { return false; }), WEFT_ERR_TIMED_OUT);
      EXPECT_GE((Clock::now() - start).count(), timeout.count());
    }
  });
}

TEST_F(Api, AWaitWithNoConditionEndsOnceAnythingHasHappened) {
  run([](Side& side) {
    side.listen();
    side.connect().send_number(0);
    while (side.unread() == 0) expect_ok(weft_worker_wait(side.worker(), nullptr, nullptr, WEFT_FOREVER));
    side.settle();
    expect_status(weft_worker_wait(side.worker(), nullptr, nullptr, 1'000'000), WEFT_ERR_TIMED_OUT);
  });
}

TEST_F(Api, ACallbackCannotWaitUnlessItsConditionHolds) {
  run([](Side& side) {
    bool handled = false;
    side.handle(kId, [&](const weft_message_t&) {
      expect_ok(wait_for(side.worker(), kPatience, [] { return true; }));
      expect_error(wait_for(side.worker(), kPatience, [] { return false; }), WEFT_ERR_INVALID, {"callback"});
      expect_error(weft_worker_wait(side.worker(), nullptr, nullptr, WEFT_FOREVER), WEFT_ERR_INVALID);
      handled = true;
    });
    side.connect().send_number(0);
    side.until([&] { return handled; });
  });
}

TEST_F(Api, ASignalCountsAsWorkUntilAProgressCallHasSeenIt) {
  run([](Side& side) {
    expect_ok(weft_worker_signal(side.worker()));
    expect_ok(weft_worker_wait(side.worker(), nullptr, nullptr, kPatience.count()));
    side.settle();
    expect_ok(weft_worker_signal(side.worker()));
    for (int i = 0; i < 2; ++i) expect_status(weft_worker_arm(side.worker()), WEFT_BUSY);
    EXPECT_GT(weft_worker_progress(side.worker()), 0U);
    arm_when_idle(side);
  });
}

TEST_F(Api, AnyThreadCanWakeASleeperInAnyMode) {
  for (const auto mode : {WEFT_THREAD_SINGLE, WEFT_THREAD_SERIALIZED, WEFT_THREAD_MULTI}) {
    use(mode);
    run([](Side& side) {
      for (int round = 0; round < 100; ++round) {
        std::atomic<bool> flag = false;
        const std::jthread waker([&] {
          spin_for(round * round * 100ns);
          flag = true;
          expect_ok(weft_worker_signal(side.worker()));
        });
        kWaysToSleep[round % 2](side, [&] { return flag.load(); });
      }
    });
  }
}

TEST_F(Api, ASignalHandlerCanWakeASleeper) {
  static std::atomic<weft_worker_t*> worker;
  static std::atomic<bool> rang;
  run([](Side& side) {
    worker = side.worker();
    std::signal(SIGUSR1, [](int) {
      rang = true;
      weft_worker_signal(worker);  // NOLINT(bugprone-signal-handler): that this is safe is the promise
    });
    // Raised on another thread, so that the sleep is not simply interrupted.
    const std::jthread ringer([] {
      nap(10ms);
      std::raise(SIGUSR1);
    });
    side.sleep_until([] { return rang.load(); });
  });
}

TEST_F(Api, AWaitThatTimesOutLeavesAnotherCallersArmInPlace) {
  use(WEFT_THREAD_MULTI);
  run([](Side& side) {
    const Link link = side.connect();
    side.settle();
    side.until([&] { return weft_worker_arm(side.worker()) == WEFT_OK; });
    expect_status(wait_for(side.worker(), 50ms, [] { return false; }), WEFT_ERR_TIMED_OUT);

    bool called = false;
    Request request([&](weft_status_t) { return called = true, WEFT_OK; });
    expect_ok(weft_pending_add(link, &request));
    pollfd worker{.fd = query(weft_worker_query, side.worker()).fd, .events = POLLIN, .revents = 0};
    EXPECT_EQ(poll(&worker, 1, 0), 1);
    side.until([&] { return called; });
  });
}

}  // namespace
}  // namespace weft::test
