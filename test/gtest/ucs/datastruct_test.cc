// The list, the callback queue and the arbiter.
#include <algorithm>
#include <array>
#include <deque>
#include <memory>

#include "support.h"
#include "ucs/datastruct/arbiter.h"

namespace weft::ucs {
namespace {

struct Letter : ListNode<> {
  explicit Letter(char value) : name(value) {}
  char name;
};

std::string spell(const List<Letter>& list) {
  std::string word;
  for (const Letter& letter : list) word += letter.name;
  return word;
}

TEST(List, ElementLeavesWhenItJoinsAnotherOrIsDestroyed) {
  List<Letter> first;
  List<Letter> second;
  Letter a('a');
  Letter b('b');
  auto c = std::make_unique<Letter>('c');
  for (Letter* letter : {&a, &b, c.get()}) first.push_back(*letter);
  second.push_back(b);
  EXPECT_EQ(spell(first), "ac");
  second.take_all(first);
  EXPECT_EQ(spell(second), "bac");
  c.reset();
  EXPECT_EQ(spell(second), "ba");
  EXPECT_EQ(first.pop_front(), nullptr);
}

TEST(List, LoopMayRemoveItsCurrentElement) {
  List<Letter> list;
  std::deque<Letter> letters;
  for (const char name : {'x', 'a', 'x', 'x', 'b', 'x'}) list.push_back(letters.emplace_back(name));
  for (Letter& letter : list) {
    if (letter.name == 'x') letter.unlink();
  }
  EXPECT_EQ(spell(list), "ab");
  EXPECT_EQ(list.count(), 2U);
}

struct Task : Spy {
  Callback callback{action()};
};

class CallbackQueueTest : public testing::Test {
 protected:
  CallbackQueueTest() {
    a_.body = [this] { order_ += 'a'; };
    b_.body = [this] { order_ += 'b'; };
    c_.body = [this] { order_ += 'c'; };
  }

  CallbackQueue queue_;
  Task a_, b_, c_;
  std::string order_;
};

TEST_F(CallbackQueueTest, RunsEachOnceInTheOrderOfFirstAdding) {
  for (Task* task : {&b_, &a_, &b_, &c_, &a_}) queue_.add(task->callback);
  EXPECT_EQ(queue_.dispatch(), 3U);
  EXPECT_EQ(order_, "bac");
  EXPECT_TRUE(queue_.empty());
}

TEST_F(CallbackQueueTest, RunsEachOnceInTheOrderOfFirstPosting) {
  for (Task* task : {&b_, &a_, &b_, &c_}) queue_.post(task->callback);
  EXPECT_FALSE(queue_.empty());
  queue_.add(b_.callback);
  EXPECT_EQ(queue_.dispatch(), 3U);
  EXPECT_EQ(order_, "bac");
  EXPECT_TRUE(queue_.empty());
}

TEST_F(CallbackQueueTest, WhatACallbackAddsWaitsForTheNextRound) {
  a_.body = [&] {
    queue_.add(a_.callback);
    queue_.add(b_.callback);
    queue_.post(c_.callback);
  };
  queue_.add(a_.callback);
  EXPECT_EQ(queue_.dispatch(), 1U);
  EXPECT_EQ(queue_.dispatch(), 3U);
  EXPECT_EQ(order_, "bc");
}

TEST_F(CallbackQueueTest, CallbackMayCancelOrDestroyAnyItselfIncluded) {
  auto killer = std::make_unique<Task>();
  auto victim = std::make_unique<Task>();
  killer->body = [&] {
    a_.callback.cancel();
    victim.reset();
    killer.reset();
  };
  for (Task* task : {killer.get(), victim.get(), &a_, &b_}) queue_.add(task->callback);
  EXPECT_EQ(queue_.dispatch(), 2U);
  EXPECT_EQ(order_, "b");
}

TEST_F(CallbackQueueTest, AnotherThreadMayChangeItDuringACallback) {
  a_.body = [&] {
    on_threads(1, [&](int) {
      b_.callback.cancel();
      queue_.add(c_.callback);
    });
  };
  queue_.add(a_.callback);
  queue_.add(b_.callback);
  EXPECT_EQ(queue_.dispatch(), 1U);
  EXPECT_EQ(queue_.dispatch(), 1U);
  EXPECT_EQ(order_, "c");
}

// Two threads share each callback, so some posts find it already posted.
TEST_F(CallbackQueueTest, EveryPostFromAnotherThreadIsFollowedByARunThatSeesItsWrites) {
  constexpr int kPosters = 4;
  constexpr int kPosts = 20'000;
  std::array<Task, kPosters / 2> tasks;
  std::array<std::atomic<int>, kPosters> written{};
  std::array<int, kPosters> seen{};
  for (int task = 0; task < kPosters / 2; ++task) {
    tasks[task].body = [&, task] {
      for (const int poster : {2 * task, 2 * task + 1}) seen[poster] = written[poster].load(std::memory_order_relaxed);
    };
  }
  std::atomic<int> posting = kPosters;
  on_threads(kPosters + 1, [&](int thread) {
    if (thread == kPosters) {
      while (posting != 0 || !queue_.empty()) queue_.dispatch();
      return;
    }
    for (int post = 1; post <= kPosts; ++post) {
      written[thread].store(post, std::memory_order_relaxed);
      queue_.post(tasks[thread / 2].callback);
    }
    --posting;
  });
  EXPECT_EQ(std::ranges::count(seen, kPosts), kPosters);
}

struct Request {
  static void*& next(Request& request) { return request.link; }
  void* link = nullptr;
};

TEST(RequestQueue, KeepsItsOrderAndMarksWhatIsQueued) {
  RequestQueue<Request, Request> queue;
  std::array<Request, 3> requests;
  queue.push_back(requests[1]);
  queue.push_back(requests[2]);
  queue.push_front(requests[0]);
  EXPECT_EQ(queue.size(), 3U);
  for (Request& request : requests) {
    EXPECT_TRUE(queue.is_queued(request));
    EXPECT_EQ(queue.pop_front(), &request);
    EXPECT_FALSE(queue.is_queued(request));
  }
  EXPECT_EQ(queue.pop_front(), nullptr);
}

// Each request takes one unit of a resource that the groups share.
struct Customer final : ArbiterGroup {
  explicit Customer(unsigned& units) : resource(units) {}

