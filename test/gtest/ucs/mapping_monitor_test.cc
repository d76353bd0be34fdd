// The registration cache among threads, allocators, other caches and forks, and what it leaves in the kernel.
#include <dlfcn.h>
#include <malloc.h>
#include <poll.h>
#include <sys/wait.h>

#include <latch>
#include <random>

#include "cache_support.h"
#include "support/heap_in_use.h"
#include "ucs/sys/text.h"

// A child of a process with threads starts threads of its own here.
extern "C" const char* __tsan_default_options() { return "die_after_fork=0"; }  // NOLINT(readability-identifier-naming)

namespace weft::ucs {
namespace {

using test::heap_in_use;

TEST(AddressSpace, BothWaysOfReadingItFindTheKindsOfMemory) {
  const Pages pages(7);
  const Descriptor file(memfd_create("a name with spaces", MFD_CLOEXEC));
  map(pages.at(2), kPage, MAP_PRIVATE, file.get());
  map(pages.at(3), kPage, MAP_SHARED | MAP_ANONYMOUS);
  mprotect(pages.at(5), 2 * kPage, PROT_READ);
  munmap(pages.at(4), kPage);
  const uintptr_t start = AddressRange::of(pages.at(0), 0).begin;
  for (const auto read : {mapped_areas, parse_mapped_areas}) {
    std::string found;
    for (const MappedArea& area : value_of(read(AddressRange::of(pages.at(1), 5 * kPage)))) {
      found += format("%zu+%zu %s, ", (area.range.begin - start) / kPage, area.range.length() / kPage,
                      area.is_private_anonymous ? "own" : "other");
    }
    EXPECT_EQ(found, "0+2 own, 2+1 other, 3+1 other, 5+2 own, ");
  }
  map(pages.at(4), kPage);
}

TEST(Monitor, UnpinsAndUnregistersThoughNobodyCalls) {
  const Pages pages(2);
  const Pages kept(1);
  Sender sender;
  sender.acquire(pages.at(0));
  sender.acquire(kept.at(0));
  EXPECT_TRUE(is_watched(pages.at(1)));
  madvise(pages.at(0), kPage, MADV_DONTNEED);
  EXPECT_TRUE(eventually([&] { return sender.device.pinned_now == 1; }));
  EXPECT_TRUE(eventually([&] {
    std::this_thread::sleep_for(50ms);
    return !is_watched(pages.at(1));
  }));
  EXPECT_TRUE(is_watched(kept.at(0)));
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(1)));
  EXPECT_TRUE(is_watched(pages.at(1)));
}

TEST(Monitor, LeavesAMappingWholeSoThatItCanBeMovedAndGrown) {
  const Pages pages(8);
  const Pages target(32);
  Sender other;
  ASSERT_EQ(other.cache.why_unusable(), nullptr);
  {
    Sender sender;
    sender.acquire(pages.at(3));
    ASSERT_EQ(mremap(pages.at(0), pages.size(), target.size(), MREMAP_MAYMOVE | MREMAP_FIXED, target.at(0)),
              target.at(0));
    map(pages.at(0), pages.size());
    EXPECT_TRUE(is_watched(target.at(31)));
  }
  EXPECT_FALSE(is_watched(target.at(31)));
  EXPECT_EQ(value_of(mapped_areas(AddressRange::of(target.at(0), target.size()))).size(), 1);
}

TEST(Monitor, AHundredThousandRegionsSplitNoArea) {
  constexpr size_t kRegions = 100'000;
  const Pages pages(2 * kRegions);
  WeightlessDevice device;
  const Log log;
  RegistrationCache cache(kRoomy, log);
  for (int round = 0; round < 2; ++round) {
    for (size_t region = 0; region < kRegions; ++region) value_of(cache.acquire(device, pages.at(2 * region), 1, 0));
  }
  EXPECT_EQ(cache.counters().hits, kRegions);
  EXPECT_EQ(value_of(mapped_areas(AddressRange::of(pages.at(0), pages.size()))).size(), 1);
  map(pages.at(0), pages.size());
  EXPECT_EQ(cache.counters().invalidations, kRegions);
}

TEST(Monitor, WatchesNoNewAreaOnceHalfOfTheKernelsLimitIsUsed) {
  const size_t half = max_mapped_areas() / 2;
  const Pages buffer(1);
  const Pages crowd(half + 2);
  for (size_t page = 0; page <= half; page += 2) ASSERT_EQ(mprotect(crowd.at(page), kPage, PROT_NONE), 0);
  ASSERT_GT(value_of(mapped_areas(kAllAddresses)).size(), half);
  Sender sender;
  EXPECT_TRUE(sender.sends_fresh_data(buffer.at(0)));
  EXPECT_FALSE(is_watched(buffer.at(0)));
  map(crowd.at(0), crowd.size());
  EXPECT_TRUE(eventually([&] { return sender.hits(buffer.at(0)); }));
}

