// The fork handler, and its record of what a child must drop.
#include "ucs/sys/fork.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <charconv>

#include <string_view>
#include <utility>

namespace weft::ucs {
namespace {

std::atomic<uint32_t> forks_survived = 0;

// A bit for each descriptor below the kernel's usual ceiling. It takes no lock, which a fork could find held.
std::array<std::atomic<uint64_t>, (1 << 20) / 64> marks;
std::atomic<size_t> words_used = 0;

std::atomic<const char*> unwanted_path = nullptr;

// The line is one of /proc/self/maps, which starts with "FIRST-END".
void cover_if_unwanted(std::string_view line) {
  if (line.find(unwanted_path.load()) == std::string_view::npos) return;
  uintptr_t first = 0;
  uintptr_t end = 0;
  std::from_chars(std::from_chars(line.begin(), line.end(), first, 16).ptr + 1, line.end(), end, 16);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  static_cast<void>(mmap(reinterpret_cast<void*>(first), end - first, PROT_READ | PROT_WRITE,
                         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// It must not allocate, as another thread may have been doing so at the fork.
void cover_unwanted_mappings() {
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  std::array<char, 4096> text;
  std::array<char, 256> line;
  size_t length = 0;
  for (ssize_t count = 0; (count = read(maps, text.data(), text.size())) > 0;) {
    for (const char next : std::string_view(text.data(), count)) {
      if (next == '\n') {
        cover_if_unwanted({line.data(), std::exchange(length, 0)});
      } else if (length < line.size()) {
        line[length++] = next;
      }
    }
  }
  close(maps);
}

void in_child() {
  ++forks_survived;
  for (size_t word = 0; word < words_used; ++word) {
    for (uint64_t bits = marks[word].exchange(0); bits != 0; bits &= bits - 1)
      close(int(64 * word) + std::countr_zero(bits));
  }
  if (unwanted_path != nullptr) cover_unwanted_mappings();
}

void watch_for_forks() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, in_child);  // dlclose undoes it
}

}  // namespace

Birthplace::Birthplace() : forks_(forks_survived) { watch_for_forks(); }

void unmap_in_children(const char* path_part) {
  watch_for_forks();
  unwanted_path = path_part;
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
  watch_for_forks();
  marks[word] |= bit;
}

}  // namespace weft::ucs
