// Gets a buffer from Weft, or from the kernel and registers it.
#include "buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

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
        format("a buffer would take %zu MB, and the limit is a quarter of this machine's memory, %zu MB. "
               "Lower -s or -T.",
               part * spec.threads >> 20, limit >> 20));
  }
  return part;
}

}  // namespace

void Buffer::Unmap::operator()(void* pages) const { munmap(pages, length); }

Buffer::Buffer(const weft::Context& context, const TestSpec& spec, weft_memory_type_t type, Alarm& alarm)
    : context_(context),
      alarm_(alarm),
      is_on_gpu_(is_on_gpu(type)),
      part_size_(part_size(spec)),
      ordinary_(nullptr, Unmap{part_size_ * spec.threads}) {
  const std::size_t length = part_size_ * spec.threads;
  if (spec.registered && !is_on_gpu_) {
    void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw_errno("cannot map a buffer");
    ordinary_.reset(pages);
    memory_ = weft::Memory(context, pages, length);
  } else {
    auto params = weft::sized<weft_memory_params_t>();
    params.type = type;
    memory_ = weft::Memory::allocate(context, length, &params);
  }
  data_ = static_cast<std::byte*>(memory_.data());
}

std::span<std::byte> Buffer::scratch(std::size_t size) {
  thread_local std::vector<std::byte> bytes;
  bytes.resize(std::max(bytes.size(), size));
  return {bytes.data(), size};
}

std::span<const std::byte> Buffer::read(std::span<const std::byte> bytes) const {
  if (!is_on_gpu_) return bytes;
  const std::span<std::byte> seen = scratch(bytes.size());
  copy(seen, bytes);
  return seen;
}

void Buffer::copy(std::span<std::byte> to, std::span<const std::byte> from) const {
  if (weft_memory_copy(context_.get(), to.data(), from.data(), from.size()) != WEFT_OK) alarm_.raise(weft_last_error());
}

}  // namespace perftest