TEST(Monitor, MemoryStaysFlatOverAHundredThousandUnmappings) {
  constexpr int kCycles = 100'000;
  const Pages pages(kCycles + 1);
  Sender sender;
  sender.acquire(pages.at(kCycles));  // keeps the whole area watched, with no further call
  const size_t before = heap_in_use();
  size_t most = 0;
  for (int cycle = 0; cycle < kCycles; ++cycle) {
    map(pages.at(cycle), kPage);
    if (cycle % 500 == 0) most = std::max(most, heap_in_use());
  }
  EXPECT_LT(most, before + (1 << 20));
  EXPECT_TRUE(sender.hits(pages.at(kCycles)));
}

TEST(Monitor, MemoryStaysFlatOverAHundredThousandBuffersThatComeAndGo) {
  WeightlessDevice device;
  const Log log;
  RegistrationCache cache(kRoomy, log);
  ASSERT_EQ(cache.why_unusable(), nullptr);
  const size_t before = heap_in_use();
  size_t most = 0;
  constexpr int kCycles = 100'000;
  for (int cycle = 0; cycle < kCycles; ++cycle) {
    value_of(cache.acquire(device, Pages(1).at(0), kPage, 0));
    if (cycle % 500 == 0) most = std::max(most, heap_in_use());
  }
  EXPECT_LT(most, before + (1 << 20));
  EXPECT_EQ(cache.counters().invalidations, kCycles);
}

TEST(Monitor, TwoCachesWatchTheSameMemory) {
  const Pages pages(1);
  auto first = std::make_unique<Sender>();
  Sender second;
  for (int round = 0; round < 2; ++round) {
    for (Sender* sender : {first.get(), &second}) {
      EXPECT_TRUE(sender->sends_fresh_data(pages.at(0)));
      EXPECT_TRUE(sender->hits(pages.at(0)));
    }
    if (round == 0) map(pages.at(0), kPage);
  }
  first.reset();
  map(pages.at(0), kPage);
  EXPECT_TRUE(second.sends_fresh_data(pages.at(0)));
}

TEST(Monitor, LeavesAloneWhatAnotherUserfaultfdHas) {
  const Pages pages(1);
  MappingEvents stranger;
  ASSERT_EQ(stranger.start(), Status::kOk);
  {
    Sender sender;
    sender.acquire(pages.at(0));
    ASSERT_TRUE(stranger.enable(AddressRange::of(map(pages.at(0), kPage), kPage)));
    EXPECT_TRUE(sender.sends_fresh_data(pages.at(0)));
    EXPECT_FALSE(sender.hits(pages.at(0)));
  }
  EXPECT_TRUE(is_watched(pages.at(0)));
}

// An open queue at the head of the line holds the reader up before it comes to the cache's.
TEST(Monitor, AnAddressThatIsReusedBeforeItsEventIsReadMisses) {
  const Pages pages(1);
  ChangeQueue obstacle;
  const std::shared_ptr<MappingMonitor> monitor = value_of(MappingMonitor::share());
  monitor->subscribe(obstacle);
  Sender sender;
  std::latch running(3);
  std::latch held_up(1);
  std::latch done(3);
  on_threads(3, [&](int thread) {
    if (thread == 2) sender.earn_the_bias(pages.at(0));
    running.arrive_and_wait();
    if (thread == 0) {
      const auto lookups = [&] { return sender.cache.counters().hits + sender.cache.counters().misses; };
      const uint64_t before = lookups();
      obstacle.open();
      held_up.count_down();
      EXPECT_TRUE(eventually([&] { return lookups() > before; }));
      obstacle.close();
    } else if (held_up.wait(); thread == 1) {
      munmap(pages.at(0), kPage);
    } else {
      EXPECT_TRUE(eventually([&] { return !is_mapped(pages.at(0), kPage); }));
      EXPECT_TRUE(sender.sends_fresh_data(map(pages.at(0), kPage)));
    }
    done.arrive_and_wait();
  });
  monitor->unsubscribe(obstacle);
}

