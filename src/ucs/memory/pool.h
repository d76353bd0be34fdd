// Pools of equal elements, so that the data path never calls the heap. The owner provides the locking.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

#include "ucs/sys/bytes.h"
#include "ucs/sys/log.h"
#include "ucs/sys/sanitizer.h"
#include "ucs/sys/status.h"

namespace weft::ucs {

// Where a pool's memory comes from: the heap, a shared segment, a device's registered memory.
class ChunkSource {
 public:
  virtual ~ChunkSource() = default;
  virtual Result<std::byte*> allocate(size_t size, size_t alignment) = 0;
  virtual void release(MutableBytes chunk) = 0;

  // What a chunk of that size would really take, so that the pool can use it all.
  [[nodiscard]] virtual size_t round_up(size_t size) const { return size; }
};

ChunkSource& heap_chunks();

class MemoryPool {
 public:
  struct Shape {
    const char* name;
    size_t element_size;
    size_t alignment = alignof(std::max_align_t);
    size_t chunk_elements = 16;  // the first growth; later ones double, up to a megabyte
    size_t max_elements = SIZE_MAX;
  };

  MemoryPool(const Shape& shape, const Log& log, ChunkSource& source = heap_chunks());
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();  // frees every element, and warns of those that were never put back

  // kNoResource at the cap. Failed growth is kNoMemory with a message, and the next call tries again.
  Result<void*> get() {
    if (free_ == nullptr) [[unlikely]]
      WEFT_TRY(grow());
    ASAN_UNPOISON_MEMORY_REGION(free_, shape_.element_size);
    ++in_use_;
    return std::exchange(free_, free_->next);
  }

  void put(void* element) {
    free_ = new (element) FreeElement{free_};
    ASAN_POISON_MEMORY_REGION(element, stride_);
    --in_use_;
  }

  // Gives all its memory back to the source, unless an element is in use.
  void trim();

  // The elements that are in use will never be put back, and that is no leak.
  void abandon() { in_use_ = 0; }

  [[nodiscard]] bool has_free() const { return free_ != nullptr; }
  [[nodiscard]] size_t in_use() const { return in_use_; }
  [[nodiscard]] size_t capacity() const { return capacity_; }

 private:
  struct FreeElement {
    FreeElement* next;
  };

  Status grow() noexcept;
  Status add_chunk(size_t elements);

  FreeElement* free_ = nullptr;
  size_t in_use_ = 0;
  size_t capacity_ = 0;
  Shape shape_;
  size_t stride_;
  const Log& log_;
  ChunkSource& source_;
  std::vector<MutableBytes> chunks_;
};

template <class T>
class ObjectPool {
 public:
  ObjectPool(const char* name, const Log& log)
      : pool_({.name = name, .element_size = sizeof(T), .alignment = alignof(T)}, log) {}

  template <class... Args>
  Result<T*> make(Args&&... args) {
    void* element = WEFT_TRY(pool_.get());
    return new (element) T(std::forward<Args>(args)...);
  }

  void destroy(T& object) {
    object.~T();
    pool_.put(&object);
  }

  [[nodiscard]] size_t in_use() const { return pool_.in_use(); }

 private:
  MemoryPool pool_;
};

}  // namespace weft::ucs
