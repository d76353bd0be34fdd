// Weft as a guest in a process: beside another context, across a fork or a stop, and leaving no trace.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include "support/harness.h"
#include "support/usage.h"

namespace weft::test {
namespace {

std::vector<void*> signal_handlers() {
  std::vector<void*> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    handlers.push_back(reinterpret_cast<void*>(action.sa_handler));
  }
  return handlers;
}

// Compares libc's code in memory with its file, so that a patch shows whenever it was made.
void expect_libc_unpatched() {
  int segments = 0;
  const auto compare = [](dl_phdr_info* object, std::size_t, void* count) {
    if (std::string_view(object->dlpi_name).find("/libc.so") == std::string_view::npos) return 0;
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      Bytes on_disk(segment.p_filesz);
      const int file = open(object->dlpi_name, O_RDONLY);
      expect_system(pread(file, on_disk.data(), on_disk.size(), segment.p_offset) > 0);
      close(file);
      expect_bytes({reinterpret_cast<std::uint8_t*>(object->dlpi_addr + segment.p_vaddr), on_disk.size()}, on_disk);
      ++*static_cast<int*>(count);
    }
    return 0;
  };
  dl_iterate_phdr(compare, &segments);
  EXPECT_GT(segments, 0);
}

// This program is linked to the library, so only a copy of the file can be loaded afresh.
void* load_a_copy_of_the_library() {
  Dl_info library = {};
  expect_system(dladdr(weft_version(), &library) != 0);
  const int original = open(library.dli_fname, O_RDONLY);
  const int copy = memfd_create("libweft", 0);
  while (sendfile(copy, original, nullptr, kMiB) > 0) continue;
  void* handle = dlopen(("/proc/self/fd/" + std::to_string(copy)).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(dlerror());
  return handle;
}

// Has two workers of a new context trade a message over `transports`, and removes it all again.
void use_a_new_context(const char* transports) {
  weft_context_t* context = nullptr;
  weft_worker_t* workers[2] = {};
  weft_endpoint_t* endpoint = nullptr;
  weft_memory_t* memory = nullptr;
  weft_rkey_t* rkey = nullptr;
  expect_ok(create_context({std::string("WEFT_TLS=") + transports}, &context));
  for (weft_worker_t*& worker : workers) expect_ok(weft_worker_create(context, nullptr, &worker));
  expect_ok(weft_memory_allocate(context, kMiB, nullptr, &memory));
  const Bytes address = address_of(workers[1]);
  const Bytes key = packed_key_of(memory);
  expect_ok(weft_connect(workers[0], address.data(), address.size(), nullptr, &endpoint));
  expect_ok(weft_rkey_unpack(endpoint, key.data(), key.size(), &rkey));

  bool arrived = false;
  const auto note_arrival = [](void* flag, const weft_message_t*) { *static_cast<bool*>(flag) = true; };
  expect_ok(weft_worker_set_handler(workers[1], kId, note_arrival, &arrived));
  expect_ok(wait_for(workers[0], kPatience, [&] { return weft_am_short(endpoint, kId, nullptr, 0, 0) == WEFT_OK; }));
  expect_ok(wait_for(workers[1], kPatience, [&] { return arrived; }));
  for (weft_worker_t* worker : workers) expect_ok(weft_worker_destroy(worker));
  expect_ok(weft_context_destroy(context));
}

// After a fork, ThreadSanitizer mistakes a new thread for one of the parent's if it is given that one's stack.
void avoid_inherited_stacks() {
  pthread_attr_t attributes;
  std::size_t size = 0;
  pthread_getattr_default_np(&attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_setstacksize(&attributes, 2 * size);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

TEST(Process, LoadingUsingAndUnloadingWeftLeavesSignalHandlersAndLibcAlone) {
  run_process([] {
    for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
    const std::vector<void*> handlers = signal_handlers();
    const auto expect_unchanged = [&](const char* stage) {
      SCOPED_TRACE(stage);
      EXPECT_TRUE(signal_handlers() == handlers);
      expect_libc_unpatched();
    };
    void* library = load_a_copy_of_the_library();
    expect_unchanged("loaded");
    weft_context_t* context = nullptr;
    expect_ok(
        reinterpret_cast<decltype(&weft_context_create)>(dlsym(library, "weft_context_create"))(nullptr, &context));
    use_a_new_context("sm");
    expect_unchanged("in use");
    expect_ok(reinterpret_cast<decltype(&weft_context_destroy)>(dlsym(library, "weft_context_destroy"))(context));
    EXPECT_EQ(dlclose(library), 0);
    expect_unchanged("unloaded");
  });
}

TEST(Process, TheBackgroundThreadTakesNoSignal) {
  run_process([] {
    use_a_new_context("sm");  // A sanitizer starts its own thread along with the first.
    const std::vector<std::string> earlier = names_in("/proc/self/task");
    weft_context_t* context = nullptr;
    expect_ok(weft_context_create(nullptr, &context));
    nap(10ms);  // A thread starts with all signals blocked, whatever it goes on to choose.
    int new_threads = 0;
    for (const std::string& thread : names_in("/proc/self/task")) {
      if (std::binary_search(earlier.begin(), earlier.end(), thread)) continue;
      ++new_threads;
      const std::uint64_t blocked = std::stoull(status_of("self", thread, "SigBlk:"), nullptr, 16);
      for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1, SIGPROF, SIGRTMAX}) {
        EXPECT_TRUE(blocked >> (number - 1) & 1) << "signal " << number;
      }
    }
    EXPECT_EQ(new_threads, 1);
    sigset_t own = {};
    pthread_sigmask(SIG_SETMASK, nullptr, &own);
    EXPECT_FALSE(sigismember(&own, SIGUSR1));
    expect_ok(weft_context_destroy(context));
  });
}

TEST(Process, ADestroyedContextLeavesNoDescriptorOrSharedMappingAndSaysNothing) {
  run_process([] {
    const std::vector<std::string> descriptors = names_in("/proc/self/fd");
    use_a_new_context("sm");
    EXPECT_TRUE(names_in("/proc/self/fd") == descriptors);
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) EXPECT_EQ(line.find("memfd:"), std::string::npos) << line;
    EXPECT_EQ(logged_text(), "");
  });
}

