// The three thread modes.
#include <unistd.h>

#include <mutex>
#include <thread>

#include "support/harness.h"

namespace weft::test {
namespace {

void await_flag(const std::atomic<bool>& flag, Where where = {}) {
  for (const auto deadline = Clock::now() + kPatience; !flag; nap(100us)) {
    if (Clock::now() > deadline) fail("another thread is stuck", where);
  }
}

// Counts messages that hold a thread's index and then its numbers from 0 up. It takes no lock, as handlers run one at
// a time.
class NumberedStreams {
 public:
  struct Message {
    std::uint64_t stream;
    std::uint64_t number;
  };

  NumberedStreams(Side& receiver, int streams) : next_(streams) {
    receiver.handle(kId, [this](const weft_message_t& message) {
      EXPECT_EQ(running_.fetch_add(1, std::memory_order_relaxed), 0);
      const auto got = value_in<Message>(data_of(message));
      EXPECT_EQ(got.number, next_.at(got.stream)++);
      running_.fetch_sub(1, std::memory_order_relaxed);
      ++total;
    });
  }

  std::atomic<std::uint64_t> total = 0;

 private:
  std::vector<std::uint64_t> next_;
  std::atomic<int> running_ = 0;
};

TEST_P(EveryPath, ThirtyTwoThreadsPutFlushAndProgressOnOneWorker) {
  constexpr int kThreads = 32;
  constexpr int kRounds = 30;
  constexpr std::size_t kSlot = 40 * kKiB;
  const auto data_for = [](int thread, int round) {
    return pattern(round % 3 == kZcopy ? kSlot : 128, thread * kRounds + round);
  };
  use(WEFT_THREAD_MULTI);
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        Side::in_threads(kThreads, [&](int thread) {
          for (int round = 0; round < kRounds; ++round) {
            const Bytes data = data_for(thread, round);
            remote.put(kLayouts[round % 3], data, thread * kSlot);
            remote.post(kAddOne, kThreads * kSlot);
            weft_worker_progress(initiator.worker());
            initiator.complete([&](auto* done) {
              return round % 2 == 0 ? weft_endpoint_flush(remote, 0, done)
                                    : weft_worker_flush(initiator.worker(), 0, done);
            });
            expect_bytes(remote.get(kLayouts[round % 3], data.size(), thread * kSlot), data);
          }
        });
        initiator.barrier();
      },
      [&](Side& target) {
        const Region& region = target.expose(kThreads * kSlot + 8);
        target.barrier();
        for (int thread = 0; thread < kThreads; ++thread) {
          expect_bytes(region.bytes.subspan(thread * kSlot, kSlot), data_for(thread, kRounds - 1));
        }
        EXPECT_EQ(value_in<std::uint64_t>(region.bytes.last(8)), std::uint64_t{kThreads} * kRounds);
      });
}

TEST_P(EveryPath, ThreadsThatShareAnEndpointKeepTheirOrderAndHandlersRunOneAtATime) {
  constexpr int kThreads = 8;
  constexpr std::uint64_t kEach = 1500;
  use(WEFT_THREAD_MULTI);
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        sender.barrier();
        Side::in_threads(kThreads, [&](std::uint64_t thread) {
          for (std::uint64_t number = 0; number < kEach; ++number) {
            link.send(kLayouts[number % 3], bytes_of(NumberedStreams::Message{thread, number}));
          }
        });
      },
      [&](Side& receiver) {
        const NumberedStreams streams(receiver, kThreads);
        receiver.barrier();
        // Each thread must wake for the last message, whichever of them handles it.
        Side::in_threads(4, [&](int) { receiver.until([&] { return streams.total == kThreads * kEach; }); });
      });
}

TEST_P(EveryPath, ThreadsOfASerializedWorkerTakeTurnsUnderTheCallersLock) {
  constexpr int kThreads = 4;
  constexpr std::uint64_t kEach = 200;
  use(WEFT_THREAD_SERIALIZED);
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        std::mutex turn;
        std::uint64_t tickets = 0;
        Side::in_threads(kThreads, [&](std::uint64_t thread) {
          for (std::uint64_t number = 0; number < kEach; ++number, std::this_thread::yield()) {
            const std::lock_guard lock(turn);
            remote.send(kShort, bytes_of(NumberedStreams::Message{thread, number}));
            EXPECT_EQ(remote.fetch(kAddOne), tickets++);
          }
        });
        EXPECT_EQ(logged_text(), "");
      },
      [&](Side& target) {
        const NumberedStreams streams(target, kThreads);
        target.expose(8);
        target.until([&] { return streams.total == kThreads * kEach; });
      });
}

TEST_P(EveryPath, ThreadsConnectRegisterAndCloseAtOnce) {
  constexpr int kThreads = 6;
  constexpr int kRounds = 15;
  use(WEFT_THREAD_MULTI);
  run(
      [&](Side& initiator) {
        const Bytes key = initiator.hear_bytes();
        Side::in_threads(kThreads, [&](int) {
          for (int round = 0; round < kRounds; ++round) {
            weft_memory_t* memory = nullptr;
            expect_ok(weft_memory_allocate(initiator.context(), 8, nullptr, &memory));
            const Remote remote = initiator.connect().unpack(key);
            void* result = query(weft_memory_query, memory).address;
            initiator.complete([&](auto* done) { return remote.try_fetch(kAddOne, result, 0, done); });
            remote.close(round % 2 == 0 ? WEFT_CLOSE_FORCE : 0);
            expect_ok(weft_rkey_release(remote.rkey));
            expect_ok(weft_memory_release(memory));
          }
        });
        EXPECT_EQ(initiator.connect().unpack(key).fetch(kAddOne), std::uint64_t{kThreads} * kRounds);
      },
      [](Side& target) { target.expose(8); });
}

