// Makes the heap refuse the shared library and its modules, which the wrappers of base/shortage.h do not reach.
#pragma once

namespace weft::test {

// While it lasts, this thread is refused one kind of allocation, but for the first `spared`.
class FullHeap {
 public:
  // A sanitizer may keep its own operator new, and then kNothrowNew refuses nothing.
  enum Kind { kPoolChunks, kNothrowNew };

  explicit FullHeap(Kind kind, int spared = 0);
  FullHeap(const FullHeap&) = delete;
  FullHeap& operator=(const FullHeap&) = delete;
  ~FullHeap();

  [[nodiscard]] bool has_refused() const { return has_refused_; }

  // For the allocator.
  static bool refuses(Kind kind);

 private:
  Kind kind_;
  int spared_;
  bool has_refused_ = false;
};

}  // namespace weft::test
