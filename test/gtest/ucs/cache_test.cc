// The registration cache: what is a hit, the bounds, and eviction.
#include <filesystem>
#include <random>

#include "cache_support.h"

namespace weft::ucs {
namespace {

constexpr uint32_t kRead = RingDevice::kRead;
constexpr uint32_t kWrite = RingDevice::kWrite;

TEST(Cache, ServesEveryRangeWithinThePagesOfARegistration) {
  const Pages pages(6);
  Sender sender;
  EXPECT_FALSE(sender.hits(pages.at(1) + 100, 2 * kPage));
  EXPECT_TRUE(sender.hits(pages.at(1), 3 * kPage));
  EXPECT_TRUE(sender.hits(pages.at(4) - 1, 1));
  EXPECT_FALSE(sender.hits(pages.at(4) - 1, 2));
  EXPECT_FALSE(sender.hits(pages.at(1) - 1, 2));

  const RegistrationCache::Counters counters = sender.cache.counters();
  EXPECT_EQ(counters.hits, 2);
  EXPECT_EQ(counters.misses, 3);
  EXPECT_EQ(counters.entries, 3);
  EXPECT_EQ(counters.bytes, 7 * kPage);
}

TEST(Cache, ALargerRegistrationReplacesThoseWithinIt) {
  const Pages pages(4);
  Sender sender;
  const Handle in_use = sender.acquire(pages.at(0));
  sender.acquire(pages.at(2));
  sender.acquire(pages.at(0), 3 * kPage);
  EXPECT_EQ(sender.cache.counters().entries, 1);
  EXPECT_EQ(sender.device.pinned_now, 2);
  EXPECT_TRUE(sender.hits(pages.at(2)));
}

TEST(Cache, HitsExactlyWhenAnEarlierRegistrationServes) {
  constexpr size_t kPages = 64;
  const Pages pages(kPages);
  Sender sender({SIZE_MAX, SIZE_MAX, Monitor::kCaller});
  std::vector<RegistrationIndex::Key> model;
  std::mt19937 random(1);
  for (int step = 0; step < 5000; ++step) {
    const size_t first = random() % kPages;
    const size_t length = (1 + random() % std::min<size_t>(8, kPages - first)) * kPage;
    const RegistrationIndex::Key key{nullptr, AddressRange::of(pages.at(first), length), uint32_t(random() % 4)};
    if (step % 10 == 0) {
      sender.cache.invalidate(pages.at(first), length);
      std::erase_if(model, [&](const auto& kept) { return kept.range.overlaps(key.range); });
      continue;
    }
    const bool served = std::ranges::any_of(model, [&](const auto& kept) { return kept.serves(key); });
    ASSERT_EQ(sender.hits(pages.at(first), length, key.rights), served) << "step " << step;
    if (served) continue;
    std::erase_if(model, [&](const auto& kept) { return kept.rights == key.rights && key.serves(kept); });
    model.push_back(key);
  }
}

TEST(Cache, DevicesDoNotShareRegistrations) {
  const Pages pages(1);
  RingDevice other;
  Sender sender;
  sender.acquire(pages.at(0));
  EXPECT_TRUE(sender.cache.acquire(other, pages.at(0), kPage, kRead).ok());
  EXPECT_EQ(other.pinned_now, 1);
  sender.cache.forget(other);
  EXPECT_EQ(other.pinned_now, 0);
  EXPECT_TRUE(sender.hits(pages.at(0)));
}

TEST(Cache, ReadOnlyMemoryIsSentThoughItsNeighbourIsWritten) {
  const Pages pages(3);
  std::memset(pages.at(2), 7, kPage);
  ASSERT_EQ(mprotect(pages.at(2), kPage, PROT_READ), 0);
  Sender sender;
  sender.acquire(pages.at(0), 2 * kPage, kRead | kWrite);
  EXPECT_TRUE(sender.hits(pages.at(1), kPage, kRead));
  EXPECT_EQ(sender.device.read(sender.acquire(pages.at(1), 2 * kPage, kRead), pages.at(2)), 0x0707070707070707);
  EXPECT_TRUE(sender.hits(pages.at(2), kPage, kRead));
  EXPECT_TRUE(
      fails_with(sender.cache.acquire(sender.device, pages.at(2), 1, kWrite).status(), Status::kAccess, "forbid"));
  EXPECT_TRUE(sender.hits(pages.at(0), kPage, kWrite));
}

TEST(Cache, AConstantOfTheProgramIsSent) {
  static const uint64_t kConstant = 0x1234;
  WeightlessDevice device;
  const Log log;
  RegistrationCache cache(kRoomy, log);
  EXPECT_TRUE(cache.acquire(device, &kConstant, sizeof kConstant, kRead).ok());
  EXPECT_EQ(cache.counters().entries, 0) << "it lies in a file";
}

TEST(Cache, KeepsABufferOnAStack) {
  Sender sender;
  const auto use = [&](int /*thread*/) {
    const uint64_t word = 0;
    sender.acquire(&word, sizeof word);
    EXPECT_TRUE(sender.hits(&word, sizeof word));
  };
  use(0);
  on_threads(1, use);
}

TEST(Cache, RefusesWhatIsNoRangeOfMemory) {
  const Pages pages(3);
  Sender sender;
  const auto status_for = [&](size_t length) {
    return sender.cache.acquire(sender.device, pages.at(0), length, kRead).status();
  };
  EXPECT_TRUE(fails_with(status_for(0), Status::kInvalid, "0 bytes"));
  EXPECT_TRUE(fails_with(status_for(SIZE_MAX), Status::kInvalid, "no range of memory"));
  ASSERT_EQ(sender.cache.why_unusable(), nullptr);
  munmap(pages.at(1), kPage);
  EXPECT_EQ(status_for(pages.size()), Status::kAccess);
  EXPECT_EQ(sender.cache.counters().entries, 0);
  map(pages.at(1), kPage);
}

TEST(Cache, EvictsTheLeastRecentlyUsedAtEitherBound) {
  const Pages pages(4);
  for (const RegistrationCache::Options options :
       {RegistrationCache::Options{3, SIZE_MAX, Monitor::kUserfaultfd}, {SIZE_MAX, 3 * kPage, Monitor::kUserfaultfd}}) {
    Sender sender(options);
    for (const int page : {0, 1, 2, 0, 3}) sender.acquire(pages.at(page));
    EXPECT_EQ(sender.cache.counters().evictions, 1);
    EXPECT_EQ(sender.device.pinned_now, 3);
    for (const int page : {0, 2, 3}) EXPECT_TRUE(sender.hits(pages.at(page)));
    EXPECT_FALSE(sender.hits(pages.at(1)));
  }
}

TEST(Cache, AnEntryThatEvictionFoundInUseIsEvictedLater) {
  const Pages pages(4);
  Sender sender({2, SIZE_MAX, Monitor::kUserfaultfd});
  Handle in_use = sender.acquire(pages.at(0));
  for (const int page : {1, 2}) sender.acquire(pages.at(page));
  in_use = Handle();
  sender.acquire(pages.at(3));
  EXPECT_EQ(sender.device.pinned_now, 2);
  EXPECT_TRUE(sender.hits(pages.at(2)));
  EXPECT_FALSE(sender.hits(pages.at(0)));
}

TEST(Cache, WhatDoesNotFitIsPinnedForOneUse) {
  const Pages pages(4);
  Sender sender({1, 2 * kPage, Monitor::kUserfaultfd});
  sender.acquire(pages.at(0));
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(1), 3 * kPage));
  EXPECT_TRUE(sender.hits(pages.at(0))) << "a range past the bound evicts nothing";

