// Memory that Weft knows of, with a part for each thread.
#pragma once

#include <weft/weft.hpp>

#include <cstddef>
#include <memory>
#include <span>

#include "alarm.h"
#include "test_spec.h"

namespace perftest {

class Buffer {
 public:
  // Each part has room for the test's largest round, on pages of its own.
  Buffer(const weft::Context& context, const TestSpec& spec, weft_memory_type_t type, Alarm& alarm);

  [[nodiscard]] const weft::Memory& memory() const { return memory_; }
  [[nodiscard]] std::byte* part(unsigned thread) const { return data_ + thread * part_size_; }

  // The CPU reaches its bytes only through these. A copy that fails raises the alarm.
  template <class Fill>
  void write(std::span<std::byte> bytes, Fill fill) const {
    if (!is_on_gpu_) return fill(bytes);
    const std::span<std::byte> draft = scratch(bytes.size());
    fill(draft);
    copy(bytes, draft);
  }
  // What it gives lasts until the thread's next call.
  [[nodiscard]] std::span<const std::byte> read(std::span<const std::byte> bytes) const;
  void copy(std::span<std::byte> to, std::span<const std::byte> from) const;

 private:
  static std::span<std::byte> scratch(std::size_t size);

  struct Unmap {
    std::size_t length;
    void operator()(void* pages) const;
  };

  const weft::Context& context_;
  Alarm& alarm_;
  const bool is_on_gpu_;
  std::size_t part_size_;
  std::unique_ptr<void, Unmap> ordinary_;  // Empty where Weft allocated the memory.
  weft::Memory memory_;
  std::byte* data_;
};

}  // namespace perftest