TEST_P(EveryPathBetweenProcesses, TwoContextsInOneProcessTalkAndOneOutlivesTheOther) {
  share(Sharing::kProcess);
  set_for(1, "WEFT_EMULATE=y");
  run_each(2, [](Side& side) {
    side.listen();
    // Each context has its own keys and its own settings.
    side.expose(pattern(kMiB, side.rank()), {.flags = WEFT_MEMORY_CHOSEN_KEY, .key = 5});
    const Remote remote = side.attach();
    expect_bytes(remote.get(kZcopy, kMiB), pattern(kMiB, 1 - side.rank()));
    const std::uint32_t native = side.rank() == 0 ? side.path().native : 0;
    side.until([&] { return query(weft_rkey_query, remote.rkey).native == native; });
    use_a_new_context("sm");
    remote.send_number(0);
    side.receive_numbers(1);
  });
}

TEST_P(EveryPathBetweenProcesses, AForkDuringTrafficLeavesTheParentUnharmedAndTheChildCanUseWeft) {
  run(
      [](Side& parent) {
        const Remote remote = parent.attach();
        const Link link = parent.connect_counting_replies();
        link.flush();
        Bytes incoming(kMiB);
        Tracker get;
        parent.start(get, [&](auto* done) { return remote.try_get(kZcopy, incoming, 0, done); });
        for (std::uint64_t number = 0; number < 100; ++number) link.send_number(number);

        const pid_t child = fork_while_other_threads_sleep();
        expect_system(child >= 0);
        if (child == 0) {
          prctl(PR_SET_PDEATHSIG, SIGKILL);
          avoid_inherited_stacks();
          use_a_new_context("sm");
          _exit(0);
        }
        for (std::uint64_t number = 100; number < 200; ++number) link.send_number(number);
        int status = -1;
        parent.until([&] { return waitpid(child, &status, WNOHANG) == child; });
        EXPECT_EQ(status, 0);

        parent.await(get);
        expect_bytes(incoming, pattern(kMiB, 1));
        link.send_number(200);
        parent.until([&] { return link.replies() == 201; });
        parent.connect().flush();
      },
      [](Side& peer) {
        peer.echo();
        peer.expose(pattern(kMiB, 1));
      });
}

