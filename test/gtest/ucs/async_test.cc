// The event loop, the acceptor and the background thread.
#include <poll.h>

#include <csignal>
#include <memory>
#include <mutex>
#include <optional>

#include "support.h"
#include "ucs/async/acceptor.h"
#include "ucs/async/async_thread.h"
#include "ucs/sys/unix_socket.h"

namespace weft::ucs {
namespace {

class EventLoopTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(loop_.open(), Status::kOk); }

  [[nodiscard]] bool has_work() const { return wait_for_events(loop_.fd(), POLLIN, now()); }

  void dispatch() { EXPECT_EQ(loop_.dispatch(), Status::kOk); }

  // Dispatches only when the loop's descriptor says so, as the background thread does.
  bool run_until(const std::function<bool()>& done) {
    const Time deadline = after(kPatience);
    while (!done() && now() < deadline && wait_for_events(loop_.fd(), POLLIN, deadline)) dispatch();
    return done();
  }

  EventLoop loop_;
  Wakeup wakeup_ = value_of(Wakeup::create());
  Spy spy_;
  Log log_;
};

TEST_F(EventLoopTest, WatchRunsForAsLongAsItsDescriptorIsReady) {
  Watch watch(loop_, spy_.action());
  ASSERT_EQ(watch.start(wakeup_.fd()), Status::kOk);
  EXPECT_FALSE(has_work());
  wakeup_.ring();
  EXPECT_TRUE(has_work());
  dispatch();
  dispatch();
  wakeup_.clear();
  dispatch();
  EXPECT_EQ(spy_.calls, 2);
}

TEST_F(EventLoopTest, StartingAWatchAgainChangesItsEvents) {
  Watch watch(loop_, spy_.action());
  ASSERT_EQ(watch.start(wakeup_.fd(), EPOLLIN), Status::kOk);
  ASSERT_EQ(watch.start(wakeup_.fd(), EPOLLOUT), Status::kOk);
  EXPECT_TRUE(has_work());
  watch.stop();
  EXPECT_FALSE(has_work());
}

TEST_F(EventLoopTest, WatchOfAClosedDescriptorIsRefused) {
  Watch watch(loop_, spy_.action());
  for (const int fd : {first_free_descriptor(), -1}) {
    EXPECT_TRUE(fails_with(watch.start(fd), Status::kSystem, "cannot watch descriptor"));
    EXPECT_FALSE(watch.active());
  }
}

TEST_F(EventLoopTest, HandlerMayDestroyItsOwnWatchAndAnotherThatIsReady) {
  const Wakeup other = value_of(Wakeup::create());
  auto first = std::make_unique<Watch>(loop_, spy_.action());
  auto second = std::make_unique<Watch>(loop_, spy_.action());
  spy_.body = [&] {
    first.reset();
    second.reset();
  };
  ASSERT_EQ(first->start(wakeup_.fd()), Status::kOk);
  ASSERT_EQ(second->start(other.fd()), Status::kOk);
  wakeup_.ring();
  other.ring();
  dispatch();
  EXPECT_EQ(spy_.calls, 1);
  EXPECT_FALSE(has_work());
}

TEST_F(EventLoopTest, EachTimerFiresOnceAndNeverEarly) {
  Spy late_spy;
  Timer late(loop_, late_spy.action());
  Timer early(loop_, spy_.action());
  const Time start = now();
  late_spy.body = [&] { EXPECT_GE(now() - start, 20ms); };
  spy_.body = [&] { EXPECT_GE(now() - start, 2ms); };
  late.start(20ms);
  early.start(2ms);
  ASSERT_TRUE(run_until([&] { return late_spy.calls != 0 && spy_.calls != 0; }));
  EXPECT_EQ(spy_.calls + late_spy.calls, 2);
  EXPECT_FALSE(early.active() || late.active() || has_work());
}

