// What a program gains by telling the registration cache of changes, and from where it may tell.
#include <sys/shm.h>

#include "base/shortage.h"
#include "cache_support.h"

namespace weft::ucs {
namespace {

std::atomic<RegistrationCache*> hooked_cache = nullptr;
std::atomic<int> hook_calls = 0;

// As an allocator's hook would, on whichever thread frees.
void before_free(const void* block) {
  RegistrationCache* cache = hooked_cache.load();
  if (cache == nullptr) return;
  cache->invalidate(block, 1);
  ++hook_calls;
}

constexpr RegistrationCache::Options kByCaller{SIZE_MAX, SIZE_MAX, Monitor::kCaller};

// The cache frees as it grows, evicts and drops entries, so the hook also runs inside it, and on its own thread.
TEST(Invalidation, IsSafeInsideEveryFreeThoseOfTheCacheIncluded) {
  constexpr size_t kPages = 200;
  const Pages pages(kPages);
  Sender sender({kPages / 4, SIZE_MAX, Monitor::kCaller});
  sender.acquire(pages.at(0));
  hooked_cache = &sender.cache;
  on_threads(2, [&](int thread) {
    for (size_t page = thread; page < kPages; page += 2) {
      EXPECT_TRUE(sender.sends_fresh_data(pages.at(page)));
      if (page % 3 != 0) continue;
      before_free(pages.at(page));
      EXPECT_TRUE(sender.sends_fresh_data(map(pages.at(page), kPage)));
    }
  });
  sender.cache.invalidate(pages.at(0), pages.size());
  EXPECT_TRUE(eventually([&] { return sender.device.pinned_now == 0; }));
  hooked_cache = nullptr;
  EXPECT_GT(hook_calls.exchange(0), kPages);
}

TEST(Invalidation, AllocatesNothing) {
  const Pages pages(1);
  Sender sender(kByCaller);
  sender.acquire(pages.at(0));
  test::Shortage shortage(0, test::Shortage::kRestOfTheCall);
  shortage.during([&] {
    for (size_t call = 0; call < 2 * ChangeQueue::kCapacity; ++call) sender.cache.invalidate(pages.at(0), kPage);
  });
  EXPECT_FALSE(shortage.has_struck());
  EXPECT_FALSE(sender.hits(pages.at(0)));
}

TEST(Invalidation, ByTheCallerLetsSharedMemoryAndFilesBeCached) {
  const Pages pages(2);
  const Descriptor file(memfd_create("buffer", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(file.get(), kPage), 0);
  Sender sender(kByCaller);
  for (std::byte* buffer :
       {map(pages.at(0), kPage, MAP_SHARED | MAP_ANONYMOUS), map(pages.at(1), kPage, MAP_SHARED, file.get())}) {
    EXPECT_TRUE(sender.sends_fresh_data(buffer));
    EXPECT_TRUE(sender.hits(buffer));
  }
}

TEST(Invalidation, MendsAChangeThatTheKernelDoesNotReport) {
  const Pages pages(1);
  Sender sender;
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(0)));
  const int segment = shmget(IPC_PRIVATE, kPage, 0600);
  EXPECT_EQ(shmat(segment, pages.at(0), SHM_REMAP), pages.at(0));
  shmctl(segment, IPC_RMID, nullptr);
  sender.cache.invalidate(pages.at(0), kPage);
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(0)));
}

}  // namespace
}  // namespace weft::ucs

// build.mk has the linker send operator delete here, without and with a size.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void __real__ZdlPv(void* block);
extern "C" void __wrap__ZdlPv(void* block) {
  weft::ucs::before_free(block);
  __real__ZdlPv(block);
}

extern "C" void __real__ZdlPvm(void* block, size_t size);
extern "C" void __wrap__ZdlPvm(void* block, size_t size) {
  weft::ucs::before_free(block);
  __real__ZdlPvm(block, size);
}
// NOLINTEND(readability-identifier-naming)
