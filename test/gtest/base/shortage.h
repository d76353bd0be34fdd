// Makes the heap refuse. The linker sends the program's allocations here first, so a sanitizer keeps its allocator.
#pragma once

#include "support/basics.h"

namespace weft::test {

// It strikes once, and only at what this thread allocates within during().
class Shortage {
 public:
  enum Extent { kOneAllocation, kRestOfTheCall };

  Shortage(std::size_t spared, Extent extent) : spared_(spared), extent_(extent) {}

  template <class Function>
  auto during(Function call) {
    const Scope scope(*this);
    return call();
  }

  [[nodiscard]] bool has_struck() const { return has_struck_; }

  // For the allocator.
  static bool refuses();

 private:
  struct Scope {
    explicit Scope(Shortage& shortage);
    ~Scope();
  };

  std::size_t spared_;
  Extent extent_;
  bool has_struck_ = false;
};

// Runs `trial` with a shortage of each extent at its first allocation, then at its second, and so on past its last.
void at_each_allocation(Call<void(Shortage&)> trial);

}  // namespace weft::test
