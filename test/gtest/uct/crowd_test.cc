// Many peers and few resources: descriptors, cores, and peers that come and go.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <numeric>

#include "support/confinement.h"
#include "support/harness.h"
#include "support/node.h"
#include "support/usage.h"

namespace weft::test {
namespace {

// Peers that come and go overlap, as each spends most of its life waiting for the kernel.
constexpr int kAtOnce = 10;

// One more worker of a side's context, which connects to a peer and stays until it is destroyed.
class Visitor {
 public:
  Visitor(Side& side, const Bytes& address) : node_(side.context(), WEFT_THREAD_SINGLE, nullptr) {
    note(weft_connect(node_.worker(), address.data(), address.size(), nullptr, &endpoint_));
    const std::uint64_t word = 0;
    perform([&](auto*) { return weft_am_short(endpoint_, kId, &word, sizeof word, 0); });
    perform([&](auto* done) { return weft_endpoint_flush(endpoint_, 0, done); });
  }

  void get(const Bytes& key, Buffer buffer) {
    weft_rkey_t* rkey = nullptr;
    expect_ok(weft_rkey_unpack(endpoint_, key.data(), key.size(), &rkey));
    const std::uint64_t address = query(weft_rkey_query, rkey).address;
    perform(
        [&](auto* done) { return weft_get_short(endpoint_, buffer.data(), buffer.size(), address, rkey, 0, done); });
  }

  void expect_served(Where where = {}) const {
    if (status != WEFT_OK) fail("a visitor was turned away: " + message, where);
  }

  // The first error.
  weft_status_t status = WEFT_OK;
  std::string message;

 private:
  void note(weft_status_t result) {
    if (status != WEFT_OK || result >= WEFT_OK) return;
    status = result;
    message = weft_last_error();
  }

  void perform(Side::Operation operation) {
    if (status != WEFT_OK) return;
    Tracker tracker;
    tracker.on_call = [&] { note(tracker.status()); };
    weft_status_t result = WEFT_OK;
    expect_ok(wait_for(node_.worker(), kPatience, [&] { return (result = operation(&tracker)) != WEFT_NO_RESOURCE; }));
    note(tracker.track(result));
    expect_ok(wait_for(node_.worker(), kPatience, [&] { return tracker.done(); }));
  }

