// The registration cache under rc: a device moves the data that a buffer has now, whatever was there before.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/confinement.h"
#include "support/harness.h"
#include "support/node.h"
#include "support/usage.h"

namespace weft::test {
namespace {

constexpr std::size_t kLength = 64 * kKiB;
constexpr int kWaysToRenew = 4;

// Private pages at an address that stays.
class Pages {
 public:
  Pages() : bytes(map(nullptr), kLength) {}
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(bytes.data(), kLength); }

  void renew(int way) const {
    void* const address = bytes.data();
    if (way % kWaysToRenew == 0) {
      map(address);
    } else if (way % kWaysToRenew == 1) {
      expect_system(syscall(SYS_munmap, address, kLength) == 0);
      map(address);
    } else if (way % kWaysToRenew == 2) {
      expect_system(madvise(address, kLength, MADV_DONTNEED) == 0);
    } else {
      expect_system(mremap(map(nullptr), kLength, kLength, MREMAP_MAYMOVE | MREMAP_FIXED, address) == address);
    }
  }

  const Buffer bytes;

 private:
  static std::uint8_t* map(void* address) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address != nullptr ? MAP_FIXED : 0);
    void* pages = mmap(address, kLength, PROT_READ | PROT_WRITE, flags, -1, 0);
    expect_system(pages != MAP_FAILED);
    return static_cast<std::uint8_t*>(pages);
  }
};

weft_cache_attr_t cache_of(const Side& side) { return query(weft_context_query_cache, side.context()); }

void transfer(Side& side, decltype(weft_put_zcopy)* operation, const Remote& remote, Buffer buffer,
              std::size_t offset) {
  const weft_iov_t piece{buffer.data(), buffer.size(), nullptr};
  side.complete([&](weft_completion_t* done) {
    return operation(remote, &piece, 1, remote.base + offset, remote.rkey, 0, done);
  });
}

// Puts new data from one buffer, and gets it back into another.
void round_trip(Side& side, const Remote& remote, Buffer from, Buffer into, int seed, std::size_t offset = 0) {
  const Bytes data = pattern(from.size(), seed);
  overwrite(from, data);
  transfer(side, weft_put_zcopy, remote, from, offset);
  remote.flush();
  transfer(side, weft_get_zcopy, remote, into, offset);
  expect_bytes(into, data);
}

// Each buffer is used twice between changes.
void use_buffers_that_get_new_pages(Side& side, bool tells) {
  const Remote remote = side.attach().settled();
  const Pages from;
  const Pages into;
  for (int way = 0; way < kWaysToRenew; ++way) {
    for (const int seed : {2 * way, 2 * way + 1}) round_trip(side, remote, from.bytes, into.bytes, seed);
    for (const Pages* pages : {&from, &into}) {
      if (tells) expect_ok(weft_context_invalidate(side.context(), pages->bytes.data(), kLength));
      pages->renew(way);
    }
  }
  round_trip(side, remote, from.bytes, into.bytes, 99);
  EXPECT_EQ(side.counters().emulated, 0);
}

void expect_a_miss_and_a_hit_for_each_change(const Side& side) {
  const weft_cache_attr_t cache = cache_of(side);
  EXPECT_EQ(cache.unusable, nullptr);
  EXPECT_EQ(cache.hits, 2 * kWaysToRenew);
  EXPECT_EQ(cache.misses, 2 * kWaysToRenew + 2);
  EXPECT_EQ(cache.invalidations, 2 * kWaysToRenew + 2);
  EXPECT_EQ(cache.entries, 0);
}

void expose_one_length(Side& target) { target.expose(kLength); }

TEST_P(Rc, CachedBuffersThatGetNewPagesCarryFreshData) {
  run(
      [](Side& initiator) {
        use_buffers_that_get_new_pages(initiator, false);
        expect_a_miss_and_a_hit_for_each_change(initiator);
      },
      [](Side& target) { expose_one_length(target); });
}

TEST_P(Rc, ACacheThatTheCallerMonitorsForgetsWhatItIsTold) {
  set("WEFT_CACHE_MONITOR=caller");
  prepare([](int /*rank*/) { deny_system_calls({SYS_userfaultfd}, EPERM); });
  run(
      [](Side& initiator) {
        use_buffers_that_get_new_pages(initiator, true);
        EXPECT_EQ(cache_of(initiator).entries, 2) << "it has not been told of the last unmapping";
        expect_ok(weft_context_invalidate(initiator.context(), nullptr, SIZE_MAX));
        expect_a_miss_and_a_hit_for_each_change(initiator);
      },
      [](Side& target) { expose_one_length(target); });
}

TEST_P(Rc, NothingIsCachedWithoutUserfaultfd) {
  set("WEFT_LOG_LEVEL=error");
  prepare([](int /*rank*/) { deny_system_calls({SYS_userfaultfd}, EPERM); });
  run(
      [](Side& initiator) {
        use_buffers_that_get_new_pages(initiator, false);
        EXPECT_EQ(cache_of(initiator).hits, 0);
        expect_words(cache_of(initiator).unusable, {"userfaultfd", "not permitted"});
      },
      [](Side& target) { expose_one_length(target); });
}

