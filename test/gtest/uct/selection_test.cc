// A worker with shm and tcp: what it chooses, the sockets that it opens, and what it tells of itself.
#include <poll.h>
#include <sched.h>

#include "support/confinement.h"
#include "support/harness.h"
#include "support/node.h"
#include "support/usage.h"

namespace weft::test {
namespace {

// Unlike Side::connect, it takes whichever transport the library chooses.
Link connect_anyhow(Side& side, int rank) {
  weft_endpoint_t* endpoint = nullptr;
  expect_ok(weft_connect(side.worker(), side.address(rank).data(), side.address(rank).size(), nullptr, &endpoint));
  return {side, endpoint};
}

std::string path_of(const Link& link) { return query(weft_endpoint_query, link).path; }

TEST_F(Tcp, SharedMemoryIsPreferredAndEachEndpointSaysWhatItPassedOver) {
  set("WEFT_TLS=sm,tcp");
  set_for(2, "WEFT_TLS=tcp");
  set_for(3, "WEFT_TLS=self");
  run_star(
      [](Side& hub) {
        const Link local = connect_anyhow(hub, 1);
        local.send_number(0);
        local.flush();
        EXPECT_TRUE(path_of(local).starts_with("shm/memory, the best")) << path_of(local);
        EXPECT_TRUE(connected_ports().empty());

        const Link remote = connect_anyhow(hub, 2);
        remote.send_number(0);
        EXPECT_TRUE(path_of(remote).starts_with("tcp/lo, the best")) << path_of(remote);
        expect_words(path_of(remote), {"passed over", "shm/memory: the peer does not use shm"});

        weft_endpoint_t* endpoint = nullptr;
        expect_error(weft_connect(hub.worker(), hub.address(3).data(), hub.address(3).size(), nullptr, &endpoint),
                     WEFT_ERR_UNREACHABLE,
                     {"self/memory: ", "shm/memory: the peer does not use shm", "tcp/lo: the peer does not use tcp"});
      },
      3,
      [](Side& spoke) {
        spoke.listen();
        if (spoke.rank() != 3) spoke.receive_numbers(1);
      });
}

TEST_F(Api, SharedMemoryAloneOpensNoPortAndTheDebugLogGivesAnEndpointsPath) {
  set("WEFT_TLS=sm");
  set("WEFT_LOG_LEVEL=debug");
  run_each(2, [](Side& side) {
    const std::string path = path_of(side.connect());
    expect_words(logged_text(), {path});
    EXPECT_TRUE(listening_ports().empty());
  });
}

// One peer answers at a time, so that a wake-up from the other cannot hide a lost one.
TEST_F(Tcp, OneDescriptorWakesAWorkerForBothShmAndTcp) {
  set_for(0, "WEFT_TLS=sm,tcp");
  set_for(1, "WEFT_TLS=sm");
  run_star(
      [](Side& sleeper) {
        sleeper.listen(kReplyId);
        const Link links[] = {connect_anyhow(sleeper, 1), connect_anyhow(sleeper, 2)};
        EXPECT_TRUE(path_of(links[0]).starts_with("shm") && path_of(links[1]).starts_with("tcp"));
        pollfd descriptor = {query(weft_worker_query, sleeper.worker()).fd, POLLIN, 0};
        for (std::uint64_t turn = 0; turn < 300; ++turn) {
          links[turn % 3 / 2].send_number(turn);
          while (sleeper.unread(kReplyId) == 0) {
            if (weft_worker_arm(sleeper.worker()) == WEFT_OK && poll(&descriptor, 1, kPatience / 1ms) != 1)
              fail("a wake-up was lost");
            weft_worker_progress(sleeper.worker());
          }
          expect_bytes(sleeper.receive(kReplyId), bytes_of(turn));
        }
      },
      2,
      [](Side& peer) {
        peer.handle(kId, [&peer](const weft_message_t& message) {
          nap(value_in<std::uint64_t>(data_of(message)) % 50 * 2us);
          Link(peer, message.reply).send_or_queue(data_of(message), kReplyId);
        });
      });
}

TEST_F(Tcp, PeersThatConnectToEachOtherAtOnceEndWithOneSocket) {
  for (int round = 0; round < 20; ++round) {
    const Shared<std::atomic<int>> ready;
    run_each(2, [&](Side& side) {
      side.listen();
      const Link link = side.connect();
      for (++*ready; *ready < 2;) continue;
      for (std::uint64_t number = 0; number < 10; ++number) link.send_number(number);
      side.receive_numbers(10);
      link.flush();
      side.barrier();
      side.until([] { return connected_ports().size() == 1; });
    });
  }
}

TEST_F(Tcp, TheRestOfABurstIsSentThoughTheSenderNeverCallsAgain) {
  constexpr std::uint64_t kBurst = 100;
  for (const weft_thread_mode_t mode : {WEFT_THREAD_SINGLE, WEFT_THREAD_SERIALIZED, WEFT_THREAD_MULTI}) {
    use(mode);
    run(
        [](Side& sender) {
          const Link link = sender.connect();
          for (const unsigned flags : {0U, 0U, unsigned{WEFT_MORE}}) {
            for (std::uint64_t number = 0; number < kBurst; ++number)
              expect_ok(link.try_send(kShort, bytes_of(number), kId, flags));
            sender.barrier(kAway);
          }
        },
        [](Side& receiver) {
          receiver.listen();
          for (int burst = 0; burst < 3; ++burst) {
            receiver.receive_numbers(kBurst);
            receiver.barrier();
          }
        });
  }
}

TEST_F(Tcp, WorkersListenInsideThePortRangeAndOneTooManyIsToldToWidenIt) {
  set("WEFT_TCP_PORT_RANGE=50000-50002");
  prepare([](int) { enter_namespaces(CLONE_NEWNET); });
  run([](Side& side) {
    const Node second(side.context(), WEFT_THREAD_SINGLE, nullptr);
    Node third(side.context(), WEFT_THREAD_SINGLE, nullptr);
    const std::vector<int> whole_range = {50000, 50001, 50002};
    EXPECT_TRUE(listening_ports() == whole_range);
    weft_worker_t* worker = nullptr;
    expect_error(weft_worker_create(side.context(), nullptr, &worker), WEFT_ERR_SYSTEM,
                 {"50000", "50002", "WEFT_TCP_PORT_RANGE"});

    // A port is free again at once, though it has just had a connection.
    const Bytes address = address_of(third.worker());
    weft_endpoint_t* endpoint = nullptr;
    expect_ok(weft_connect(side.worker(), address.data(), address.size(), nullptr, &endpoint));
    Link(side, endpoint).send_number(0);
    side.until([&] { return occurrences(description_of(side.worker()), "its socket") == 1; });
    third.destroy_worker();
    side.next_failure();
    const Node fourth(side.context(), WEFT_THREAD_SINGLE, nullptr);
    EXPECT_TRUE(listening_ports() == whole_range);
  });
}

std::string name_of_worker(std::uint64_t id) {
  char name[32];
  std::snprintf(name, sizeof name, "worker %016llx", static_cast<unsigned long long>(id));
  return name;
}

TEST_P(EveryTransport, ADescriptionSaysWhatAnEndpointHasQueuedAndWhatItWaitsFor) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        const std::string heading =
            "endpoint to " + name_of_worker(sender.worker_id()) + " over " + sender.path().transport;
        expect_words(description_of(sender.worker()), {heading, "nothing is queued"});

