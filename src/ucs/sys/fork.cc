// The fork handler, and the only state that contexts share.
#include "ucs/sys/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>

namespace weft::ucs {
namespace {

std::atomic<uint32_t> forks_survived = 0;

// A bit for each descriptor below the kernel's usual ceiling. It takes no lock, which a fork could find held.
std::array<std::atomic<uint64_t>, (1 << 20) / 64> marks;
std::atomic<size_t> words_used = 0;

void in_child() {
  ++forks_survived;
  for (size_t word = 0; word < words_used; ++word) {
    for (uint64_t bits = marks[word].exchange(0); bits != 0; bits &= bits - 1)
      close(int(64 * word) + std::countr_zero(bits));
  }
}

}  // namespace

Birthplace::Birthplace() : forks_(forks_survived) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, in_child);  // dlclose undoes it
}

bool Birthplace::is_this_process() const { return forks_ == forks_survived.load(std::memory_order_relaxed); }

void close_in_children(int fd, bool wanted) {
  const size_t word = size_t(fd) / 64;
  if (word >= (wanted ? marks.size() : words_used.load())) return;
  const uint64_t bit = uint64_t{1} << fd % 64;
  if (!wanted) {
    marks[word] &= ~bit;
    return;
  }
  for (size_t used = words_used; used <= word && !words_used.compare_exchange_weak(used, word + 1);) {
  }
  marks[word] |= bit;
}

}  // namespace weft::ucs
