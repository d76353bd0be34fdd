// When the system refuses, Weft says what it tried, or takes another way. A denial is for good, so each has a process.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/actor.h"
#include "support/confinement.h"
#include "ucs/cache_support.h"
#include "ucs/memory/address_space.h"
#include "ucs/memory/mapping_events.h"
#include "ucs/sys/inet.h"

namespace weft::test {
namespace {

using ucs::in_new_process;

void expect_no_context(std::initializer_list<long> calls, int error, weft_status_t status, Words words) {
  in_new_process([&] {
    std::thread([] {}).join();  // a sanitizer starts its own thread with the first
    deny_system_calls(calls, error);
    const std::array<const char*, 2> settings{"WEFT_TLS=shm", nullptr};
    const weft_context_params_t params{sizeof params, settings.data()};
    weft_context_t* context = nullptr;
    expect_error(weft_context_create(&params, &context), status, words);
  });
}

TEST(Denial, OfAThreadNamesTheLimit) {
  expect_no_context({SYS_clone, SYS_clone3}, EAGAIN, WEFT_ERR_SYSTEM, {"background thread", "ulimit -u"});
}

TEST(Denial, OfRandomBytesLeavesNoWorkerWithAGuessableToken) {
  in_new_process([] {
    deny_system_calls({SYS_getrandom}, ENOSYS);
    const Stage stage({"WEFT_TLS=self"});
    expect_error(Actor().open(stage), WEFT_ERR_SYSTEM, {"cannot get random bytes"});
  });
}

TEST(Denial, OfASegmentsSizeOrPagesIsReported) {
  in_new_process([] {
    const auto create = [] { return uct::to_public(ucs::SharedSegment::create("test", 8192, 4096).status()); };
    deny_system_calls({SYS_fallocate}, ENOSPC);
    expect_error(create(), WEFT_ERR_NO_MEMORY, {"cannot reserve 4096 bytes of shared memory"});
    deny_system_calls({SYS_ftruncate}, EPERM);
    expect_error(create(), WEFT_ERR_SYSTEM, {"cannot size shared segment \"test\" to 8192 bytes"});
  });
}

TEST(Denial, OfTheProcessesMapIsNotTakenForAnEmptyOne) {
  in_new_process([] {
    deny_system_calls({SYS_openat}, EACCES);
    expect_error(uct::to_public(ucs::mapped_areas({0, UINTPTR_MAX}).status()), WEFT_ERR_SYSTEM,
                 {"cannot read /proc/thread-self/maps: Permission denied"});
  });
}

TEST(Denial, OfTheListOfNetworkDevicesIsReported) {
  in_new_process([] {
    deny_system_calls({SYS_socket}, EACCES);
    expect_error(uct::to_public(ucs::list_network_devices().status()), WEFT_ERR_SYSTEM,
                 {"cannot list the network devices: Permission denied"});
  });
}

TEST(Denial, OfListeningIsNotTakenForABusyPort) {
  in_new_process([] {
    const Stage stage({"WEFT_TLS=tcp"});
    deny_system_calls({SYS_listen}, EACCES);
    expect_error(Actor().open(stage), WEFT_ERR_SYSTEM, {"cannot listen on ", "Permission denied"});
  });
}

// On this thread and those that it starts, `call` with this second argument only gives `error`, which may be zero.
void deny_request(std::uint32_t call, std::uint32_t request, std::uint32_t error) {
  auto steps = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog program{steps.size(), steps.data()};
  expect_system(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

TEST(Denial, OfAnyPartOfUserfaultfdIsFoundAtTheStart) {
  struct Flaw {
    std::uint32_t request;
    std::uint32_t error;
    weft_status_t status;
    const char* words;
  };
  for (const Flaw& flaw : {
           Flaw{UFFDIO_REGISTER, EINVAL, WEFT_ERR_SYSTEM, "cannot watch anonymous memory: Invalid argument"},
           Flaw{UFFDIO_REGISTER, 0, WEFT_ERR_UNSUPPORTED, "did not report a page that was unmapped"},
           Flaw{UFFDIO_WRITEPROTECT, EINVAL, WEFT_ERR_UNSUPPORTED, "does not tell when an unmapping is under way"},
           Flaw{UFFDIO_WRITEPROTECT, EAGAIN, WEFT_ERR_UNSUPPORTED, "does not tell when an unmapping is under way"},
       }) {
    in_new_process([&] {
      deny_request(SYS_ioctl, flaw.request, flaw.error);
      expect_error(uct::to_public(ucs::MappingEvents().start()), flaw.status, {flaw.words});
    });
  }
}

// Two workers, in a process of their own.
struct Pair {
  static void over(const char* transports, Call<void(Pair&)> body) {
    in_new_process([&] {
      Pair pair(transports);
      body(pair);
    });
  }

  explicit Pair(const char* transports) : stage({transports}) {}

  weft_status_t put(weft_endpoint_t* endpoint, weft_rkey_t* key) {
    const weft_iov_t piece = piece_of(data);
    const weft_status_t status = weft_put_zcopy(endpoint, &piece, 1, 0, key, 0, nullptr);
    Outcome flushed;
    if (status >= WEFT_OK && weft_endpoint_flush(endpoint, 0, &flushed) == WEFT_IN_PROGRESS)
      run({&near, &far}, [&] { return flushed.calls != 0; });
    return status;
  }

  Bytes data = pattern(4 * kKiB, 1);
  Stage stage;
  Actor near{stage};
  Actor far{stage};
};

TEST(Denial, OfAChannelEndsTheEndpointOnItsFirstUse) {
  Pair::over("WEFT_TLS=shm", [](Pair& pair) {
    weft_endpoint_t* endpoint = pair.near.connect(pair.far);
    deny_system_calls({SYS_memfd_create}, ENOMEM);
    expect_error(weft_am_short(endpoint, 0, nullptr, 0, 0), WEFT_ERR_NO_MEMORY, {"a shared segment"});
    pair.near.expect_failure(WEFT_ERR_NO_MEMORY, {"a shared segment"});
  });
}

TEST(Denial, OfADescriptorOrMemoryToShmDoesNotHaveTcpTried) {
  for (const int error : {EMFILE, ENOMEM}) {
    Pair::over("WEFT_TLS=shm,tcp", [&](Pair& pair) {
      const Bytes address = pair.far.address();
      deny_system_calls({SYS_socket}, error);
      weft_endpoint_t* endpoint = nullptr;
      expect_error(weft_connect(pair.near.worker, address.data(), address.size(), nullptr, &endpoint),
                   error == EMFILE ? WEFT_ERR_SYSTEM : WEFT_ERR_NO_MEMORY, {"shm/memory: "});
      EXPECT_EQ(std::string_view(weft_last_error()).find("tcp/"), std::string_view::npos);
    });
  }
}

TEST(Denial, OfALocalConnectionNamesTheSocketAndTheCause) {
  Pair::over("WEFT_TLS=shm", [](Pair& pair) {
    const Bytes address = pair.far.address();
    deny_system_calls({SYS_connect}, EACCES);
    weft_endpoint_t* endpoint = nullptr;
    expect_error(weft_connect(pair.near.worker, address.data(), address.size(), nullptr, &endpoint), WEFT_ERR_SYSTEM,
                 {"cannot connect to @weft-shm-", "Permission denied"});
  });
}

// The locks keep the background thread out, so the connection is accepted only once the descriptors have run out.
TEST(Denial, OfADescriptorForALocalCallerIsToldToIt) {
  Pair::over("WEFT_TLS=shm", [](Pair& pair) {
    std::ignore = pair.near.greet(pair.far);  // UBSan needs descriptors for each type that it has not yet seen
    const Bytes address = pair.far.address();
    {
      uct::Worker& far = uct::impl(pair.far.worker);
      const uct::Worker::Call far_call(far);
      std::ignore = pair.near.connect(address);
      const uct::Worker::Call near_call(uct::impl(pair.near.worker));
      const ucs::LoweredLimit limit(RLIMIT_NOFILE, 256);
      std::vector<ucs::Descriptor> taken;
      while (taken.emplace_back(dup(STDERR_FILENO))) continue;
      expect_ok(uct::to_public(far.event_loop().dispatch()));
    }
    pair.near.expect_failure(WEFT_ERR_SYSTEM, {"the peer refused", "cannot accept a peer", "ulimit -n"});
  });
}

TEST(Denial, OfAWatchOnALocalCallerDropsItWithAWarning) {
  Pair::over("WEFT_TLS=shm", [](Pair& pair) {
    const Bytes address = pair.far.address();
    {
      uct::Worker& far = uct::impl(pair.far.worker);
      const uct::Worker::Call call(far);
      std::ignore = pair.near.connect(address);
      deny_request(SYS_epoll_ctl, EPOLL_CTL_ADD, ENOSPC);
      expect_ok(uct::to_public(far.event_loop().dispatch()));
    }
    expect_words(pair.stage.log(), {"dropped a local connection", "fs.epoll.max_user_watches"});
    pair.near.expect_failure(WEFT_ERR_PEER_CLOSED, {"over shm"});
  });
}

TEST(Denial, OfAMappingLeavesAnAllocationToBeCopied) {
  Pair::over("WEFT_TLS=shm,cma", [](Pair& pair) {
    weft_endpoint_t* endpoint = pair.near.greet(pair.far);
    const Exposed first(pair.stage, pair.data.size()), second(pair.stage, pair.data.size());
    weft_rkey_t* mapped = first.key_for(endpoint);
    run({&pair.near}, [&] { return query(weft_rkey_query, mapped).pointer != nullptr; });
    deny_system_calls({SYS_fcntl}, EPERM);  // which checks the seals
    weft_rkey_t* key = second.key_for(endpoint);
    expect_accepted(pair.put(endpoint, key));
    EXPECT_EQ(query(weft_rkey_query, key).pointer, nullptr);
    expect_bytes({static_cast<std::uint8_t*>(query(weft_memory_query, second.memory).address), pair.data.size()},
                 pair.data);
  });
}

// Calls `body` with two keys that have been found to allow cross-memory attach, which now fails with `error`.
void with_cma_denied(int error, Call<void(Pair&, weft_endpoint_t*, std::span<weft_rkey_t* const>, Buffer)> body) {
  Pair::over("WEFT_TLS=shm,cma", [&](Pair& pair) {
    weft_endpoint_t* endpoint = pair.near.greet(pair.far);
    Bytes target(pair.data.size());
    const Exposed memory(pair.stage, target);
    const std::array keys{memory.key_for(endpoint), memory.key_for(endpoint)};
    for (weft_rkey_t* key : keys) run({&pair.near}, [&] { return query(weft_rkey_query, key).native != 0; });
    deny_system_calls({SYS_process_vm_readv, SYS_process_vm_writev}, error);
    body(pair, endpoint, keys, target);
  });
}

TEST(Denial, OfCmaByAPeerWhoseMainThreadHasEndedSendsEveryKeyThroughBuffers) {
  with_cma_denied(ESRCH, [](Pair& pair, weft_endpoint_t* endpoint, auto keys, Buffer target) {
    for (weft_rkey_t* key : keys) {
      std::ranges::fill(target, 0);
      expect_accepted(pair.put(endpoint, key));
      expect_bytes(target, pair.data);
      EXPECT_EQ(query(weft_rkey_query, key).native, 0);
    }
    EXPECT_EQ(pair.stage.log().find("cma does not"), std::string::npos);
  });
}

TEST(Denial, OfTheKernelsMemoryFailsOneCopyButDoesNotGiveUpCma) {
  with_cma_denied(ENOMEM, [](Pair& pair, weft_endpoint_t* endpoint, auto keys, Buffer /*target*/) {
    expect_error(pair.put(endpoint, keys[0]), WEFT_ERR_NO_MEMORY, {"cannot copy to or from the peer"});
    EXPECT_NE(query(weft_rkey_query, keys[0]).native, 0);
  });
}

TEST(Denial, OfAConnectionNamesTheAddressAndTheCause) {
  Pair::over("WEFT_TLS=tcp", [](Pair& pair) {
    weft_endpoint_t* endpoint = pair.near.connect(pair.far);
    deny_system_calls({SYS_connect}, ENETUNREACH);
    weft_am_short(endpoint, 0, nullptr, 0, 0);
    pair.near.expect_failure(WEFT_ERR_UNREACHABLE, {"127.0.0.1", "no connection: Network is unreachable"});
  });
}

TEST(Denial, OfASocketsOwnAddressHasItsCallerRefused) {
  Pair::over("WEFT_TLS=tcp", [](Pair& pair) {
    weft_endpoint_t* endpoint = pair.near.connect(pair.far);
    deny_system_calls({SYS_getsockname}, ENOBUFS);
    weft_am_short(endpoint, 0, nullptr, 0, 0);
    pair.near.expect_failure(WEFT_ERR_UNREACHABLE, {"on a device that the worker does not use"});
  });
}

void expect_broken_read(int error, weft_status_t status, const char* cause) {
  Pair::over("WEFT_TLS=tcp", [&](Pair& pair) {
    const Actor& near = pair.near;
    std::ignore = near.greet(pair.far);
    weft_endpoint_t* back = pair.far.greet(near);  // on the same socket
    deny_system_calls({SYS_recvfrom}, error);
    expect_ok(weft_am_short(back, 0, nullptr, 0, 0));
    pair.near.expect_failure(status, {"the connection to the peer broke", cause});
  });
}

TEST(Denial, OfAReadLosesThePeer) { expect_broken_read(ETIMEDOUT, WEFT_ERR_PEER_LOST, "timed out"); }
TEST(Denial, OfAReadIntoABadBufferDoesNotBlameThePeer) { expect_broken_read(EFAULT, WEFT_ERR_ACCESS, "Bad address"); }

}  // namespace
}  // namespace weft::test