TEST_P(EveryPath, AFlushFinishesThoughOtherThreadsKeepPosting) {
  use(WEFT_THREAD_MULTI);
  set("WEFT_MESSAGE_WINDOW=64k");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        std::atomic<bool> flushed = false;
        std::atomic<bool> posting = false;
        Side::in_threads(3, [&](int thread) {
          while (thread > 0 && !flushed) {
            thread == 1 ? remote.send_number(0) : remote.post(kAddOne);
            posting = true;
          }
          if (thread > 0) return;
          await_flag(posting);
          for (int round = 0; round < 5; ++round) {
            remote.flush();
            initiator.complete([&](auto* done) { return weft_worker_flush(initiator.worker(), 0, done); });
          }
          flushed = true;
        });
      },
      [](Side& target) {
        target.handle(kId, [](const weft_message_t&) {});
        target.expose(8);
      });
}

TEST_P(EveryPath, WorkersOfOneContextEachRunOnTheirOwnThread) {
  constexpr int kWorkers = 4;
  constexpr std::uint64_t kRequests = 1000;
  // Only a shared worker can reach another side over self.
  if (all_paths()[GetParam()].sharing == Sharing::kNothing) share(Sharing::kContext);
  run_each(kWorkers, [&](Side& side) {
    side.echo();
    const Link link = side.connect_counting_replies();
    for (std::uint64_t number = 0; number < kRequests; ++number) link.send_number(number);
    side.until([&] { return link.replies() == kRequests; });
  });
}

TEST_F(Api, WhileOneThreadIsInACallbackOthersCanSendAndDoNotQueueUpToProgress) {
  use(WEFT_THREAD_MULTI);
  run([](Side& side) {
    std::atomic<bool> inside = false;
    std::atomic<bool> others_got_through = false;
    side.handle(kId, [&](const weft_message_t&) {
      inside = true;
      await_flag(others_got_through);
    });
    side.listen(kReplyId);
    const Link link = side.connect();
    link.send_number(0);
    Side::in_threads(2, [&](int thread) {
      if (thread == 0) return side.until([&] { return others_got_through.load(); });
      await_flag(inside);
      link.send_number(0, kReplyId);
      side.connect().close(WEFT_CLOSE_FORCE);
      EXPECT_EQ(weft_worker_progress(side.worker()), 0U);
      EXPECT_EQ(side.unread(kReplyId), 0U);
      others_got_through = true;
    });
    side.receive_numbers(1, kReplyId);
  });
}

TEST_F(Api, ASignalWakesEverySleeperOfAWorker) {
  use(WEFT_THREAD_MULTI);
  run([](Side& side) {
    std::atomic<bool> flag = false;
    Side::in_threads(5, [&](int thread) {
      if (thread > 0) return side.until([&] { return flag.load(); });
      nap(20ms);
      flag = true;
      expect_ok(weft_worker_signal(side.worker()));
    });
  });
}

TEST_F(Api, AnyThreadMayDescribeABusyWorkerAndUseItsContext) {
  run([](Side& side) {
    side.listen();
    std::atomic<bool> finished = false;
    const std::jthread onlooker([&] {
      for (int round = 0; round < 50; ++round) {
        char text[16 * kKiB];
        std::size_t length = sizeof text;
        expect_ok(weft_worker_describe(side.worker(), text, &length));
        weft_memory_t* memory = nullptr;
        expect_ok(weft_memory_register(side.context(), text, length, nullptr, &memory));
        expect_ok(weft_memory_release(memory));
      }
      finished = true;
    });
    while (!finished) {
      const Link link = side.connect();
      link.send_number(0);
      side.receive_numbers(1);
      link.close();
    }
    EXPECT_EQ(logged_text(), "");
  });
}

TEST_F(Api, EachThreadHasItsOwnLastError) {
  run([](Side& side) {
    expect_status(weft_worker_set_handler(side.worker(), 1234, nullptr, nullptr), WEFT_ERR_INVALID);
    Side::in_threads(1, [](int) { expect_error(weft_context_create(nullptr, nullptr), WEFT_ERR_INVALID); });
    expect_words(weft_last_error(), {"1234"});
  });
}

// In both breaches below, the first thread stands still meanwhile, so that no harm is done in any build.
void expect_breach_named_in_a_debug_build(pid_t first, pid_t second) {
  if (built_with("debug: yes")) {
    expect_words(logged_text(), {"thread", std::to_string(first), std::to_string(second)});
  } else {
    EXPECT_EQ(logged_text(), "");
  }
}

pid_t send_from_another_thread(const Link& link) {
  pid_t intruder = 0;
  Side::in_threads(1, [&](int) {
    intruder = gettid();
    link.try_send(kShort, {}, kReplyId);
  });
  return intruder;
}

TEST_F(Api, ADebugBuildNamesBothThreadsThatBreakSingleMode) {
  run([](Side& side) {
    side.listen(kReplyId);
    expect_breach_named_in_a_debug_build(gettid(), send_from_another_thread(side.connect()));
  });
}

TEST_F(Api, ADebugBuildNamesBothThreadsThatBreakSerializedMode) {
  use(WEFT_THREAD_SERIALIZED);
  run([](Side& side) {
    side.listen(kReplyId);
    const Link link = side.connect();
    pid_t intruder = 0;
    side.handle(kId, [&](const weft_message_t&) { intruder = send_from_another_thread(link); });
    link.send_number(0);
    side.until([&] { return intruder != 0; });
    expect_breach_named_in_a_debug_build(gettid(), intruder);
  });
}

}  // namespace
}  // namespace weft::test
