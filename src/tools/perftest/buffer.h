// Memory that Weft knows of, with a part for each thread.
#pragma once

#include <weft/weft.hpp>

#include <cstddef>
#include <memory>

#include "test_spec.h"

namespace perftest {

class Buffer {
 public:
  // Each part has room for the test's largest round, on pages of its own.
  Buffer(const weft::Context& context, const TestSpec& spec);

  [[nodiscard]] const weft::Memory& memory() const { return memory_; }
  [[nodiscard]] std::byte* part(unsigned thread) const { return data_ + thread * part_size_; }

 private:
  struct Unmap {
    std::size_t length;
    void operator()(void* pages) const;
  };

  std::size_t part_size_;
  std::unique_ptr<void, Unmap> ordinary_;  // Empty where Weft allocated the memory.
  weft::Memory memory_;
  std::byte* data_;
};

}  // namespace perftest