  const Handle in_use = sender.acquire(pages.at(0));
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(1)));
  EXPECT_EQ(sender.device.pinned_now, 1);
  EXPECT_TRUE(sender.hits(pages.at(0)));
}

TEST(Cache, EvictsAndRetriesWhenTheDeviceHasNoKeyLeft) {
  const Pages pages(100);
  Sender sender(kRoomy, 4);
  for (int page = 0; page < 100; ++page) ASSERT_TRUE(sender.sends_fresh_data(pages.at(page)));
  EXPECT_EQ(sender.cache.counters().evictions, 96);

  std::vector<Handle> in_use(4);
  for (int page = 0; page < 4; ++page) in_use[page] = sender.acquire(pages.at(page));
  EXPECT_TRUE(
      fails_with(sender.cache.acquire(sender.device, pages.at(4), 1, kRead).status(), Status::kNoMemory, "no key"));
  in_use.pop_back();
  EXPECT_TRUE(sender.cache.pin_uncached(sender.device, pages.at(4) + 1, 1, kRead).ok());
  EXPECT_EQ(sender.device.pinned_now, 3);
}

TEST(Cache, MakesRoomAtAnotherDevicesExpenseOnlyAsALastResort) {
  const Pages pages(2);
  RingDevice other;
  Sender sender(kRoomy, 1);
  EXPECT_TRUE(sender.cache.acquire(other, pages.at(0), kPage, kRead).ok());
  sender.acquire(pages.at(0));
  const Handle in_use = sender.acquire(pages.at(1));
  EXPECT_EQ(other.pinned_now, 1);
  EXPECT_EQ(sender.cache.pin_uncached(sender.device, pages.at(0), kPage, kRead).status(), Status::kNoMemory);
  EXPECT_EQ(other.pinned_now, 0);
}

