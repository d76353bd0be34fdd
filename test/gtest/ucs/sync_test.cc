// The locks, and the check of thread modes. test/model checks the orderings of BiasedLock.
#include <algorithm>
#include <array>
#include <mutex>
#include <tuple>

#include "support.h"
#include "ucs/sync/biased_lock.h"

namespace weft::ucs {
namespace {

// Plain data that a lock guards, so ThreadSanitizer checks the ordering and any build checks the exclusion.
struct Guarded {
  void visit() {
    const uint64_t before = visits;
    for (int i = 0; i < 4; ++i) cpu_relax();
    if (before % 4096 == 0) std::this_thread::yield();  // so that holders are descheduled too
    visits = before + 1;
  }

  volatile uint64_t visits = 0;
};

Duration cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

// A waiter that spun would use about as much CPU as the time for which the lock is held.
template <class Lock>
void expect_waiters_to_sleep(Lock& lock) {
  lock.lock();
  std::atomic<int> waiting = 0;
  const std::jthread waiters(on_threads, 4, [&](int) {
    const Duration start = cpu_time();
    ++waiting;
    const std::lock_guard held(lock);
    EXPECT_LT(cpu_time() - start, 25ms);
  });
  EXPECT_TRUE(eventually([&] { return waiting == 4; }));
  std::this_thread::sleep_for(200ms);
  lock.unlock();
}

bool has_bias(BiasedLock& lock) {
  const bool biased = lock.try_biased() != nullptr;
  if (biased) lock.unlock();
  return biased;
}

void earn_bias(BiasedLock& lock) {
  for (int i = 0; i < 1000; ++i) const std::lock_guard held(lock);
}

class BiasedLockTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(enable_heavy_fence(FenceScope::kProcess)) << "membarrier is denied here"; }
};

using ModeAndFences = std::tuple<ThreadMode, bool>;