TEST_F(EventLoopTest, TimerThatIsStoppedOrPutOffDoesNotFire) {
  Spy never;
  Timer stopped(loop_, never.action());
  Timer put_off(loop_, never.action());
  Timer endless(loop_, never.action());
  Timer last(loop_, spy_.action());
  stopped.start(0s);
  stopped.stop();
  put_off.start(0s);
  put_off.start(1h);
  endless.start(Duration::max());
  last.start(2ms);
  ASSERT_TRUE(run_until([&] { return spy_.calls != 0; }));
  EXPECT_EQ(never.calls, 0);
  EXPECT_TRUE(put_off.active());
}

TEST_F(EventLoopTest, TimerThatRestartsItselfWaitsForTheNextDispatch) {
  Timer timer(loop_, spy_.action());
  spy_.body = [&] { timer.start(0s); };
  timer.start(0s);
  ASSERT_TRUE(run_until([&] { return spy_.calls >= 3; }));
  EXPECT_EQ(spy_.calls, 3);
}

TEST_F(EventLoopTest, HandlerMayDestroyItsOwnTimerAndAnotherThatIsDue) {
  auto first = std::make_unique<Timer>(loop_, spy_.action());
  auto second = std::make_unique<Timer>(loop_, spy_.action());
  spy_.body = [&] {
    first.reset();
    second.reset();
  };
  first->start(0s);
  second->start(0s);
  ASSERT_TRUE(run_until([&] { return spy_.calls != 0; }));
  EXPECT_EQ(spy_.calls, 1);
}

TEST_F(EventLoopTest, HandlerThatExhaustsTheHeapCostsNoOtherItsTurn) {
  Spy greedy;
  greedy.body = [] { throw std::bad_alloc(); };
  Timer first(loop_, greedy.action());
  Timer second(loop_, spy_.action());
  first.start(0s);
  second.start(0s);
  ASSERT_TRUE(wait_for_events(loop_.fd(), POLLIN, after(kPatience)));
  EXPECT_EQ(loop_.dispatch(), Status::kNoMemory);
  EXPECT_EQ(spy_.calls, 1);
  EXPECT_EQ(loop_.dispatch(), Status::kOk);
}

class AcceptorTest : public EventLoopTest {
 protected:
  void SetUp() override {
    EventLoopTest::SetUp();
    acceptor_.emplace(loop_, log_, Acceptor::Handler::bind<&AcceptorTest::on_connection>(this));
    Descriptor listener = value_of(listen_locally(name_));
    listener_fd_ = listener.get();
    ASSERT_EQ(acceptor_->start(std::move(listener)), Status::kOk);
  }

  void connect(int count) {
    for (int i = 0; i < count; ++i) clients_.push_back(value_of(connect_locally(name_, kPatience)));
  }

  void on_connection(Descriptor* socket, Status status) {
    if (status == Status::kOk) {
      accepted_.push_back(std::move(*socket));
    } else {
      refusals_.emplace_back(last_error());
    }
  }

  const std::string name_ = unique_socket_name();
  int listener_fd_ = -1;
  std::optional<Acceptor> acceptor_;
  std::vector<Descriptor> clients_;
  std::vector<Descriptor> accepted_;
  std::vector<std::string> refusals_;
};

TEST_F(AcceptorTest, TakesACrowdOverSeveralDispatches) {
  connect(100);
  dispatch();
  EXPECT_LT(accepted_.size(), 100U);
  ASSERT_TRUE(run_until([&] { return accepted_.size() == 100; }));
  EXPECT_NE(fcntl(accepted_[0].get(), F_GETFL) & O_NONBLOCK, 0);
  EXPECT_EQ(fcntl(accepted_[0].get(), F_GETFD), FD_CLOEXEC);
}

TEST_F(AcceptorTest, OutOfDescriptorsItRefusesEachPeerWarnsOnceAndRecovers) {
  const CapturedErrors errors;
  connect(3);
  {
    const LoweredLimit limit(RLIMIT_NOFILE, first_free_descriptor());
    dispatch();
  }
  ASSERT_EQ(refusals_.size(), 3U);
  EXPECT_TRUE(contains(refusals_[2], "ulimit -n"));
  EXPECT_TRUE(errors.text().ends_with("raise it (ulimit -n)\n"));
  EXPECT_EQ(errors.text().find('\n'), errors.text().size() - 1);
  connect(1);
  EXPECT_TRUE(run_until([&] { return accepted_.size() == 1; }));
}

