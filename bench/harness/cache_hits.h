// Times a hit in a registration cache, with the release that follows it. `Cache` adapts a library's cache.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "../common/pair.h"
#include "../common/program.h"
#include "../common/timing.h"

namespace bench {

// `count` regions of `size` bytes lie apart in one mapping, and are used in a shuffled order. Threads past the first
// only sleep. A registration pins nothing: it records its start, which each hit checks. The tests are:
//   hit        as described
//   heap-hit   the regions lie on the heap
//   hot-hit    only a thousand of them are used
//   inner-hit  the same, but only the last word of each
//   few-hit    only a hundred of them are used
template <class Cache>
void run_cache_hits(const Options& options) {
  const bool on_heap = options.test == "heap-hit";
  const bool inner = options.test == "inner-hit";
  const bool hot = inner || options.test == "hot-hit";
  const bool few = options.test == "few-hit";
  if (!on_heap && !hot && !few && options.test != "hit") options.refuse_test();
  pin({options.cpus[0]});
  for (int thread = 1; thread < options.threads; ++thread) std::thread(pause).detach();

  const std::size_t page = getpagesize();
  const std::size_t stride = (options.size / page + 2) * page;
  const std::size_t all = options.count * stride;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* memory = on_heap ? std::aligned_alloc(page, all) : mmap(nullptr, all, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  check_system(memory != nullptr && memory != MAP_FAILED, "allocate the regions");

  Cache cache(options);
  std::vector<std::byte*> regions(options.count);
  for (std::size_t index = 0; index < regions.size(); ++index) {
    regions[index] = static_cast<std::byte*>(memory) + index * stride;
    cache.start_of_registration(regions[index], options.size);
  }
  std::shuffle(regions.begin(), regions.end(), std::mt19937(1));
  if (hot || few) regions.resize(std::min<std::size_t>(regions.size(), few ? 100 : 1000));

  const double rounds_per_second = operations_per_second(options.seconds, [&](std::uint64_t rounds) {
    Cache& measured = cache;  // These locals keep the loop's own loads out of the figure.
    const std::span<std::byte* const> order = regions;
    const std::size_t length = inner ? 8 : options.size;
    const std::size_t offset = options.size - length;
    for (; rounds > 0; --rounds) {
      for (std::byte* region : order) {
        if (measured.start_of_registration(region + offset, length) != region) fail("a wrong registration");
      }
    }
  });
  if (cache.registrations != options.count) fail("some of the hits were misses");
  report(1 / (rounds_per_second * static_cast<double>(regions.size())));
}

}  // namespace bench