  Outcome serve_one() override {
    if (on_try) on_try();
    if (waiting == 0) return Outcome::kEmpty;
    if (blocked || resource == 0) return Outcome::kBlocked;
    --resource;
    --waiting;
    ++served;
    return Outcome::kServed;
  }

  unsigned& resource;
  unsigned waiting = 1'000'000;
  unsigned served = 0;
  bool blocked = false;
  std::function<void()> on_try;
};

class ArbiterTest : public testing::Test {
 protected:
  ArbiterTest() {
    for (Customer* customer : {&a_, &b_, &c_}) arbiter_.schedule(*customer);
  }

  using Shares = std::array<unsigned, 3>;
  [[nodiscard]] Shares shares() const { return {a_.served, b_.served, c_.served}; }

  unsigned resource_ = 1'000'000;
  Arbiter arbiter_;
  Customer a_{resource_}, b_{resource_}, c_{resource_};
};

TEST_F(ArbiterTest, EachGroupGetsOneTurnOf32ARound) {
  EXPECT_EQ(arbiter_.dispatch(), 3 * 32U);
  EXPECT_EQ(shares(), (Shares{32, 32, 32}));
}

TEST_F(ArbiterTest, ScarceResourceGoesRoundTheGroups) {
  for (int round = 0; round < 30; ++round) {
    resource_ = 1;
    arbiter_.schedule(a_);  // asking again does not move it
    EXPECT_EQ(arbiter_.dispatch(), 1U);
    EXPECT_EQ(arbiter_.dispatch(), 0U);
  }
  EXPECT_EQ(shares(), (Shares{10, 10, 10}));
}

TEST_F(ArbiterTest, BlockedGroupHoldsNoOtherBackAndEmptyOnesLeave) {
  a_.blocked = true;
  b_.waiting = 2;
  c_.waiting = 0;
  arbiter_.dispatch();
  EXPECT_EQ(shares(), (Shares{0, 2, 0}));
  EXPECT_TRUE(a_.linked());
  EXPECT_FALSE(b_.linked() || c_.linked());
}

TEST_F(ArbiterTest, AllowsSleepOnlyAfterARoundInWhichAllWereBlocked) {
  resource_ = 1;
  EXPECT_TRUE(arbiter_.has_untried());
  arbiter_.dispatch();
  EXPECT_TRUE(arbiter_.has_untried());
  arbiter_.dispatch();
  EXPECT_FALSE(arbiter_.has_untried());
  arbiter_.schedule(b_);
  EXPECT_TRUE(arbiter_.has_untried());
}

TEST_F(ArbiterTest, RequestMayUnlinkAndScheduleGroups) {
  resource_ = 0;
  c_.unlink();
  a_.on_try = [&] {
    a_.unlink();
    b_.unlink();
    arbiter_.schedule(c_);
  };
  arbiter_.dispatch();
  EXPECT_TRUE(arbiter_.has_untried());
  resource_ = 5;
  arbiter_.dispatch();
  EXPECT_EQ(shares(), (Shares{0, 0, 5}));
}

}  // namespace
}  // namespace weft::ucs
