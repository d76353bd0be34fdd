// Peers that are killed or stopped at the worst moment.
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "support/confinement.h"
#include "support/harness.h"
#include "support/usage.h"

namespace weft::test {
namespace {

void ignore_messages(Side& side) {
  side.handle(kId, [](const weft_message_t&) {});
}

// A peer that dies before it has answered cannot be told from one that was never there.
void expect_gone(weft_status_t status, Where where = {}) {
  if (status != WEFT_ERR_UNREACHABLE) expect_status(status, WEFT_ERR_PEER_LOST, where);
}

// Moments that are random, and yet cover each scale from ten microseconds to ten milliseconds.
std::vector<std::chrono::nanoseconds> random_moments() {
  std::minstd_rand random(std::random_device{}());
  std::vector<std::chrono::nanoseconds> moments;
  for (auto least = 10000ns; least < 10ms; least += least / 2)
    moments.emplace_back(least + least * (random() % 50) / 100);
  return moments;
}

// Connects, and does a bit of everything again and again. Returns the first error.
weft_status_t work_until_failure(Side& side, const Bytes& key) {
  weft_endpoint_t* endpoint = nullptr;
  weft_status_t status = weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint);
  if (status != WEFT_OK) return status;
  weft_rkey_t* rkey = nullptr;
  status = weft_rkey_unpack(endpoint, key.data(), key.size(), &rkey);
  const Remote remote(Link(side, endpoint), rkey, 0);
  Bytes data(256 * kKiB);
  const auto then = [&](Side::Operation operation) { status = status == WEFT_OK ? side.outcome(operation) : status; };
  while (status == WEFT_OK) {
    then([&](auto* done) { return remote.try_send(kZcopy, data, kId, 0, done); });
    then([&](auto* done) { return remote.try_put(kZcopy, data, 0, 0, done); });
    then([&](auto* done) { return remote.try_get(kZcopy, data, 0, done); });
    then([&](auto* done) { return weft_endpoint_flush(remote, 0, done); });
  }
  EXPECT_EQ(side.next_failure().endpoint, endpoint);
  return status;
}

// Runs `body` with empty directories and namespaces of its own, where it must leave nothing.
void leave_nothing_behind(const Path& path, Call<void()> body) {
  const bool has_own_network = !path.is_verbs();  // RoCE does not work outside the namespace of its device
  run_process([&] {
    enter_namespaces(CLONE_NEWNS | CLONE_NEWIPC | (has_own_network ? CLONE_NEWNET : 0));
    constexpr const char* kDirectories[] = {"/dev/shm", "/tmp", "/run"};
    for (const char* directory : kDirectories) mount_tmpfs(directory);
    expect_system(chdir("/tmp") == 0);
    body();
    for (const char* directory : kDirectories) EXPECT_TRUE(names_in(directory).empty()) << directory;
    for (const char* table : {"/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"})
      EXPECT_EQ(occurrences(text_of_file(table), "\n"), 1U) << table << " has more than its heading";
    if (!has_own_network) return;
    EXPECT_EQ(occurrences(text_of_file("/proc/net/unix"), "weft"), 0U);
    EXPECT_EQ(occurrences(text_of_file("/proc/net/tcp"), " 0A "), 0U) << "a socket still listens";
  });
}

TEST_P(EveryTransport, AProcessKilledWhileItSetsUpOrTearsDownLeavesNothingBehind) {
  leave_nothing_behind(path(), [&] {
    for (const auto moment : random_moments()) {
      run_process([&] {
        kill_this_process_after(moment);
        for (;;) play_here([](Side& side) { side.make_region(kMiB); });
      });
    }
  });
}

// The moments fall in the handshakes of both directions, and in the traffic after them.
TEST_P(EveryPathBetweenProcesses, APeerKilledAtAnyMomentFailsOnlyItsEndpointAndLeavesNothingBehind) {
  expect_deaths();
  leave_nothing_behind(path(), [&] {
    for (const auto moment : random_moments()) {
      SCOPED_TRACE(std::to_string(moment / 1us) + " us");
      run_each(3, [&](Side& side) {
        if (side.rank() == 2) return side.echo();
        ignore_messages(side);
        side.tell_bytes(packed_key_of(side.make_region(256 * kKiB, {.flags = WEFT_MEMORY_ZERO_BASED}).memory));
        const Bytes key = side.hear_bytes();
        if (side.rank() == 1) side.die_after(moment);
        expect_gone(work_until_failure(side, key));
        EXPECT_EQ(side.rank(), 0) << "the survivor seemed to be gone";
        side.listen(kReplyId);
        side.connect(2).send_number(0);
        side.receive_numbers(1, kReplyId);
      });
    }
  });
}

// Every queue of an endpoint whose peer does not progress, filled.
class Jam {
 public:
  Jam(Side& side, const Remote& remote) : remote_(remote) {
    side.start(operations, [&](auto* done) { return remote.try_get(kZcopy, incoming_, 0, done); });
    messages = remote.fill();
    expect_status(operations.track(weft_endpoint_flush(remote, 0, &operations)), WEFT_IN_PROGRESS);
    expect_ok(weft_pending_add(remote, &request_));
  }