TEST_F(AcceptorTest, PausesInsteadOfSpinningWhenEvenItsSpareIsNoHelp) {
  const CapturedErrors errors;
  connect(1);
  const Time start = now();
  {
    const LoweredLimit limit(RLIMIT_NOFILE, 0);
    dispatch();
  }
  ASSERT_TRUE(run_until([&] { return accepted_.size() == 1; }));
  EXPECT_GE(now() - start, 100ms);

  connect(1);
  {
    const LoweredLimit limit(RLIMIT_NOFILE, first_free_descriptor());
    dispatch();
  }
  EXPECT_EQ(refusals_.size(), 1U) << "it must have taken a spare again";
}

TEST_F(AcceptorTest, StopsListeningThoughACopyOfItsSocketLivesOn) {
  const Descriptor copy(dup(listener_fd_));
  acceptor_.reset();
  EXPECT_EQ(connect_locally(name_, kPatience).status(), Status::kUnreachable);
}

class AsyncThreadTest : public EventLoopTest {
 protected:
  void SetUp() override {
    EventLoopTest::SetUp();
    ASSERT_EQ(watch_.start(wakeup_.fd()), Status::kOk);
    ASSERT_EQ(thread_.start(on_start_.action()), Status::kOk);
    ASSERT_EQ(thread_.attach(client_), Status::kOk);
  }

  // The lock publishes the handler to the background thread.
  void handle_once(const std::function<void()>& body) {
    const std::lock_guard lock(lock_);
    spy_.body = [this, body] {
      wakeup_.clear();
      body();
    };
    wakeup_.ring();
  }

  Spy on_start_;
  BiasedLock lock_{ThreadMode::kSingle, enable_heavy_fence(FenceScope::kProcess)};
  Watch watch_{loop_, spy_.action()};
  AsyncThread::Client client_{loop_, lock_};
  AsyncThread thread_{log_};
};

TEST(AsyncThread, BlocksEverySignalAndLeavesTheCallersMaskAlone) {
  sigset_t mask;
  Spy on_start;
  on_start.body = [&] { pthread_sigmask(SIG_SETMASK, nullptr, &mask); };
  const Log log;
  AsyncThread thread(log);
  ASSERT_EQ(thread.start(on_start.action()), Status::kOk);
  ASSERT_EQ(on_start.calls, 1);
  for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGPIPE, SIGCHLD, SIGPROF, SIGUSR1, SIGRTMAX}) {
    EXPECT_EQ(sigismember(&mask, signal), 1) << signal;
  }
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  EXPECT_EQ(sigismember(&mask, SIGUSR1), 0);
}

TEST_F(AsyncThreadTest, ServesATimerOnlyOnceItsOwnerLetsGoOfTheLock) {
  Timer timer(loop_, spy_.action());
  lock_.lock();
  timer.start(0s);
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(spy_.calls, 0);
  lock_.unlock();
  EXPECT_TRUE(eventually([&] { return spy_.calls == 1; }));
  thread_.detach(client_);
}

TEST_F(AsyncThreadTest, DetachWaitsForAHandlerAndNoneRunsAfterIt) {
  std::atomic<bool> finished = false;
  handle_once([&] {
    std::this_thread::sleep_for(20ms);
    finished = true;
  });
  ASSERT_TRUE(eventually([&] { return spy_.calls == 1; }));
  thread_.detach(client_);
  EXPECT_TRUE(finished);
  wakeup_.ring();
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(spy_.calls, 1);
}

TEST_F(AsyncThreadTest, OutlivesAnExhaustedHeapAndGivesTheLockBack) {
  const CapturedErrors errors;
  handle_once([] { throw std::bad_alloc(); });
  ASSERT_TRUE(eventually([&] { return spy_.calls == 1; }));
  handle_once([] {});
  EXPECT_TRUE(eventually([&] { return spy_.calls == 2; }));
  thread_.detach(client_);
  EXPECT_TRUE(contains(errors.text(), "the heap is exhausted"));
}

}  // namespace
}  // namespace weft::ucs
