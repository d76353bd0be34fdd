// How pools grow, and what they say when they cannot.
#include "ucs/memory/pool.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace weft::ucs {
namespace {

constexpr size_t kLargestDoubling = 1 << 20;

class HeapChunks final : public ChunkSource {
 public:
  Result<std::byte*> allocate(size_t size, size_t alignment) override {
    void* chunk = nullptr;
    errno = posix_memalign(&chunk, alignment, size);
    if (errno != 0) return fail_errno("the heap refused");
    return static_cast<std::byte*>(chunk);
  }

  void release(MutableBytes chunk) override { std::free(chunk.data()); }
};

}  // namespace

ChunkSource& heap_chunks() {
  // Never destroyed, as a program may close its workers from its own static destructors.
  alignas(HeapChunks) static std::byte storage[sizeof(HeapChunks)];
  static auto* const source = new (storage) HeapChunks;
  return *source;
}

MemoryPool::MemoryPool(const Shape& shape, const Log& log, ChunkSource& source)
    : shape_(shape), log_(log), source_(source) {
  shape_.element_size = std::max(shape.element_size, sizeof(FreeElement));
  shape_.alignment = std::max(shape.alignment, alignof(FreeElement));
  stride_ = align_up(shape_.element_size, shape_.alignment);
}

MemoryPool::~MemoryPool() {
  if (in_use_ != 0) log_.warn("pool \"%s\" is closed with %zu of its elements never released", shape_.name, in_use_);
  abandon();
  trim();
}

void MemoryPool::trim() {
  if (in_use_ != 0) return;
  for (const MutableBytes chunk : chunks_) {
    ASAN_UNPOISON_MEMORY_REGION(chunk.data(), chunk.size());
    source_.release(chunk);
  }
  chunks_.clear();
  free_ = nullptr;
  capacity_ = 0;
}

Status MemoryPool::grow() noexcept {
  if (capacity_ == shape_.max_elements) return Status::kNoResource;
  const size_t doubled = std::max(shape_.chunk_elements, std::min(capacity_, kLargestDoubling / stride_));
  const size_t wanted = std::min(doubled, shape_.max_elements - capacity_);
  for (size_t elements = wanted; elements != 0; elements /= 2) {  // a smaller chunk may still fit
    if (add_chunk(elements) == Status::kOk) return Status::kOk;
  }
  return fail(Status::kNoMemory, "cannot grow pool \"%s\" by %zu bytes, nor by as little as %zu: %s", shape_.name,
              wanted * stride_, stride_, last_error());
}

Status MemoryPool::add_chunk(size_t elements) {
  elements = std::min(source_.round_up(elements * stride_) / stride_, shape_.max_elements - capacity_);
  WEFT_TRY(without_exceptions([&] {
    if (chunks_.size() == chunks_.capacity()) chunks_.reserve(2 * chunks_.size() + 1);
    return Status::kOk;
  }));
  std::byte* chunk = WEFT_TRY(source_.allocate(elements * stride_, shape_.alignment));
  chunks_.emplace_back(chunk, elements * stride_);
  capacity_ += elements;
  in_use_ += elements;
  while (elements != 0) put(chunk + --elements * stride_);
  return Status::kOk;
}

}  // namespace weft::ucs