  Node node_;
  weft_endpoint_t* endpoint_ = nullptr;
};

// Waits a while for what never comes.
void expect_idle_until(Side& side, Condition never) {
  const auto before = processor_time();
  expect_status(wait_for(side.worker(), 200ms, never), WEFT_ERR_TIMED_OUT);
  EXPECT_LT((processor_time() - before) / 1ms, 25);
}

void await_solitude(Side& side) {
  side.until([&] { return occurrences(description_of(side.worker()), " 0 endpoints") == 1; });
  side.settle();
}

std::size_t open_descriptors() { return names_in("/proc/self/fd").size(); }

TEST_P(EveryTransportWithSockets, PeersPastTheDescriptorLimitAreToldItAndAreServedOnceOthersLeave) {
  constexpr int kPeers = 200;
  run(
      [](Side& server) {
        server.handle(kId, [](const weft_message_t&) {});
        server.barrier();  // UBSan needs descriptors the first time that it meets a class, so there is a rehearsal.
        await_solitude(server);
        const std::size_t usual = limit_descriptors(64);
        server.barrier();
        server.barrier();
        expect_idle_until(server, [] { return false; });
        EXPECT_LE(occurrences(logged_text(), "\n"), 2U) << "it warns for each peer";
        server.barrier();
        server.barrier();
        limit_descriptors(usual);
      },
      [](Side& crowd) {
        limit_descriptors(32 * kPeers);
        Visitor(crowd, crowd.address()).expect_served();
        crowd.barrier();
        crowd.barrier();
        std::list<Visitor> visitors;
        int served = 0;
        for (int i = 0; i < kPeers; ++i) {
          const Visitor& visitor = visitors.emplace_back(crowd, crowd.address());
          served += visitor.status == WEFT_OK ? 1 : 0;
          if (visitor.status != WEFT_OK) expect_words(visitor.message, {"descriptor limit is 64", "ulimit -n"});
        }
        EXPECT_GE(served, 5);
        EXPECT_LT(served, 64);
        crowd.barrier();
        crowd.barrier();
        visitors.clear();
        crowd.until([&] { return Visitor(crowd, crowd.address()).status == WEFT_OK; });
        crowd.barrier();
      });
}

TEST_P(EveryTransportWithSockets, ConnectingPastTheDescriptorLimitNamesItAndWorksAgainLater) {
  run(
      [](Side& client) {
        Visitor(client, client.address()).expect_served();
        const std::size_t usual = limit_descriptors(3);
        weft_endpoint_t* endpoint = nullptr;
        weft_status_t status =
            weft_connect(client.worker(), client.address().data(), client.address().size(), nullptr, &endpoint);
        std::string message = weft_last_error();
        if (status == WEFT_OK) {  // It connects on first use.
          static_cast<void>(Link(client, endpoint).try_send(kShort, {}));
          expect_ok(wait_for(client.worker(), kPatience, [&] { return client.untaken_failures() > 0; }));
          const Failure failure = client.next_failure();
          status = failure.status;
          message = failure.message;
        }
        limit_descriptors(usual);
        expect_status(status, WEFT_ERR_SYSTEM);
        expect_words(message, {"descriptor limit is 3", "ulimit -n"});
        const Link link = client.connect();
        link.send_number(0);
        link.flush();
      },
      [](Side& server) { server.listen(); });
}

TEST_P(Verbs, PeersTakeNoDescriptors) {
  run(
      [](Side& server) {
        server.handle(kId, [](const weft_message_t&) {});
        server.barrier();
        const std::size_t with_one = open_descriptors();
        server.barrier();
        server.barrier();
        EXPECT_EQ(open_descriptors(), with_one);
        server.barrier();
      },
      [](Side& crowd) {
        std::list<Visitor> visitors;
        visitors.emplace_back(crowd, crowd.address()).expect_served();
        crowd.barrier();
        crowd.barrier();
        for (int i = 0; i < 20; ++i) visitors.emplace_back(crowd, crowd.address()).expect_served();
        crowd.barrier();
        crowd.barrier();
      });
}

// Under a sanitizer the heap reads as constant, and leaks are the sanitizer's to find.
struct Holdings {
  std::size_t descriptors = open_descriptors();
  std::size_t segments = occurrences(text_of_file("/proc/self/maps"), "memfd:");
  std::size_t heap = mallinfo2().uordblks;
  std::size_t resident = is_sanitized() ? 0 : resident_bytes();
};

TEST_P(EveryTransport, ThousandsOfShortLivedPeersLeaveMemoryDescriptorsAndKeysAsTheyWere) {
  const int peers = is_sanitized() ? 500 : 5000;
  constexpr int kWarmUp = 100;
  const std::size_t providers_share = path().is("ofi") ? 256 * peers : 0;  // libfabric 2's tcp never forgets an address
  const auto holdings_once_alone = [](Side& side) {
    side.barrier();
    await_solitude(side);
    const Holdings holdings;
    side.barrier();
    return holdings;
  };
  run_each(2, [&](Side& side) {
    const bool is_server = side.rank() == 0;
    side.handle(kId, [](const weft_message_t&) {});
    if (is_server) side.expose(pattern(8, 1));
    const Bytes key = is_server ? Bytes() : side.hear_bytes();
    const auto visit = [&](int count) {
      Side::in_threads(is_server ? 0 : kAtOnce, [&](int) {
        for (int i = 0; i < count / kAtOnce; ++i) {
          Visitor visitor(side, side.address());
          Bytes word(8);
          visitor.expect_served();
          visitor.get(key, word);
          expect_bytes(word, pattern(8, 1));
        }
      });
    };
    visit(kWarmUp);
    const Holdings before = holdings_once_alone(side);
    visit(peers);
    const Holdings after = holdings_once_alone(side);
    // This keeps the heap's high-water mark, to which each of libfabric's endpoints adds tens of megabytes.
    if (is_server || !side.path().is("ofi")) {
      EXPECT_LT(after.resident, before.resident + 2 * kMiB);
    }
    // The record of a peer lasts until the worker's next tick.
    side.until([&] {
      const Holdings now;
      return now.descriptors <= before.descriptors && now.segments <= before.segments &&
             now.heap < before.heap + 128 * kKiB + providers_share;
    });
  });
}

TEST_P(EveryTransport, EachOfAThousandProcessesSendsFlushesClosesAndExitsAndASlowReceiverGetsItAll) {
  constexpr int kMostSenders = 1000;
  const int senders = is_sanitized() ? kMostSenders / 10 : kMostSenders;
  struct Noticeboard {
    std::array<std::uint8_t, WEFT_ADDRESS_MAX> address;
    std::atomic<bool> has_address;
    std::array<std::atomic<bool>, kMostSenders> handled;
  };
  const Shared<Noticeboard> board;
  const auto message_of = [](int sender) {
    Bytes message = pattern(sender % 2 == 0 ? 8 : 40 * kKiB, sender);
    overwrite(message, bytes_of(sender));
    return message;
  };

  const auto receive_slowly = [&](Side& receiver) {
    int handled = 0;
    receiver.handle(kId, [&](const weft_message_t& message) {
      nap(200us);
      const int sender = value_in<int>(data_of(message));
      expect_bytes(data_of(message), message_of(sender));
      EXPECT_FALSE(board->handled.at(sender).exchange(true));
      ++handled;
    });
    overwrite(board->address, receiver.address());
    board->has_address = true;
    for (int count = 1; count <= senders; ++count) receiver.until([&] { return handled >= count; });
    await_solitude(receiver);
    EXPECT_EQ(logged_text(), "");
  };
  const auto send_and_exit = [&](Side& sender, int number) {
    weft_endpoint_t* endpoint = nullptr;
    expect_ok(weft_connect(sender.worker(), board->address.data(), board->address.size(), nullptr, &endpoint));
    const Link link(sender, endpoint);
    link.send(kZcopy, message_of(number));
    link.flush();
    EXPECT_TRUE(board->handled.at(number));
    link.close();
    _exit(0);
  };
  run_processes(kAtOnce + 1, [&](int index) {
    if (index == kAtOnce) return play_here(receive_slowly);
    while (!board->has_address) nap(1ms);
    for (int number = index; number < senders; number += kAtOnce)
      run_process([&] { play_here([&](Side& sender) { send_and_exit(sender, number); }); });
  });
}

TEST_P(EveryPathBetweenProcesses, ASenderThatWaitsOnlyForRoomUsesNoProcessorAndMissesNoWakeUp) {
  constexpr std::uint64_t kCount = 1000;
  set("WEFT_MESSAGE_WINDOW=1k");
  set("WEFT_SPIN_TIME=2us");
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        static_cast<void>(link.fill());
        // A short queue takes the first credit a little at a time, which is work and not waiting.
        const auto is_taken = [&] { return link.try_send(kShort, {}) == WEFT_OK; };
        while (wait_for(sender.worker(), 100ms, is_taken) == WEFT_OK) continue;
        expect_idle_until(sender, [&] {
          while (is_taken()) continue;
          return false;
        });
        sender.barrier();
        for (std::uint64_t i = 0; i < kCount; ++i)
          sender.sleep_until([&] { return link.try_send(kShort, pattern(400, i), kReplyId) == WEFT_OK; });
      },
      [](Side& receiver) {
        std::uint64_t received = 0;
        receiver.listen();
        receiver.handle(kReplyId, [&](const weft_message_t& message) {
          expect_bytes(data_of(message), pattern(400, received++));
          // Pauses of every length up to 30 us move the credit across each step of the sender's falling asleep.
          for (const auto end = Clock::now() + received * 7919 % 30000 * 1ns; Clock::now() < end;) continue;
        });
        receiver.barrier(kAway);
        receiver.until([&] { return received == kCount; });
      });
}