TEST_P(Rc, ACachedRegistrationShowsPeersTheNewPages) {
  constexpr int kRounds = 2 * kWaysToRenew;
  run(
      [](Side& initiator) {
        for (int round = 0; round < kRounds; ++round) {
          const Remote remote = initiator.attach().settled();
          expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, round));
          remote.put(kZcopy, pattern(kLength, 100 + round));
          remote.flush();
          initiator.barrier();
        }
        EXPECT_EQ(initiator.counters().emulated, 0);
      },
      [](Side& target) {
        const Pages pages;
        for (int round = 0; round < kRounds; ++round) {
          overwrite(pages.bytes, pattern(kLength, round));
          Region& region = target.enrol(pages.bytes, {.flags = WEFT_MEMORY_CACHED});
          target.offer(region.memory);
          target.barrier();
          expect_bytes(pages.bytes, pattern(kLength, 100 + round));
          region.release();
          if (round % 2 == 1) pages.renew(round / 2);
        }
        EXPECT_EQ(cache_of(target).hits, kWaysToRenew);
        EXPECT_EQ(cache_of(target).misses, kWaysToRenew);
      });
}

TEST_P(Rc, AReadOnlyBufferIsCachedForPuts) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        const Pages pages;
        for (const int seed : {1, 2}) {
          expect_system(mprotect(pages.bytes.data(), kLength, PROT_READ | PROT_WRITE) == 0);
          overwrite(pages.bytes, pattern(kLength, seed));
          expect_system(mprotect(pages.bytes.data(), kLength, PROT_READ) == 0);
          const std::uint64_t hits = cache_of(initiator).hits;
          transfer(initiator, weft_put_zcopy, remote, pages.bytes, 0);
          EXPECT_EQ(cache_of(initiator).hits - hits, seed - 1);
          remote.flush();
          expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, seed));
        }
        EXPECT_EQ(initiator.counters().emulated, 0);
      },
      [](Side& target) { expose_one_length(target); });
}

// The put pins pages that have never been written, which the kernel could serve with its one page of zeroes.
TEST_P(Rc, ABufferThatWasCachedUntouchedShowsLaterWrites) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const Pages from;
        const Pages into;
        transfer(initiator, weft_put_zcopy, remote, from.bytes, 0);
        round_trip(initiator, remote, from.bytes, into.bytes, 1);
        EXPECT_EQ(cache_of(initiator).hits, 1);
      },
      [](Side& target) { expose_one_length(target); });
}

TEST_P(Rc, MoreBuffersThanTheCacheHoldsAreEvicted) {
  set("WEFT_CACHE_ENTRIES=4");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const Pages buffers[10];
        for (int index = 0; index < 10; index += 2) {
          round_trip(initiator, remote, buffers[index].bytes, buffers[index + 1].bytes, index);
        }
        EXPECT_EQ(cache_of(initiator).evictions, 6);
        EXPECT_EQ(cache_of(initiator).bytes, 4 * kLength);
      },
      [](Side& target) { expose_one_length(target); });
}

TEST_P(Rc, ThreadsThatMapAndUnmapCachedBuffersCarryFreshData) {
  constexpr int kThreads = 4;
  use(WEFT_THREAD_MULTI);
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        Side::in_threads(kThreads, [&](int thread) {
          for (int round = 0; round < 10; ++round) {
            round_trip(initiator, remote, Pages().bytes, Pages().bytes, 100 * thread + round, thread * kLength);
          }
        });
        EXPECT_EQ(cache_of(initiator).hits, 0);
        EXPECT_EQ(cache_of(initiator).entries, 0);
      },
      [](Side& target) { target.expose(kThreads * kLength); });
}

void cache_in_a_context_of_its_own(const Pages& pages) {
  const OwnedContext context({"WEFT_TLS=rc"});
  const weft_memory_params_t params = params_for({.flags = WEFT_MEMORY_CACHED});
  for (int round = 0; round < 4; ++round) {
    weft_memory_t* memory = nullptr;
    expect_ok(weft_memory_register(context.get(), pages.bytes.data(), kLength, &params, &memory));
    expect_ok(weft_memory_release(memory));
    if (round == 1) pages.renew(0);
  }
  const weft_cache_attr_t cache = query(weft_context_query_cache, context.get());
  if (cache.hits == 0 || cache.hits != cache.misses) fail("the child's cache does not follow its own memory");
}

TEST_P(Rc, CachedBuffersSurviveAForkAndTheChildCachesItsOwn) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        const Pages from;
        const Pages into;
        round_trip(initiator, remote, from.bytes, into.bytes, 1);
        const pid_t child = fork_while_other_threads_sleep();
        if (child == 0) {
          expect_bytes(from.bytes, pattern(kLength, 1));
          cache_in_a_context_of_its_own(from);
          _exit(0);
        }
        round_trip(initiator, remote, from.bytes, into.bytes, 2);
        int status = -1;
        initiator.until([&] { return waitpid(child, &status, WNOHANG) == child; });
        EXPECT_EQ(status, 0);
        round_trip(initiator, remote, from.bytes, into.bytes, 3);
        EXPECT_EQ(cache_of(initiator).misses, 2);
      },
      [](Side& target) { expose_one_length(target); });
}

}  // namespace
}  // namespace weft::test
