// Sleeping on queues and counters, and many threads in one domain.
#include <poll.h>

#include <atomic>
#include <future>
#include <thread>

#include "node.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

constexpr int kPatience = 30'000;  // milliseconds

// Long enough for a waiter to have gone to sleep.
void pause() { std::this_thread::sleep_for(30ms); }

double thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return double(time.tv_sec) + double(time.tv_nsec) * 1e-9;
}

ssize_t wait_for_entry(const Node& node, int timeout = kPatience) {
  fi_cq_tagged_entry entry{};
  return fi_cq_sread(node.cq.get(), &entry, 1, nullptr, timeout);
}

// Its waits are long, so a wake-up that is lost shows as one that has not ended.
template <class Result>
Result soon(std::future<Result>& waiter) {
  EXPECT_EQ(waiter.wait_for(20s), std::future_status::ready);
  return waiter.get();
}

template <class Body>
auto in_background(Body body) {
  auto waiter = std::async(std::launch::async, body);
  pause();
  return waiter;
}

class Waiting : public Pair {};

TEST_P(Waiting, EndsWithAMessageATimeoutOrASignalForEachWaitObject) {
  for (const fi_wait_obj kind : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
    open({.wait = kind});
    const double before = thread_cpu_seconds();
    EXPECT_EQ(wait_for_entry(*b, 100), -FI_EAGAIN);
    EXPECT_TRUE(kind == FI_WAIT_YIELD || thread_cpu_seconds() - before < 0.05) << "it did not sleep";

    MUST(fi_recv(b->ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
    auto waiter = in_background([&] { return wait_for_entry(*b); });
    while (fi_inject(a->ep, nullptr, 0, 0) == -FI_EAGAIN) a->progress();
    EXPECT_EQ(soon(waiter), 1);

    waiter = in_background([&] { return wait_for_entry(*b); });
    MUST(fi_cq_signal(b->cq.get()));
    EXPECT_EQ(soon(waiter), -FI_EAGAIN);
  }
  open();
  EXPECT_EQ(wait_for_entry(*b), -FI_EINVAL);
}

TEST_P(Waiting, OnTheDescriptorIsSafeAfterTryWait) {
  open({.wait = FI_WAIT_FD});
  pollfd watched = {.events = POLLIN};
  MUST(fi_control(&b->cq->fid, FI_GETWAIT, &watched.fd));
  fid_t queue = &b->cq->fid;
  for (int round = 0; round < 100; ++round) {
    MUST(fi_recv(b->ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
    until([&] { return fi_trywait(b->fabric.get(), &queue, 1) == 0 && poll(&watched, 1, 0) == 0; });
    while (fi_inject(a->ep, nullptr, 0, 0) == -FI_EAGAIN) a->progress();
    while (fi_trywait(b->fabric.get(), &queue, 1) == 0) ASSERT_EQ(poll(&watched, 1, kPatience), 1);
    next_good(*b);
  }
  MUST(fi_recv(b->ep, nullptr, 0, nullptr, 999, nullptr));
  EXPECT_EQ(fi_trywait(b->fabric.get(), &queue, 1), -FI_EAGAIN) << "an entry is waiting";
}

TEST_P(Waiting, OnACountersDescriptorIsRefusedOnceForEachChange) {
  open({.wait = FI_WAIT_UNSPEC, .counted = true});
  fid_cntr* counter = a->counters[Node::kWrites].get();
  fid_t handle = &counter->fid;
  fi_wait_obj kind = FI_WAIT_NONE;
  MUST(fi_control(handle, FI_GETWAITOBJ, &kind));
  EXPECT_EQ(kind, FI_WAIT_FD);
  pollfd watched = {.events = POLLIN};
  MUST(fi_control(handle, FI_GETWAIT, &watched.fd));
  until([&] { return fi_trywait(a->fabric.get(), &handle, 1) == 0; });
  MUST(fi_cntr_seterr(counter, 5));
  EXPECT_EQ(poll(&watched, 1, 0), 1);
  EXPECT_EQ(fi_trywait(a->fabric.get(), &handle, 1), -FI_EAGAIN);
  until([&] { return fi_trywait(a->fabric.get(), &handle, 1) == 0; });
  EXPECT_EQ(fi_cntr_readerr(counter), 5U);
}

TEST_P(Waiting, IsRefusedOnWhatHasNoDescriptor) {
  open({.wait = FI_WAIT_YIELD, .counted = true});
  for (fid_t handle : {&a->cq->fid, &a->counters[0]->fid}) {
    fi_wait_obj kind = FI_WAIT_NONE;
    MUST(fi_control(handle, FI_GETWAITOBJ, &kind));
    EXPECT_EQ(kind, FI_WAIT_YIELD);
    int descriptor = -1;
    EXPECT_EQ(fi_control(handle, FI_GETWAIT, &descriptor), -FI_ENODATA);
    EXPECT_EQ(fi_trywait(a->fabric.get(), &handle, 1), -FI_EINVAL);
  }
  for (fid_t handle : {&a->av->fid, fid_t{}}) EXPECT_EQ(fi_trywait(a->fabric.get(), &handle, 1), -FI_EINVAL);
}

TEST_P(Waiting, TellsTheSourceOfAMessage) {
  open({.wait = FI_WAIT_UNSPEC});
  MUST(fi_recv(b->ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
  post([&] { return fi_inject(a->ep, nullptr, 0, 0); });
  fi_cq_tagged_entry entry{};
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  until([&] { return fi_cq_sreadfrom(b->cq.get(), &entry, 1, &source, nullptr, 1) == 1; });
  EXPECT_EQ(source, 0U);
}

TEST_P(Waiting, ForACounterEndsAtEachThreadsThresholdOrAtAnError) {
  open({.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC, .counted = true});
  fid_cntr* counter = b->counters[Node::kReceives].get();
  EXPECT_EQ(fi_cntr_wait(counter, 1, 0), -FI_ETIMEDOUT);
  std::vector<std::future<int>> waiters;
  for (const uint64_t threshold : {3, 1, 2, 100}) {
    waiters.push_back(in_background([=] { return fi_cntr_wait(counter, threshold, kPatience); }));
  }
  MUST(fi_recv(b->ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
  while (fi_inject(a->ep, nullptr, 0, 0) == -FI_EAGAIN) a->progress();
  EXPECT_EQ(soon(waiters[1]), 0);
  MUST(fi_cntr_add(counter, 1));
  EXPECT_EQ(soon(waiters[2]), 0);
  MUST(fi_cntr_set(counter, 3));
  EXPECT_EQ(soon(waiters[0]), 0);
  MUST(fi_cntr_adderr(counter, 2));
  EXPECT_EQ(soon(waiters[3]), -FI_EAVAIL);
  EXPECT_EQ(std::pair(fi_cntr_read(counter), fi_cntr_readerr(counter)), std::pair(3UL, 2UL));
}

TEST_P(Waiting, ForACounterEndsOnceAtAnErrorThatCameBeforeIt) {
  open({.wait = FI_WAIT_UNSPEC, .counted = true});
  fid_cntr* counter = a->counters[Node::kWrites].get();
  constexpr fi_addr_t kNeverInserted = 7;
  MUST(fi_write(a->ep, "x", 1, nullptr, kNeverInserted, 0, 1, nullptr));
  EXPECT_EQ(fi_cntr_wait(counter, 1, 0), -FI_EAVAIL);
  EXPECT_EQ(fi_cntr_wait(counter, 1, 0), -FI_ETIMEDOUT);
  EXPECT_EQ(fi_cntr_readerr(counter), 1U);
}

TEST_P(Waiting, SeesWhatAnotherThreadStartsMeanwhile) {
  open({.threading = FI_THREAD_SAFE, .wait = FI_WAIT_FD});
  uint64_t word = 0;
  const Owned<fid_mr> region = b->expose(&word, 8, 1);
  auto target = in_background([&] { return wait_for_entry(*b); });
  const std::vector<std::function<ssize_t()>> calls = {
      [&] { return fi_send(a->ep, "x", 1, nullptr, 0, nullptr); },  // ends within the call
      [&] { return fi_write(a->ep, "x", 1, nullptr, 0, 0, 1, nullptr); },
      [&] { return fi_write(a->ep, "y", 1, nullptr, 0, 0, 1, nullptr); },  // needs a flush, and nothing else happens
  };
  for (const auto& call : calls) {
    auto waiter = in_background([&] { return wait_for_entry(*a); });
    while (call() == -FI_EAGAIN) std::this_thread::yield();
    EXPECT_EQ(soon(waiter), 1);
  }
  MUST(fi_cq_signal(b->cq.get()));
  soon(target);
}

// Each thread has its own tag and word. Whichever thread reads an entry passes it on through the context.
TEST_P(Waiting, ThreadsSendReceiveRegisterAndReadTheQueueAtOnce) {
  constexpr uint64_t kThreads = 4;
  constexpr uint64_t kRounds = 150;
  open({.threading = FI_THREAD_SAFE});
  const auto work = [&](const Node& node, uint64_t thread) {
    std::atomic<int> ended = 0;
    const auto finish = [&](int count) {
      while (ended < count) {
        const std::optional<Entry> entry = node.poll();
        if (!entry) continue;
        EXPECT_EQ(entry->err, 0) << entry->text;
        ++*static_cast<std::atomic<int>*>(entry->op_context);
      }
      ended = 0;
    };
    for (uint64_t round = 0; round < kRounds; ++round) {
      const Bytes data = pattern(round * round * 5, thread);
      Bytes buffer(data.size());
      uint64_t word = round;
      uint64_t old = 0;
      const Owned<fid_mr> region = node.expose(&word, 8, thread);
      const fi_addr_t self = node.insert(node.name());
      MUST(fi_trecv(node.ep, buffer.data(), buffer.size(), nullptr, 0, thread, 0, &ended));
      while (fi_tsend(node.ep, data.data(), data.size(), nullptr, 0, thread, &ended) == -FI_EAGAIN) continue;
      const auto square = [&] {
        return fi_fetch_atomic(node.ep, &word, 1, nullptr, &old, nullptr, self, 0, thread, FI_UINT64, FI_PROD, &ended);
      };
      while (square() == -FI_EAGAIN) continue;
      finish(3);
      EXPECT_TRUE(buffer == data && old == round && word == round * round);
    }
  };
  std::vector<std::future<void>> threads;
  for (uint64_t thread = 0; thread < kThreads; ++thread) {
    for (const Node* node : {a.get(), b.get()})
      threads.push_back(std::async(std::launch::async, work, std::cref(*node), thread));
  }
  for (auto& thread : threads) until([&] { return thread.wait_for(1ms) == std::future_status::ready; });
  for (auto& thread : threads) thread.get();
}

OVER_EACH_TRANSPORT(Waiting);

}  // namespace
}  // namespace weft::test
