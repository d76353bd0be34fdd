// The program's own definitions of two allocators. Each calls another, so a sanitizer still sees every block.
#include "support/full_heap.h"

#include <malloc.h>

#include <cerrno>
#include <cstdlib>
#include <new>

namespace weft::test {
namespace {

thread_local FullHeap* current = nullptr;

}  // namespace

FullHeap::FullHeap(Kind kind, int spared) : kind_(kind), spared_(spared) { current = this; }

FullHeap::~FullHeap() { current = nullptr; }

bool FullHeap::refuses(Kind kind) {
  if (current == nullptr || current->kind_ != kind || current->spared_-- > 0) return false;
  return current->has_refused_ = true;
}

}  // namespace weft::test

using weft::test::FullHeap;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] int posix_memalign(void** place, std::size_t alignment, std::size_t size) noexcept {
  void* block = FullHeap::refuses(FullHeap::kPoolChunks) ? nullptr : memalign(alignment, size);
  if (block == nullptr) return ENOMEM;
  *place = block;
  return 0;
}

// Weak, as Clang links its sanitizers' definitions into the program.
[[gnu::weak]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return FullHeap::refuses(FullHeap::kNothrowNew) ? nullptr : operator new(size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}
