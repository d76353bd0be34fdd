// Gets a buffer from Weft, or from the kernel and registers it.
#include "buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "errors.h"
#include "round.h"

namespace perftest {
namespace {

// Each side has two buffers, and both sides may be on this machine.
constexpr std::size_t kBuffersOnMachine = 4;

std::size_t part_size(const TestSpec& spec) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t extent = 1;
  for (const std::size_t size : spec.sizes) extent = std::max(extent, Slots(spec, size).extent());
  const std::size_t part = (extent + page - 1) / page * page;

  const std::size_t limit = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page / kBuffersOnMachine;
  if (part * spec.threads > limit) {
    throw Failure(
        text("a buffer would take %zu MB, and the limit is a quarter of this machine's memory, %zu MB. "
             "Lower -s or -T.",
             part * spec.threads >> 20, limit >> 20));
  }
  return part;
}

}  // namespace

void Buffer::Unmap::operator()(void* pages) const { munmap(pages, length); }

Buffer::Buffer(const weft::Context& context, const TestSpec& spec)
    : part_size_(part_size(spec)), ordinary_(nullptr, Unmap{part_size_ * spec.threads}) {
  const std::size_t length = part_size_ * spec.threads;
  if (spec.registered) {
    void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw_errno("cannot map a buffer");
    ordinary_.reset(pages);
    memory_ = weft::Memory(context, pages, length);
  } else {
    memory_ = weft::Memory::allocate(context, length);
  }
  data_ = static_cast<std::byte*>(memory_.data());
}

}  // namespace perftest
