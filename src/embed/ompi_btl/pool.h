// Keeps objects for reuse, so that steady traffic stays off the heap and a burst gives its memory back.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>

namespace weft::btl {

// The caller does the locking.
template <class Object>
class Pool {
 public:
  // The object is as its last user left it. Null when memory has run out.
  [[nodiscard]] Object* take() { return count_ > 0 ? spare_[--count_].release() : new (std::nothrow) Object(); }

  void give_back(Object* object) {
    std::unique_ptr<Object> owned(object);
    if (count_ < spare_.size()) spare_[count_++] = std::move(owned);
  }

 private:
  std::size_t count_ = 0;
  std::array<std::unique_ptr<Object>, 256> spare_;
};

}  // namespace weft::btl
