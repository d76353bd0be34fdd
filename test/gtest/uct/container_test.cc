// Containers and locked-down machines: a poor /dev/shm, separate namespaces and denied system calls.
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "support/confinement.h"
#include "support/harness.h"
#include "support/usage.h"

namespace weft::test {
namespace {

constexpr std::size_t kLength = kMiB;

// Each of two sides has one, and uses it at the same time as the other.
class Exchange {
 public:
  explicit Exchange(Side& side) : Exchange(side, side.make_region(kRoom)) {}
  Exchange(Side& side, const Region& own) : remote(meet(side, own)), side_(side), own_(own) {}

  // Gets, puts, adds and sends, and checks what the other side did here.
  void trade() {
    const std::uint64_t mine = 2 * ++rounds_ + side_.rank();
    const std::uint64_t theirs = mine ^ 1;
    overwrite(own_.bytes, pattern(kLength, mine));
    side_.barrier();
    expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, theirs));
    remote.put(kZcopy, pattern(kLength, mine), kLength);
    EXPECT_EQ(remote.fetch(kAddOne, 2 * kLength), rounds_ - 1);
    for (const std::size_t length : {std::size_t{8}, 8 * kKiB, kLength}) {
      remote.send(kZcopy, pattern(length, mine));
      expect_bytes(side_.receive(), pattern(length, theirs));
    }
    remote.flush();
    side_.barrier();
    expect_bytes(own_.bytes.subspan(kLength, kLength), pattern(kLength, theirs));
  }

  [[nodiscard]] std::uint32_t native() const { return query(weft_rkey_query, remote.rkey).native; }

  static constexpr std::size_t kRoom = 2 * kLength + 8;
  const Remote remote;

 private:
  static Remote meet(Side& side, const Region& own) {
    side.listen();
    side.offer(own.memory);
    return side.attach();
  }

  Side& side_;
  const Region& own_;
  std::uint64_t rounds_ = 0;
};

void expect_one_notice(Words words, Where where = {}) {
  const std::string log = logged_text();
  if (occurrences(log, "\n") != 1) fail("expected one notice, but the log is: " + log, where);
  expect_words(log, words, where);
}

// A new directory that is removed again, and must by then be empty.
class Volume {
 public:
  Volume() { expect_system(mkdtemp(path_.data()) != nullptr); }
  Volume(const Volume&) = delete;
  Volume& operator=(const Volume&) = delete;
  ~Volume() { EXPECT_EQ(rmdir(path_.c_str()), 0) << "something is left in " << path_; }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/weft-volume-XXXXXX";
};

TEST_P(EveryPathBetweenProcesses, ATinyOrReadOnlyDevShmMakesNoDifference) {
  prepare([](int rank) {
    enter_namespaces(CLONE_NEWNS);
    mount_tmpfs("/dev/shm", rank == 0 ? MS_RDONLY : 0, "size=64k");
  });
  run_each(2, [](Side& side) {
    Exchange exchange(side);
    exchange.trade();
    EXPECT_EQ(exchange.native(), side.path().native);
    EXPECT_EQ(logged_text(), "");
  });
}

TEST_P(EveryTransport, PeersInSeparateUserPidOrIpcNamespacesLoseNothingOnAllocatedMemory) {
  for (const int flags : {CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWIPC, CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC}) {
    SCOPED_TRACE(flags);
    prepare([&](int) { enter_namespaces(flags); });
    run_each(2, [](Side& side) {
      Exchange exchange(side);
      exchange.trade();
      EXPECT_EQ(exchange.native(), side.path().native);
    });
  }
}

// The two have the same PID and the same address, so a copy that trusted the peer's word would go to the wrong process.
TEST_F(Api, CmaIsNeverAimedAtAPidFromAnotherNamespace) {
  const Pages pages(Exchange::kRoom);
  prepare([](int) { enter_namespaces(CLONE_NEWPID); });
  run_each(2, [&](Side& side) {
    side.tell(getpid());
    EXPECT_EQ(side.hear<pid_t>(), getpid());
    Exchange exchange(side, side.enrol(pages.bytes()));
    exchange.trade();
    EXPECT_EQ(exchange.native(), 0U);
    expect_one_notice({"cma", "PID namespace"});
  });
}