TEST(Cache, ARegistrationInUseOutlastsItsInvalidation) {
  const Pages pages(1);
  Sender sender;
  *pages.at(0) = std::byte{5};
  Handle handle = sender.acquire(pages.at(0));
  map(pages.at(0), kPage);
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(0)));
  EXPECT_EQ(sender.device.read(handle, pages.at(0)) & 0xff, 5);
  handle = Handle();
  EXPECT_EQ(sender.device.pinned_now, 1);
}

TEST(Cache, PagesThatChangeWhileTheyArePinnedAreNotKept) {
  const Pages pages(1);
  Sender sender;
  sender.device.after_pinning = [&] { map(pages.at(0), kPage); };
  sender.acquire(pages.at(0));
  sender.device.after_pinning = nullptr;
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(0)));
}

TEST(Cache, ACallerThatMonitorsIsBelieved) {
  const Pages pages(2);
  Sender sender({SIZE_MAX, SIZE_MAX, Monitor::kCaller});
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(0), 2 * kPage));
  EXPECT_FALSE(is_watched(pages.at(0)));
  map(pages.at(1), kPage);
  EXPECT_FALSE(sender.sends_fresh_data(pages.at(0), 2 * kPage)) << "the device does hold the old pages";

  sender.cache.invalidate(pages.at(2) - 1, SIZE_MAX);
  EXPECT_TRUE(eventually([&] { return sender.device.pinned_now == 0; }));
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(0), 2 * kPage));
  EXPECT_EQ(sender.cache.counters().invalidations, 1);
}

TEST(ChangeQueue, ReportsEveryChangeThoughItOverflows) {
  constexpr uintptr_t kChanges = 3 * ChangeQueue::kCapacity;
  ChangeQueue queue;
  queue.open();
  for (uintptr_t change = 0; change < kChanges; ++change) queue.push({change, change + 1});
  queue.close();
  std::vector<bool> reported(kChanges);
  queue.drain([&](AddressRange range) { std::fill_n(reported.begin() + range.begin, range.length(), true); });
  EXPECT_EQ(std::ranges::count(reported, true), kChanges);
  EXPECT_FALSE(queue.has_changes());
}

TEST(Cache, KeepsNothingWhenTurnedOff) {
  const Pages pages(1);
  const CapturedErrors errors;
  Sender sender({SIZE_MAX, SIZE_MAX, Monitor::kOff});
  EXPECT_TRUE(sender.sends_fresh_data(pages.at(0)));
  EXPECT_EQ(sender.device.pinned_now, 0);
  EXPECT_TRUE(contains(sender.cache.why_unusable(), "turned off"));
  EXPECT_EQ(errors.text(), "");
}

// The mask of blocked signals of each of the cache's threads.
std::vector<uint64_t> masks_of_cache_threads() {
  std::vector<uint64_t> masks;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string word;
    if (!(status >> word >> word) || !word.starts_with("weft-")) continue;
    while (status >> word && word != "SigBlk:") continue;
    status >> std::hex >> masks.emplace_back();
  }
  return masks;
}

TEST(Cache, HasThreadsOnlyFromItsFirstUseToItsEnd) {
  const Pages pages(1);
  const int free_descriptor = first_free_descriptor();
  {
    Sender sender;
    const int after_device = first_free_descriptor();
    sender.cache.invalidate(pages.at(0), kPage);
    EXPECT_TRUE(sender.cache.pin_uncached(sender.device, pages.at(0), kPage, kRead).ok());
    EXPECT_EQ(sender.cache.counters().entries, 0);
    EXPECT_EQ(masks_of_cache_threads().size(), 0);
    EXPECT_EQ(first_free_descriptor(), after_device);

    sender.acquire(pages.at(0));
    EXPECT_TRUE(eventually([] { return masks_of_cache_threads().size() == 2; }));
    for (const uint64_t mask : masks_of_cache_threads()) {
      for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGCHLD}) EXPECT_EQ(mask >> (signal - 1) & 1, 1);
    }
  }
  EXPECT_TRUE(eventually([] { return masks_of_cache_threads().empty(); }));
  EXPECT_EQ(first_free_descriptor(), free_descriptor);
  EXPECT_FALSE(is_watched(pages.at(0)));
}

}  // namespace
}  // namespace weft::ucs
