// A hash table of intrusive lists. Elements with equal hashes keep the order in which they were added.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <span>

#include "ucs/datastruct/list.h"

namespace weft::ucp {

// T has a hash(), whose low bits choose its chain. It leaves the table by unlinking itself.
template <class T>
class Chains {
 public:
  using Chain = ucs::List<T>;

  [[nodiscard]] Chain& of(uint64_t hash) const { return chains_[hash & (size_ - 1)]; }
  [[nodiscard]] std::span<Chain> all() const { return {chains_, size_}; }

  // `count` is how many the table holds already.
  void add(T& element, size_t count) {
    if (count > size_ / 2) [[unlikely]]
      grow();
    of(element.hash()).push_back(element);
  }

 private:
  // Without memory the chains get longer instead, which is only slower.
  [[gnu::noinline]] void grow() {
    const std::span<Chain> old = all();
    std::unique_ptr<Chain[]> grown(new (std::nothrow) Chain[4 * old.size()]);
    if (grown == nullptr) return;
    chains_ = grown.get();
    size_ = 4 * old.size();
    for (Chain& chain : old) {
      for (T& element : chain) of(element.hash()).push_back(element);
    }
    grown_ = std::move(grown);
  }

  Chain* chains_ = &first_;
  size_t size_ = 1;
  Chain first_;
  std::unique_ptr<Chain[]> grown_;
};

}  // namespace weft::ucp