// First the link awaits its answer, and then only the key of a second allocation.
TEST_P(EveryPathBetweenProcesses, TheAnswerForAProvisionalKeyWakesAWaiter) {
  run(
      [](Side& initiator) {
        const std::vector keys{initiator.hear_bytes(), initiator.hear_bytes()};
        const auto target = initiator.hear<pid_t>();
        std::optional<Link> link;
        for (const Bytes& key : keys) {
          expect_system(kill(target, SIGSTOP) == 0);
          initiator.until([&] { return is_stopped(target); });
          if (!link) link = initiator.connect();
          const Remote remote = link->unpack(key);
          const std::jthread waker([&] {
            std::this_thread::sleep_for(50ms);
            expect_system(kill(target, SIGCONT) == 0);
          });
          const auto is_final = [&] { return query(weft_rkey_query, remote.rkey).flags == 0; };
          const auto deadline = Clock::now() + kPatience;
          expect_ok(wait_for(initiator.worker(), kPatience, is_final));
          EXPECT_LT(Clock::now(), deadline);
          EXPECT_EQ(query(weft_rkey_query, remote.rkey).native, initiator.path().native);
        }
      },
      [](Side& target) {
        target.expose(8);
        target.expose(8);
        target.tell(getpid());
      });
}

TEST_F(Api, AStoppedPeerIsNotDeadAndItsKeyIsEmulatedUntilItAnswers) {
  run(
      [](Side& initiator) {
        const Bytes key = initiator.hear_bytes();
        const auto target = initiator.hear<pid_t>();
        expect_system(kill(target, SIGSTOP) == 0);
        initiator.until([&] { return is_stopped(target); });
        const Remote remote = initiator.connect().unpack(key);
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).native, 0U);
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).flags, WEFT_RKEY_PROVISIONAL);
        std::uint64_t fetched = 1;
        Tracker tracker;
        initiator.start(tracker, [&](auto* done) { return remote.try_fetch(kAddOne, &fetched, 0, done); });
        initiator.settle();
        EXPECT_FALSE(tracker.done());

        expect_system(kill(target, SIGCONT) == 0);
        initiator.await(tracker);
        EXPECT_EQ(fetched, 0U);
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).flags == 0; });
        EXPECT_EQ(query(weft_rkey_query, remote.rkey).native, kEveryOperation);
        EXPECT_EQ(remote.fetch(kAddOne), 1U);
      },
      [](Side& target) {
        target.expose(8);
        target.tell(getpid());
      });
}

TEST_P(EveryPathBetweenProcesses, APeersDeathIsSeenThoughItsForkedChildLivesOn) {
  expect_deaths();
  const Shared<std::atomic<bool>> seen;
  run(
      [&](Side& survivor) {
        const Link link = survivor.connect();
        link.send_number(0);
        expect_status(survivor.next_failure().status, WEFT_ERR_PEER_LOST);
        *seen = true;
      },
      [&](Side& victim) {
        victim.listen();
        victim.receive();
        if (fork() != 0) victim.die();
        for (const auto deadline = Clock::now() + 2 * kPatience; !*seen && !test_is_over() && Clock::now() < deadline;)
          nap(1ms);
        _exit(0);
      });
}

TEST_P(EveryPathBetweenProcesses, AForkedChildThatDestroysItsParentsHandlesChangesNothing) {
  run_each(2, [](Side& side) {
    const Region& region = side.expose(pattern(8, side.rank()));
    const Remote remote = side.attach();
    remote.flush();
    const pid_t child = fork();
    if (child == 0) {
      const bool harmless =
          weft_rkey_release(remote.rkey) == WEFT_OK && weft_endpoint_close(remote, 0, nullptr) == WEFT_OK &&
          weft_memory_release(region.memory) == WEFT_OK && weft_worker_destroy(side.worker()) == WEFT_OK &&
          weft_context_destroy(side.context()) == WEFT_OK;
      _exit(harmless ? 0 : 1);
    }
    int status = -1;
    side.until([&] { return waitpid(child, &status, WNOHANG) == child; });
    EXPECT_EQ(status, 0);
    side.barrier();
    expect_bytes(remote.get(kZcopy, 8), pattern(8, 1 - side.rank()));
  });
}

}  // namespace
}  // namespace weft::test
