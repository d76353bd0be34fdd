// One size of a test: the layout that carries it, and how it lies in a thread's buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "test_spec.h"

namespace perftest {

// What the way to the peer can do.
struct Path {
  std::string transport;
  std::string device;
  std::size_t max_short = 0;
  std::size_t max_bcopy = 0;
  std::size_t max_am_zcopy = 0;
  std::size_t max_tag_short = 0;
  std::uint32_t native = 0;  // WEFT_OP_ bits, for the peer's buffer.
  std::string gpu_path;
};

// Without --verify, every transfer uses the same bytes. With it, transfers take turns in a row of slots, so that a
// stream of them can be checked afterwards. Both sides work the row out from the test alone.
class Slots {
 public:
  Slots() = default;
  Slots(const TestSpec& spec, std::size_t size);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t extent() const { return count_ * size_; }
  [[nodiscard]] std::size_t offset(std::uint64_t sequence) const { return sequence % count_ * size_; }
  [[nodiscard]] std::span<std::byte> in(std::byte* buffer, std::uint64_t sequence) const {
    return {buffer + offset(sequence), size_};
  }

 private:
  std::size_t size_ = 0;
  std::size_t count_ = 1;
};

struct Round {
  Slots slots;
  Layout layout = Layout::kShort;
  bool emulated = false;
};

// Throws if the path cannot carry that size in the way that the flags demand.
[[nodiscard]] Round plan_round(const TestSpec& spec, const Path& path, std::size_t size);

}  // namespace perftest
