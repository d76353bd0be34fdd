// Preloaded into a benchmark, it counts the instructions and doorbells of a library over verbs. Only for x86-64.
//
// The processor's trap flag stops the thread after each instruction. Those of the program itself and of the verbs
// provider are left out. As that is very slow, the library is kept from noticing: its clock goes by the count, and its
// other threads wait, as if the whole count took the fraction of a millisecond that it would on a card.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <poll.h>
#include <sys/epoll.h>
#include <ucontext.h>
#include <unistd.h>
#include <x86intrin.h>

#include <array>
#include <atomic>
#include <csignal>

#include "common/steps.h"

namespace {

constexpr std::uint64_t kTrapFlag = 1 << 8;
constexpr std::uint64_t kInstructionsPerClockRead = 40;  // of the kernel's own, in the vDSO
constexpr std::uint64_t kInstructionsPerNanosecond = 4;
constexpr std::uint64_t kNanosecondsPerDoorbell = 100;

struct Span {
  std::uintptr_t start;
  std::uintptr_t end;
};

bench::Steps counts;
std::array<Span, 2> left_out;
std::atomic<pthread_t> stepped_thread = 0;
timespec start_time;
ibv_context_ops provider;

bool is_stepped() { return stepped_thread == pthread_self(); }

void set_trap(bool on) { __writeeflags(on ? __readeflags() | kTrapFlag : __readeflags() & ~kTrapFlag); }

void on_trap(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const auto place = std::uintptr_t(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
  for (const Span& span : left_out) {
    if (place >= span.start && place < span.end) return;
  }
  ++counts.instructions;
}

Span object_around(const void* address) {
  dl_find_object found{};
  _dl_find_object(const_cast<void*>(address), &found);
  return {std::uintptr_t(found.dlfo_map_start), std::uintptr_t(found.dlfo_map_end)};
}

template <class Call>
auto uncounted(Call call) {
  if (!is_stepped()) return call();
  set_trap(false);
  const auto result = call();
  set_trap(true);
  return result;
}

template <class Function>
Function* next(Function* /*own*/, const char* name) {
  return uncounted([&] { return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name)); });
}

int after_the_count(int result) {
  while (stepped_thread != 0 && !is_stepped()) usleep(10'000);
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void bench_start_steps() {
  left_out = {object_around(__builtin_return_address(0)), object_around(&counts)};
  struct sigaction action {};
  action.sa_sigaction = on_trap;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  clock_gettime(CLOCK_MONOTONIC, &start_time);
  counts = {};
  stepped_thread = pthread_self();
  set_trap(true);
}

bench::Steps bench_stop_steps() {
  set_trap(false);
  stepped_thread = 0;
  return counts;
}

// The calls of the data path are inline, and go through this table.
ibv_context* ibv_open_device(ibv_device* device) {
  void* real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), "ibv_open_device");  // a module loaded it
  ibv_context* context = reinterpret_cast<decltype(&ibv_open_device)>(real)(device);
  if (context == nullptr) return nullptr;
  ibv_context_ops& ops = context->ops;
  provider = ops;
  ops.post_send = [](auto... all) {
    counts.doorbells += is_stepped() ? 1 : 0;
    return uncounted([&] { return provider.post_send(all...); });
  };
  ops.poll_cq = [](auto... all) { return uncounted([&] { return provider.poll_cq(all...); }); };
  ops.post_recv = [](auto... all) { return uncounted([&] { return provider.post_recv(all...); }); };
  ops.post_srq_recv = [](auto... all) { return uncounted([&] { return provider.post_srq_recv(all...); }); };
  return context;
}

int clock_gettime(clockid_t clock, timespec* time) {
  static auto* const real = next(clock_gettime, "clock_gettime");
  if (!is_stepped()) return real(clock, time);
  counts.instructions += kInstructionsPerClockRead;
  *time = start_time;
  time->tv_nsec += long(counts.instructions / kInstructionsPerNanosecond + counts.doorbells * kNanosecondsPerDoorbell);
  return 0;
}

int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  return after_the_count(next(ppoll, "ppoll")(fds, count, timeout, mask));
}

int epoll_wait(int set, epoll_event* events, int count, int timeout) {
  const int result = next(epoll_wait, "epoll_wait")(set, events, count, timeout);
  return timeout != 0 ? after_the_count(result) : result;  // else its caller may hold a lock
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