        static_cast<void>(link.fill());
        Tracker flush;
        sender.start(flush, [&](auto* done) { return weft_endpoint_flush(link, 0, done); });
        Request request([](weft_status_t) { return WEFT_OK; });
        expect_ok(weft_pending_add(link, &request));
        expect_words(description_of(sender.worker()), {heading, "a flush", "waits for", "1 pending request"});

        sender.barrier(kAway);
        sender.await(flush);
        sender.until([&] { return occurrences(description_of(sender.worker()), "nothing is queued") == 1; });
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.barrier(kAway);
      });
}

TEST_P(EveryTransport, AStallIsLoggedOnceWhileTheApplicationIsAway) {
  set("WEFT_STALL_WARNING=40ms");
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        link.send_number(0);
        nap(150ms);
        EXPECT_EQ(logged_text(), "") << "nothing waits yet";

        Tracker flush;
        sender.start(flush, [&](auto* done) { return weft_endpoint_flush(link, 0, done); });
        for (const auto deadline = Clock::now() + kPatience; logged_text().empty() && Clock::now() < deadline;)
          nap(5ms);
        nap(200ms);
        expect_words(logged_text(),
                     {"no progress", name_of_worker(sender.worker_id()), sender.path().transport, "a flush"});
        EXPECT_EQ(occurrences(logged_text(), "\n"), 1U);
        sender.barrier(kAway);
        sender.await(flush);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.barrier(kAway);
      });
}

}  // namespace
}  // namespace weft::test