// The mean, less the dearest twentieth. A process is charged for the time that a host stops its virtual CPU.
std::chrono::nanoseconds usual_cost(int times, Call<void()> work) {
  std::vector<std::chrono::nanoseconds> costs;
  for (int turn = 0; turn < times; ++turn) {
    const auto before = processor_time();
    work();
    costs.push_back(processor_time() - before);
  }
  std::ranges::sort(costs);
  costs.resize(costs.size() * 19 / 20);
  return std::reduce(costs.begin(), costs.end()) / costs.size();
}

std::chrono::nanoseconds cost_of_idle_poll(const Side& side) {
  constexpr int kPolls = 200;
  const auto poll_many = [&] {
    for (int poll = 0; poll < kPolls; ++poll) weft_worker_progress(side.worker());
  };
  return usual_cost(5, poll_many) / kPolls;
}

// A token goes round. A waiter that kept its core would burn a time slice, a millisecond or more, at each step.
TEST_P(EveryTransport, RanksThatOutnumberTheirCoresSpendMicrosecondsOnAMessage) {
  constexpr int kLaps = 100;
  struct Crowding {
    int ranks;
    int cores;
    std::chrono::microseconds allowance;  // With two cores, a waiter may spin on one while the token is on the other.
  };
  for (const Crowding crowding : {Crowding{2, 1, 100us}, Crowding{8, 2, 500us}}) {
    prepare([&](int) { limit_cores(crowding.cores); });
    run_each(crowding.ranks, [&](Side& side) {
      side.listen();
      const Link next = side.connect((side.rank() + 1) % crowding.ranks);
      int polls = 0;
      const auto has_token = [&] { return ++polls, side.unread() > 0; };
      const auto go_round = [&] {
        if (side.rank() == 0) next.send_number(0);
        side.sleep_until(has_token);
        side.receive_numbers(1);
        if (side.rank() != 0) next.send_number(0);
      };
      go_round();
      go_round();
      polls = 0;
      const auto in_all = usual_cost(kLaps, go_round);
      side.barrier();
      const auto in_polls = polls * cost_of_idle_poll(side) / kLaps;
      if (!side.path().is_verbs()) {
        EXPECT_LT(in_all / 1us, (is_sanitized() ? 1000us : crowding.allowance) / 1us);
        return;
      }
      // In the guest each instruction is emulated, at a speed that depends on the host. The work on one packet can take
      // as long as a time slice, which is 4 ms, so only the polls tell a waiter that keeps its core.
      EXPECT_LT(in_polls / 1us, 1000);
    });
  }
}

TEST_F(Api, APeerThatDoesNotProgressCannotTakeEveryBulkBuffer) {
  set("WEFT_SHM_BULK_BUFFERS=32");
  const Bytes message = pattern(8 * kKiB, 1);
  run_star(
      [&](Side& hub) {
        hub.barrier();
        for (int endpoint = 0; endpoint < 8; ++endpoint) {
          const Link link = hub.connect(1);
          while (link.try_send(kShort, message) == WEFT_OK) {
          }
        }
        hub.connect(2).send(kShort, message);
        hub.barrier();
      },
      2,
      [&](Side& spoke) {
        const bool is_away = spoke.rank() == 1;
        spoke.listen();
        spoke.barrier(is_away ? kAway : kProgressing);
        if (!is_away) expect_bytes(spoke.receive(), message);
        spoke.barrier(is_away ? kAway : kProgressing);
      });
}

}  // namespace
}  // namespace weft::test
