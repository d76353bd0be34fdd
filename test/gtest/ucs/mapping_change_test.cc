// The registration cache gives fresh data after every way in which an address can get new pages.
#include <dlfcn.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "cache_support.h"
#include "support/confinement.h"

namespace weft::ucs {
namespace {

const size_t kSize = 4 * kPage;

// Sends from a buffer of kSize bytes.
using Send = std::function<void(std::byte*)>;

// A change gets private anonymous memory. It sends from an address, gives that new pages, and sends again.
struct Change {
  const char* name;
  bool is_cached;
  std::function<void(std::byte*, const Send&)> run;
};

void PrintTo(const Change& change, std::ostream* out) { *out << change.name; }

void expect_success(long result) { EXPECT_NE(result, -1) << std::strerror(errno); }
void expect_success(void* result) { expect_success(reinterpret_cast<long>(result)); }

Change of_private(const char* name, void (*renew)(std::byte*)) {
  return {name, true, [=](std::byte* buffer, const Send& send) {
            send(buffer);
            renew(buffer);
            send(buffer);
          }};
}

Change of_file(const char* name, int flags, void (*renew)(std::byte*, int)) {
  return {name, false, [=](std::byte* buffer, const Send& send) {
            const Descriptor file(memfd_create("buffer", MFD_CLOEXEC));
            expect_success(ftruncate(file.get(), kSize));
            send(map(buffer, kSize, flags, file.get()));
            renew(buffer, file.get());
            send(buffer);
          }};
}

void truncate_and_extend(std::byte* /*buffer*/, int file) {
  expect_success(ftruncate(file, 0));
  expect_success(ftruncate(file, kSize));
}

void move(std::byte* from, std::byte* to, int flags = 0) {
  expect_success(syscall(SYS_mremap, from, kSize, kSize, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to));
}

void attach_segment(std::byte* address) {
  const int segment = shmget(IPC_PRIVATE, kSize, 0600);
  expect_success(shmat(segment, address, SHM_REMAP));
  expect_success(shmctl(segment, IPC_RMID, nullptr));
}

void shrink_and_grow_the_heap(std::byte* /*buffer*/, const Send& send) {
  const intptr_t size = kSize + kPage;
  std::byte* start = nullptr;
  const auto first_page = [&] { return start + (kPage - reinterpret_cast<uintptr_t>(start) % kPage); };
  do {  // until malloc has not moved the break meanwhile
    start = static_cast<std::byte*>(sbrk(size));
    send(first_page());
  } while (sbrk(0) != start + size);
  expect_success(sbrk(-size));
  expect_success(sbrk(size));
  send(first_page());
}

std::vector<Change> every_change() {
  return {
      of_private("Munmap",
                 [](std::byte* buffer) {
                   expect_success(munmap(buffer, kSize));
                   map(buffer, kSize);
                 }),
      of_private("MunmapOfOnePage",
                 [](std::byte* buffer) {
                   expect_success(munmap(buffer + kPage, kPage));
                   map(buffer + kPage, kPage);
                 }),
      of_private("RawSystemCalls",
                 [](std::byte* buffer) {
                   expect_success(syscall(SYS_munmap, buffer, kSize));
                   expect_success(syscall(SYS_mmap, buffer, kSize, kReadWrite, kPrivate | MAP_FIXED, -1, 0));
                 }),
      of_private("MapFixed", [](std::byte* buffer) { map(buffer, kSize); }),
      of_private("MremapAway",
                 [](std::byte* buffer) {
                   const Pages elsewhere(4);
                   move(buffer, elsewhere.at(0));
                   map(buffer, kSize);
                 }),
      of_private("MremapThatLeavesTheMapping",
                 [](std::byte* buffer) { move(buffer, Pages(4).at(0), MREMAP_DONTUNMAP); }),
      of_private("MremapOnto", [](std::byte* buffer) { move(Pages(4).at(0), buffer); }),
      of_private("MremapShrinkAndGrow",
                 [](std::byte* buffer) {
                   expect_success(mremap(buffer, kSize, kPage, 0));
                   expect_success(mremap(buffer, kPage, kSize, 0));
                 }),
      of_private("MadviseDontNeed", [](std::byte* buffer) { expect_success(madvise(buffer, kSize, MADV_DONTNEED)); }),
      of_private("MadviseFree",
                 [](std::byte* buffer) {
                   expect_success(madvise(buffer, kSize, MADV_FREE));
                   expect_success(madvise(buffer, kSize, MADV_PAGEOUT));
                 }),
      of_private("MprotectThenWrite",
                 [](std::byte* buffer) {
                   expect_success(mprotect(buffer, kSize, PROT_NONE));
                   expect_success(mprotect(buffer, kSize, kReadWrite));
                 }),
      {"Brk", true, shrink_and_grow_the_heap},
      {"Shmdt", false,
       [](std::byte* buffer, const Send& send) {
         attach_segment(buffer);
         send(buffer);
         expect_success(shmdt(buffer));
         attach_segment(buffer);
         send(buffer);
         attach_segment(buffer);  // this time in place of the other
         send(buffer);
       }},
      {"MadviseRemove", false,
       [](std::byte* buffer, const Send& send) {
         send(map(buffer, kSize, MAP_SHARED | MAP_ANONYMOUS));
         expect_success(madvise(buffer, kSize, MADV_REMOVE));
         send(buffer);
       }},
      of_file("PunchedHole", MAP_SHARED,
              [](std::byte* /*buffer*/, int file) {
                expect_success(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kSize));
              }),
      of_file("TruncatedSharedFile", MAP_SHARED, truncate_and_extend),
      of_file("TruncatedPrivateFile", MAP_PRIVATE, truncate_and_extend),
  };
}

// Several rounds, as the new pages must be watched in their turn.
void expect_fresh_data(Sender& sender, const Change& change, bool is_cached) {
  SCOPED_TRACE(change.name);
  const Pages pages(4);
  for (int round = 0; round < 3; ++round) {
    change.run(pages.at(0), [&](std::byte* buffer) {
      EXPECT_TRUE(sender.sends_fresh_data(buffer, kSize));
      EXPECT_EQ(sender.hits(buffer, kSize), is_cached);
      if (is_cached && round > 0) sender.earn_the_bias(buffer);
    });
  }
}

class NewPages : public testing::TestWithParam<Change> {};

TEST_P(NewPages, AreWhatTheDeviceReads) {
  Sender sender;
  expect_fresh_data(sender, GetParam(), GetParam().is_cached);
}

INSTANTIATE_TEST_SUITE_P(Cache, NewPages, testing::ValuesIn(every_change()), testing::PrintToStringParamName());

TEST(Cache, KeepsNothingAndSaysWhyWhenUserfaultfdIsDenied) {
  in_new_process([] {
    test::deny_system_calls({SYS_userfaultfd}, EPERM);
    const CapturedErrors errors;
    Sender sender;
    for (const Change& change : every_change()) expect_fresh_data(sender, change, false);
    EXPECT_TRUE(contains(sender.cache.why_unusable(), "cannot create a userfaultfd"));
    EXPECT_TRUE(contains(errors.text(), "Operation not permitted"));
    EXPECT_EQ(std::ranges::count(errors.text(), '\n'), 1);
    EXPECT_EQ(sender.device.pinned_now, 0);
  });
}

// UCX patches the very functions that a sanitizer replaces.
#if !defined(WEFT_TEST_SANITIZED)
TEST(Cache, SeesEveryChangeBesideTheHooksOfUcx) {
  in_new_process([] {
    void* ucx = dlopen("libucs.so.0", RTLD_NOW | RTLD_GLOBAL);
    ASSERT_NE(ucx, nullptr) << dlerror();
    using Hook = void (*)(int, void*, void*);
    const auto set_hook = reinterpret_cast<int8_t (*)(int, int, Hook, void*)>(dlsym(ucx, "ucm_set_event_handler"));
    constexpr int kUnmapped = 1 << 17;
    static std::atomic<int> seen_by_ucx = 0;
    ASSERT_EQ(set_hook(
                  kUnmapped, 0, [](int, void*, void*) { ++seen_by_ucx; }, nullptr),
              0);
    seen_by_ucx = 0;

    Sender sender;
    for (const Change& change : every_change()) expect_fresh_data(sender, change, change.is_cached);
    EXPECT_GT(seen_by_ucx, 0);
  });
}
#endif

}  // namespace
}  // namespace weft::ucs