TEST_F(Api, CmaThatTheKernelRefusesBetweenUserNamespacesFallsBackWithOneNotice) {
  const Pages pages(Exchange::kRoom);
  prepare([](int) { enter_namespaces(CLONE_NEWUSER); });
  run_each(2, [&](Side& side) {
    Exchange(side, side.enrol(pages.bytes())).trade();
    side.offer(side.enrol(pages.bytes()).memory);
    EXPECT_EQ(query(weft_rkey_query, side.attach().rkey).native, 0U);
    expect_one_notice({"cma", "not permitted", "ptrace"});
  });
}

// They also have one host name, and each has a 127.0.0.1 with a worker on the same port.
TEST_F(Api, PeersInSeparateNetworksAreUnreachableAndAreToldTheMend) {
  set("WEFT_TLS=sm,tcp");
  set("WEFT_TCP_PORT_RANGE=50000");
  prepare([](int) { enter_namespaces(CLONE_NEWNET); });
  run_each(2, [](Side& side) {
    weft_endpoint_t* endpoint = nullptr;
    expect_error(weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint),
                 WEFT_ERR_UNREACHABLE, {"shm/memory: ", "WEFT_SHM_DIR", "tcp/lo: ", "only loopback"});
  });
}

TEST_F(Api, ContainersThatShareOnlyAVolumeUseSharedMemory) {
  const Volume volume;
  set("WEFT_SHM_DIR=" + volume.path());
  prepare([](int) { enter_namespaces(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNET); });
  run_each(2, [](Side& side) {
    Exchange exchange(side);
    exchange.trade();
    EXPECT_EQ(exchange.native(), kEveryOperation);
  });
}

TEST_F(Api, AKilledWorkersSocketInAVolumeIsClearedByTheNextWorker) {
  const Volume volume;
  set("WEFT_SHM_DIR=" + volume.path());
  run([](Side& side) { side.die(); });
  const std::vector<std::string> left = names_in(volume.path());
  ASSERT_EQ(left.size(), 1U);
  run([&](Side&) {
    const std::vector<std::string> now = names_in(volume.path());
    EXPECT_TRUE(now.size() == 1 && now != left);
  });
}

TEST_F(Api, CmaDeniedOnOneSideFallsBackThereWithOneNotice) {
  const Pages pages(Exchange::kRoom);
  const auto deny = [](int rank, int error) {
    if (rank == 0) deny_system_calls({SYS_process_vm_readv, SYS_process_vm_writev}, error);
  };
  for (const int error : {EPERM, ENOSYS}) {
    for (const bool from_the_start : {true, false}) {
      prepare([&](int rank) {
        if (from_the_start) deny(rank, error);
      });
      run_each(2, [&](Side& side) {
        Exchange exchange(side, side.enrol(pages.bytes()));
        if (!from_the_start) {
          exchange.trade();
          EXPECT_NE(exchange.native(), 0U);
          deny(side.rank(), error);
        }
        for (int round = 0; round < 3; ++round) exchange.trade();
        if (side.rank() == 0) return expect_one_notice({"cma", "seccomp"});
        EXPECT_NE(exchange.native(), 0U);
        EXPECT_EQ(logged_text(), "");
      });
    }
  }
}

// The kernel stops one call just short of 2 GiB, which here is in the middle of the last piece. The source is untouched
// and the other pieces are all one buffer, so that this takes little memory.
TEST_F(Api, ACmaTransferOfMoreThanTwoGibibytesArrivesWhole) {
  constexpr std::size_t kPiece = 136 * kMiB;
  constexpr std::size_t kLastPiece = 16 * kMiB;
  const Pages source((WEFT_IOV_MAX - 1) * kPiece + kLastPiece);
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        const Pages scratch(kPiece);
        Bytes last(kLastPiece);
        std::vector<weft_iov_t> iov(WEFT_IOV_MAX, {scratch.bytes().data(), kPiece, nullptr});
        iov.back() = {last.data(), last.size(), nullptr};
        initiator.complete([&](auto* done) {
          return weft_get_zcopy(remote, iov.data(), iov.size(), remote.base, remote.rkey, 0, done);
        });
        expect_bytes(last, pattern(kLastPiece, 1));
        EXPECT_EQ(initiator.counters().emulated, 0U);
      },
      [&](Side& target) {
        overwrite(source.bytes().last(kLastPiece), pattern(kLastPiece, 1));
        target.offer(target.enrol(source.bytes()).memory);
      });
}