  static constexpr std::size_t kLength = kMiB;
  Tracker operations;
  std::uint64_t messages = 0;
  std::vector<weft_status_t> request_endings;

 private:
  Remote remote_;
  Bytes incoming_ = Bytes(kLength);
  Request request_{[this](weft_status_t status) {
    // It takes up any room that appears, and so stays queued for as long as the flush waits.
    while (status == WEFT_OK && !operations.done()) {
      const weft_status_t sent = remote_.try_send(kShort, bytes_of(messages));
      if (sent != WEFT_OK) return WEFT_NO_RESOURCE;
      ++messages;
    }
    request_endings.push_back(status);
    return WEFT_OK;
  }};
};

TEST_P(EveryPathBetweenProcesses, KillingOneOfThreePeersWithFullQueuesEndsAllThatWaitedForItAndNothingElse) {
  expect_deaths();
  run_star(
      [](Side& hub) {
        const Remote remotes[] = {hub.attach(1), hub.attach(2), hub.attach(3)};
        for (const Remote& remote : remotes) expect_zeroes(remote.get(kShort, 8));
        hub.barrier();
        hub.barrier();
        Jam jams[] = {{hub, remotes[0]}, {hub, remotes[1]}, {hub, remotes[2]}};
        hub.tell_bytes({}, 1);

        EXPECT_EQ(hub.next_failure().endpoint, remotes[0]);
        EXPECT_TRUE(jams[0].operations.done());
        expect_status(jams[0].operations.status(), WEFT_ERR_PEER_LOST);
        EXPECT_TRUE(jams[0].request_endings == std::vector{WEFT_ERR_PEER_LOST});
        expect_status(remotes[0].try_send(kShort, {}), WEFT_ERR_PEER_LOST);
        for (const int rank : {2, 3}) {
          const Jam& jam = jams[rank - 1];
          hub.tell_bytes({}, rank);
          hub.await(jam.operations);
          hub.until([&] { return !jam.request_endings.empty(); });
          EXPECT_TRUE(jam.request_endings == std::vector{WEFT_OK});
          hub.tell(jam.messages, rank);
        }
      },
      3,
      [](Side& spoke) {
        spoke.listen();
        spoke.tell_bytes(packed_key_of(spoke.make_region(Jam::kLength).memory));
        spoke.barrier();
        spoke.barrier(kAway);
        spoke.hear_bytes(kPartner, kAway);
        if (spoke.rank() == 1) spoke.die();
        spoke.receive_numbers(spoke.hear<std::uint64_t>());
      });
}

TEST_P(EveryTransport, APeerKilledBeforeItAnswersTheHandshakeFailsTheEndpoint) {
  expect_deaths();
  run(
      [](Side& survivor) {
        const auto victim = survivor.hear<pid_t>();
        survivor.until([&] { return is_stopped(victim); });
        const Link link = survivor.connect();
        Tracker sent;
        survivor.start(sent, [&](auto* done) { return link.try_send(kZcopy, {}, kId, WEFT_REMOTE_COMPLETE, done); });
        survivor.settle();
        expect_system(kill(victim, SIGKILL) == 0);
        expect_gone(survivor.next_failure().status);
        EXPECT_TRUE(sent.done());
        expect_gone(sent.status());
      },
      [](Side& victim) {
        victim.die_after(kTestTimeLimit);
        victim.tell(getpid());
        raise(SIGSTOP);
      });
}

// Sends pattern(length, 1), and runs `interruption` when half of it is in the transport's buffer.
void send_interrupted(const Link& link, std::size_t length, Call<void()> interruption) {
  const auto pack = [](void* call, void* destination, std::size_t room) {
    const Bytes data = pattern(room, 1);
    const Buffer buffer(static_cast<std::uint8_t*>(destination), room);
    overwrite(buffer, View(data).first(room / 2));
    (*static_cast<Call<void()>*>(call))();
    overwrite(buffer, data);
    return room;
  };
  expect_ok(weft_am_bcopy(link, kId, pack, &interruption, length, 0));
}

TEST_P(EveryPathBetweenProcesses, ASenderKilledInItsPackCallbackWakesTheReceiverAndLeavesNoHalfMessage) {
  expect_deaths();
  for (const std::size_t length : {std::size_t{8}, 8 * kKiB}) {
    run_star(
        [](Side& receiver) {
          receiver.listen();
          const Link victim = receiver.hold_reply(kReplyId);
          receiver.sleep_until([&] { return receiver.untaken_failures() > 0; });
          const Failure failure = receiver.next_failure();
          EXPECT_EQ(failure.endpoint, victim);
          expect_status(failure.status, WEFT_ERR_PEER_LOST);
          receiver.tell_bytes({}, 2);
          receiver.sleep_until([&] { return receiver.unread() > 0; });
          receiver.receive_numbers(1);
          EXPECT_EQ(receiver.unread(), 0U);
        },
        2,
        [&](Side& sender) {
          const Link link = sender.connect();
          if (sender.rank() == 2) {
            sender.hear_bytes();
            return link.send_number(0);
          }
          link.send_number(0, kReplyId);
          link.flush();
          nap(5ms);  // The receiver falls asleep.
          send_interrupted(link, std::min(length, link.longest_message(kBcopy)), [&] { sender.die(); });
        });
  }
}

// One is stopped inside its pack callback, on an idle connection, and one with more sent to it than a socket holds.
TEST_P(EveryTransport, StoppedPeersAreNotDeadEvenPastTheKeepaliveTimeoutIfTheTransportCanTell) {
  constexpr std::size_t kLength = 32 * kMiB;
  if (path().tells_stopped_from_dead()) set("WEFT_KEEPALIVE_TIMEOUT=100ms");
  set("WEFT_EMULATE=y");
  run_star(
      [&](Side& hub) {
        hub.listen();
        const Link idle = hub.connect(1);
        idle.send_number(0);
        idle.flush();
        const Remote swamped = hub.attach(2);
        expect_zeroes(swamped.get(kShort, 8));
        hub.barrier();
        const pid_t stopped[] = {hub.hear<pid_t>(1), hub.hear<pid_t>(2)};
        for (const pid_t process : stopped) hub.until([&] { return is_stopped(process); });
        const Bytes data = pattern(kLength, 2);
        Tracker put;
        hub.start(put, [&](auto* done) { return swamped.try_put(kZcopy, data, 0, WEFT_REMOTE_COMPLETE, done); });

        // Over a network the verdict takes three probes, a second apart.
        const auto pause = hub.path().transport == std::string_view("shm") ? 1200ms : 4600ms;
        const auto disturbed = [&] { return hub.untaken_failures() > 0 || hub.unread() > 0 || put.done(); };
        expect_status(wait_for(hub.worker(), pause, disturbed), WEFT_ERR_TIMED_OUT);
        for (const pid_t process : stopped) expect_system(kill(process, SIGCONT) == 0);
        expect_bytes(hub.receive(), pattern(kKiB, 1));
        hub.await(put);
        expect_bytes(swamped.get(kZcopy, kMiB, kLength - kMiB), View(data).last(kMiB));
        idle.send_number(1);
        idle.flush();
      },
      2,
      [&](Side& spoke) {
        const auto stop = [&] {
          spoke.tell(getpid());
          raise(SIGSTOP);
        };
        ignore_messages(spoke);
        if (spoke.rank() == 2) spoke.tell_bytes(packed_key_of(spoke.make_region(kLength).memory));
        spoke.barrier();
        spoke.rank() == 1 ? send_interrupted(spoke.connect(), kKiB, stop) : stop();
      });
}

// The target has claimed a chunk of the get, and is held just before the system call that would write it.
TEST_F(Api, ATargetThatIsStoppedWhileItHelpsCannotTouchTheBufferAfterAForcedClose) {
  constexpr std::size_t kLength = 16 * kMiB;
  enum Step { kStarted, kHelperIsHeld, kClosed };
  const Shared<std::atomic<Step>> step;
  const Pages pages(kLength);
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        Tracker gets;
        do {
          initiator.start(gets, [&](auto* done) { return remote.try_get(kZcopy, pages.bytes(), 0, done); });
          initiator.until([&] { return gets.done() || *step == kHelperIsHeld; });
        } while (gets.done());
        expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
        overwrite(pages.bytes(), Bytes(kLength));
        *step = kClosed;
        initiator.await(gets, WEFT_ERR_CANCELED);
        initiator.barrier();
        expect_zeroes(pages.bytes());
      },
      [&](Side& target) {
        overwrite(pages.bytes(), pattern(kLength, 1));
        target.offer(target.enrol(pages.bytes()).memory);
        SystemCallGate gate(SYS_process_vm_writev);
        std::jthread keeper([&] {
          if (!gate.catch_call(std::chrono::duration_cast<std::chrono::milliseconds>(kPatience)))
            fail("it never helped");
          *step = kHelperIsHeld;
          while (*step != kClosed) nap(1ms);
          gate.let_through();
        });
        target.until([&] { return *step == kClosed; });
        target.barrier();
      });
}

}  // namespace
}  // namespace weft::test