class BiasedLockInMode : public BiasedLockTest, public testing::WithParamInterface<ModeAndFences> {
 protected:
  const ThreadMode mode_ = std::get<ThreadMode>(GetParam());
  BiasedLock lock_{mode_, std::get<bool>(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(Every, BiasedLockInMode,
                         testing::Combine(testing::Values(ThreadMode::kSingle, ThreadMode::kSerialized,
                                                          ThreadMode::kMulti),
                                          testing::Bool()),
                         [](const testing::TestParamInfo<ModeAndFences>& test) {
                           return std::string(to_string(std::get<ThreadMode>(test.param))) +
                                  (std::get<bool>(test.param) ? "_with_heavy_fences" : "_without_heavy_fences");
                         });

TEST_P(BiasedLockInMode, CallersAndBorrowersExcludeEachOther) {
  constexpr int kBorrowers = 2;
  const int callers = mode_ == ThreadMode::kSingle ? 1 : 4;
  Guarded guarded;
  std::mutex serializer;
  std::atomic<uint64_t> visits = 0;
  std::atomic<int> borrowing = kBorrowers;
  const auto borrow = [&] {
    for (int i = 0; i < 100; ++i, ++visits) {
      std::this_thread::sleep_for(50us);
      const BiasedLock::Borrowed borrowed(lock_);
      guarded.visit();
    }
    --borrowing;
  };
  const auto call = [&] {
    for (int burst = 0; burst < 20 || borrowing != 0; ++burst, visits += 400) {
      std::unique_lock turn(serializer, std::defer_lock);
      if (mode_ == ThreadMode::kSerialized) turn.lock();
      for (int i = 1; i <= 200; ++i) {
        lock_.lock();
        guarded.visit();
        { const BiasedLock::Released callback(lock_); }
        guarded.visit();
        i == 200 ? lock_.unlock_idle() : lock_.unlock();
      }
    }
  };
  on_threads(callers + kBorrowers, [&](int thread) { thread < callers ? call() : borrow(); });
  EXPECT_EQ(uint64_t{guarded.visits}, visits);
}

TEST_P(BiasedLockInMode, BorrowerShutsTheFastPathAndLeavesTheBiasAsItWas) {
  earn_bias(lock_);
  EXPECT_EQ(has_bias(lock_), std::get<bool>(GetParam()));
  {
    const BiasedLock::Borrowed borrowed(lock_);
    EXPECT_FALSE(has_bias(lock_));
  }
  EXPECT_EQ(has_bias(lock_), std::get<bool>(GetParam()));
}

TEST_F(BiasedLockTest, InSerializedEveryThreadHasTheFastPath) {
  BiasedLock lock(ThreadMode::kSerialized, true);
  EXPECT_TRUE(has_bias(lock));
  on_threads(1, [&](int) { EXPECT_TRUE(has_bias(lock)); });
}

TEST_F(BiasedLockTest, InMultiTheBiasGoesToWhoeverUsesTheLock) {
  BiasedLock lock(ThreadMode::kMulti, true);
  EXPECT_FALSE(has_bias(lock));
  earn_bias(lock);
  on_threads(1, [&](int) {
    EXPECT_FALSE(has_bias(lock));
    earn_bias(lock);
    EXPECT_TRUE(has_bias(lock));
  });
  EXPECT_FALSE(has_bias(lock));
}

TEST_F(BiasedLockTest, InMultiTheBiasTakesMoreThan128CallsInARow) {
  BiasedLock lock(ThreadMode::kMulti, true);
  const auto call = [&](int times) {
    for (int i = 0; i < times; ++i) const std::lock_guard held(lock);
  };
  call(100);
  on_threads(1, [&](int) { call(1); });  // which ends the row
  call(128);
  EXPECT_FALSE(has_bias(lock));
  call(1);
  EXPECT_TRUE(has_bias(lock));
}

// None stops until all have had the lock from another thread many times, so one that starved would never get there.
TEST_F(BiasedLockTest, ThreadsThatNeverPauseAllGetTurns) {
  constexpr int kThreads = 8;
  BiasedLock lock(ThreadMode::kMulti, true);
  std::array<int, kThreads> turns{};
  int holder = -1;
  const Time deadline = after(kPatience);
  on_threads(kThreads, [&](int thread) {
    for (bool done = false; !done && now() < deadline;) {
      const std::lock_guard held(lock);
      if (std::exchange(holder, thread) != thread) ++turns[thread];
      done = std::ranges::min(turns) >= 20;
    }
  });
  EXPECT_GE(std::ranges::min(turns), 20);
}

TEST_F(BiasedLockTest, HolderThatIsAwayCostsTheWaitersNoCpu) {
  BiasedLock lock(ThreadMode::kMulti, true);
  earn_bias(lock);
  expect_waiters_to_sleep(lock);
}

TEST(Mutex, ExcludesOtherThreads) {
  Mutex mutex;
  Guarded guarded;
  on_threads(8, [&](int) {
    for (int i = 0; i < 10'000; ++i) {
      const std::lock_guard held(mutex);
      guarded.visit();
    }
  });
  EXPECT_EQ(uint64_t{guarded.visits}, 80'000U);
  ASSERT_TRUE(mutex.try_lock());
  EXPECT_FALSE(mutex.try_lock());
}

TEST(Mutex, HolderThatIsAwayCostsTheWaitersNoCpu) {
  Mutex mutex;
  expect_waiters_to_sleep(mutex);
}

TEST(Turnstile, LetsThreadsThroughInTheOrderInWhichTheyCame) {
  constexpr uint32_t kThreads = 40;  // more than a futex has channels
  Turnstile turnstile;
  std::atomic<uint32_t> passed = 0;
  std::vector<std::jthread> threads;
  turnstile.lock();
  for (uint32_t place = 0; place < kThreads; ++place) {
    threads.emplace_back([&, place] {
      const std::lock_guard turn(turnstile);
      EXPECT_EQ(passed++, place);
    });
    EXPECT_TRUE(eventually([&] { return turnstile.length() == place + 2; }));
  }
  EXPECT_EQ(passed, 0U);
  turnstile.unlock();
  threads.clear();
  EXPECT_EQ(turnstile.length(), 0U);
}

TEST(Futex, WaitEndsAtItsDeadlineOrAtOnceIfTheWordHasChanged) {
  const FutexWord word = 1;
  futex_wait(word, 0);
  const Time deadline = after(5ms);
  futex_wait(word, 1, deadline);
  EXPECT_GE(now(), deadline);
}

// What is logged when another thread calls twice, during a nested call by this one or after it.
std::string complaint(ThreadMode mode, bool overlaps) {
  const CapturedErrors errors;
  const Log log;
  ThreadModeCheck check(mode, log);
  check.enter();
  check.enter();
  check.leave();
  if (!overlaps) check.leave();
  pid_t intruder = 0;
  on_threads(1, [&](int) {
    intruder = gettid();
    for (int i = 0; i < 2; ++i) {
      check.enter();
      check.leave();
    }
  });
  std::string text = errors.text();
  if (text.empty()) return text;
  EXPECT_EQ(std::ranges::count(text, '\n'), 1);
  EXPECT_TRUE(contains(text, "thread " + std::to_string(intruder) + " broke"));
  EXPECT_TRUE(contains(text, "thread " + std::to_string(gettid()) + "."));
  return text;
}

TEST(ThreadModeCheck, NamesBothThreadsOnceAndOnlyWhenAModeIsBroken) {
  EXPECT_TRUE(contains(complaint(ThreadMode::kSingle, false), "\"single\""));
  EXPECT_TRUE(contains(complaint(ThreadMode::kSerialized, true), "\"serialized\""));
  EXPECT_EQ(complaint(ThreadMode::kSerialized, false), "");
  EXPECT_EQ(complaint(ThreadMode::kMulti, true), "");
}

}  // namespace
}  // namespace weft::ucs