// The kernel copies up to the page and reports success for that much.
TEST_F(Api, ACmaTransferThatMeetsAnUnreadablePageFails) {
  const Pages source(kLength);
  const Pages sound(kLength);
  expect_system(mprotect(&source.bytes()[kLength * 3 / 4], Pages::page_size(), PROT_NONE) == 0);
  for (const char* setting : {"WEFT_CMA_SHARE_SIZE=32k", "WEFT_CMA_SHARE_SIZE=1GiB"}) {
    set(setting);
    run(
        [&](Side& initiator) {
          const Remote readable = initiator.attach();
          const Remote unreadable = initiator.attach();
          expect_status(
              initiator.outcome([&](auto* done) { return readable.try_put(kZcopy, source.bytes(), 0, 0, done); }),
              WEFT_ERR_ACCESS);
          expect_status(
              initiator.outcome([&](auto* done) { return unreadable.try_get(kZcopy, sound.bytes(), 0, done); }),
              WEFT_ERR_ACCESS);
          initiator.settle();
          while (initiator.untaken_failures() > 0) expect_status(initiator.next_failure().status, WEFT_ERR_ACCESS);
        },
        [&](Side& target) {
          for (const Pages* pages : {&sound, &source}) target.offer(target.enrol(pages->bytes()).memory);
        });
  }
}

// Sleeping, and sending for a caller that is away, both use membarrier where they can.
TEST_P(EveryTransport, EverythingWorksWhereMembarrierIsDenied) {
  enum Denial { kOnBothSides, kOnOneSide, kAfterConnecting };
  set("WEFT_SPIN_TIME=2us");
  for (const Denial denial : {kOnBothSides, kOnOneSide, kAfterConnecting}) {
    prepare([&](int rank) {
      if (denial == kOnBothSides || (denial == kOnOneSide && rank == 0)) deny_system_calls({SYS_membarrier}, EPERM);
    });
    run_each(2, [&](Side& side) {
      Exchange exchange(side);
      if (denial == kAfterConnecting) deny_system_calls({SYS_membarrier}, EPERM);
      for (int turn = 0; turn < (denial == kAfterConnecting ? 10 : 300); ++turn) {
        if (turn % 2 == side.rank()) {
          exchange.remote.send_number(turn);
        } else {
          side.sleep_until([&] { return side.unread() > 0; });
          side.receive();
        }
      }
      constexpr std::uint64_t kBurst = 20;
      if (side.rank() == 0) side.receive_numbers(kBurst);
      for (std::uint64_t number = 0; side.rank() == 1 && number < kBurst; ++number) exchange.remote.send_number(number);
      side.barrier(kAway);
      if (denial != kAfterConnecting) exchange.trade();
      EXPECT_EQ(logged_text(), "");
    });
  }
}

TEST_F(Api, ASenderThatCannotTakeItsPeersWelcomeLeavesWhatItSentWhole) {
  run(
      [](Side& sender) {
        const auto receiver = sender.hear<pid_t>();
        while (!is_stopped(receiver)) nap(1ms);
        sender.connect().send(kBcopy, pattern(8 * kKiB, 1));
        // Two are left, which UBSan needs, and a welcome has three.
        int spare[2];
        expect_system(pipe(spare) == 0 && close(spare[0]) == 0 && close(spare[1]) == 0);
        const std::size_t usual = limit_descriptors(spare[1] + 1);
        expect_system(kill(receiver, SIGCONT) == 0);
        expect_words(sender.next_failure().message, {"descriptor"});
        limit_descriptors(usual);
        sender.settle();
        sender.tell(0);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.tell(getpid());
        raise(SIGSTOP);
        receiver.hear<int>(kPartner, kAway);
        expect_bytes(receiver.receive(), pattern(8 * kKiB, 1));
      });
}

}  // namespace
}  // namespace weft::test