TEST(ReuseCheck, TrustsOnlyTheHeapOnceThereHasBeenASecondThread) {
  const Pages pages(1);
  const AddressRange mapped = AddressRange::of(pages.at(0), kPage);
  const AddressRange heap = AddressRange::of(sbrk(intptr_t(kPage)), kPage);
  ReuseCheck check(false);
  on_threads(1, [&](int /*thread*/) {
    EXPECT_FALSE(check.rules_out(mapped));
    check.refresh();
  });
  EXPECT_FALSE(check.rules_out(mapped));
  EXPECT_TRUE(check.rules_out(heap));
  EXPECT_TRUE(ReuseCheck(true).rules_out(mapped));
}

// The blocks are large enough for an allocator to hand them back to the kernel, some while it holds its own locks.
void send_from_the_heap_on_many_threads() {
  Sender sender({16, SIZE_MAX, Monitor::kUserfaultfd});
  on_threads(6, [&](int thread) {
    std::mt19937 random(thread);
    for (int round = 0; round < 1500; ++round) {
      const size_t size = (size_t{16} << 10) << random() % 12;
      auto* block = static_cast<std::byte*>(std::malloc(size));
      const bool is_fresh = thread < 2 || (sender.sends_fresh_data(block) && sender.sends_fresh_data(block));
      std::free(block);
      if (round % 64 == 0) malloc_trim(0);
      ASSERT_TRUE(is_fresh) << "round " << round;
    }
  });
  EXPECT_GT(sender.cache.counters().hits, 0);
  EXPECT_GT(sender.cache.counters().invalidations, 0);
}

TEST(Monitor, ThreadsThatAllocateAndFreeSendFreshData) { send_from_the_heap_on_many_threads(); }

// A sanitizer has its own allocator.
#if !defined(WEFT_TEST_SANITIZED)
TEST(Monitor, ThreadsThatAllocateAndFreeWithJemallocSendFreshData) {
  setenv("LD_PRELOAD", "libjemalloc.so.2", 1);
  setenv("MALLOC_CONF", "dirty_decay_ms:0", 1);
  in_new_process([] {
    ASSERT_NE(dlsym(RTLD_DEFAULT, "mallctl"), nullptr) << "jemalloc is not installed";
    send_from_the_heap_on_many_threads();
  });
  unsetenv("LD_PRELOAD");
  unsetenv("MALLOC_CONF");
}
#endif

void expect_success_of(pid_t child) {
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Monitor, AForkDuringTrafficHarmsNeitherSide) {
  const Pages pages(2);
  Sender sender;
  for (const int page : {0, 1}) sender.acquire(pages.at(page));
  std::latch running(2);
  const std::jthread traffic([&](const std::stop_token& stop) {
    running.count_down();
    while (!stop.stop_requested()) ASSERT_TRUE(sender.sends_fresh_data(pages.at(0)));
  });
  running.arrive_and_wait();

  for (int round = 0; round < 5; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      Sender own;
      for (int change = 0; change < 3; ++change) {
        EXPECT_TRUE(own.sends_fresh_data(pages.at(1)));
        EXPECT_TRUE(own.hits(pages.at(1)));
        map(pages.at(1), kPage);
      }
      exit_with_verdict();
    }
    EXPECT_TRUE(sender.sends_fresh_data(pages.at(1)));
    expect_success_of(child);
  }
  EXPECT_EQ(sender.cache.counters().misses, 2);
}

TEST(Monitor, AChildKeepsNoneOfTheParentsMemoryRegistered) {
  const Pages pages(1);
  const Wakeup release = value_of(Wakeup::create());
  auto sender = std::make_unique<Sender>();
  sender->acquire(pages.at(0));
  const pid_t child = _Fork();  // runs no handler, so the child keeps its copy of the userfaultfd
  if (child == 0) _exit(wait_for_events(release.fd(), POLLIN, after(kPatience)) ? 0 : 1);
  sender.reset();
  EXPECT_FALSE(is_watched(pages.at(0)));
  release.ring();
  expect_success_of(child);
}

// ThreadSanitizer has a thread too, which counts as the application's.
#if !defined(WEFT_TEST_SANITIZED)
TEST(ThreadCensus, TellsTheApplicationsThreadsFromTheLibrarys) {
  const ThreadCensus census;
  std::latch end(1);
  ServiceThread service;
  ASSERT_EQ(service.start("weft-test", [&] { end.wait(); }), Status::kOk);
  EXPECT_TRUE(census.application_has_one_thread());
  const std::jthread second([&] { end.wait(); });
  EXPECT_FALSE(census.application_has_one_thread());
  end.count_down();
  service.join();
}
#endif

}  // namespace
}  // namespace weft::ucs
