// The provider when memory or time runs out. For that, this program has an allocator and a clock of its own.
#include <chrono>
#include <cstdlib>

#include "node.h"

#ifndef SANITIZER_no
#define SANITIZER_OWNS_NEW
#endif

namespace {

thread_local std::chrono::milliseconds hurry{};  // what each reading adds to this thread's clock
thread_local std::chrono::milliseconds lead{};

}  // namespace

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  lead = hurry == hurry.zero() ? hurry : lead + hurry;
  return time_point(seconds(time.tv_sec) + nanoseconds(time.tv_nsec) + lead);
}

namespace weft::test {
namespace {

class Shortage : public Pair {};

TEST_P(Shortage, InjectedMessagesThatNobodyAsksForAreDropped10SecondsIntoTheCloseWithAWord) {
  setenv("WEFT_TAG_UNEXPECTED_LIMIT", "0", 1);
  open();
  unsetenv("WEFT_TAG_UNEXPECTED_LIMIT");
  const Bytes data(a->info->tx_attr->inject_size);
  for (int count = 0; count < 1000; ++count) post([&] { return fi_inject(a->ep, data.data(), data.size(), 0); });
  testing::internal::CaptureStderr();
  hurry = std::chrono::milliseconds(20);
  const auto start = std::chrono::steady_clock::now();
  a.reset();
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(10));
  EXPECT_LT(lead.count(), 11'000);  // which leaves out real time, as a busy machine stretches that
  hurry = {};
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("weft: dropping injected messages: "));
}

// The timers of tcp would take the hurry for silence.
INSTANTIATE_TEST_SUITE_P(Over, Shortage, testing::Values("shm"), [](const auto& test) { return test.param; });

#ifndef SANITIZER_OWNS_NEW

thread_local size_t least_refused = SIZE_MAX;

// Runs `call` while this thread cannot allocate `size` bytes or more at once.
auto without(size_t size, auto call) {
  least_refused = size;
  const auto result = call();
  least_refused = SIZE_MAX;
  return result;
}

TEST_P(Shortage, AnAtomicForWhichEitherSideLacksMemoryFailsAndTheNextWorks) {
  open();
  constexpr size_t kCount = 1024;
  std::vector<double> words(kCount, 2);
  std::vector<double> old(kCount);
  const Owned<fid_mr> region = b->expose(words.data(), 8 * kCount, 1);
  const auto start = [&](fi_op op, size_t count) {
    return fi_fetch_atomic(a->ep, words.data(), count, nullptr, old.data(), nullptr, 0, 0, 1, FI_DOUBLE, op, nullptr);
  };
  post([&] { return start(FI_ATOMIC_READ, 1); });
  next_good(*a);

  EXPECT_EQ(without(8 * kCount, [&] { return start(FI_SUM, kCount); }), -FI_ENOMEM);
  post([&] { return start(FI_ATOMIC_READ, kCount); });
  EXPECT_EQ(without(8 * kCount, [&] { return next(*a).err; }), FI_EIO);
  post([&] { return start(FI_ATOMIC_READ, kCount); });
  next_good(*a);
  EXPECT_EQ(old, std::vector<double>(kCount, 2));
}

TEST(GetInfo, RefusesAHintThoughThereIsNoMemoryForTheReason) {
  const Info hints = weft_hints();
  hints->ep_attr->type = FI_EP_MSG;
  get_info(nullptr);  // loads the provider
  EXPECT_FALSE(without(1, [&] { return get_info(hints.get()) != nullptr; }));
}

#endif

}  // namespace
}  // namespace weft::test

#ifndef SANITIZER_OWNS_NEW

void* operator new(size_t size) {
  void* memory = size < weft::test::least_refused ? std::malloc(std::max<size_t>(size, 1)) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

#endif
