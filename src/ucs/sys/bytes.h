// Byte ranges, and checked reading and writing of plain values in them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace weft::ucs {

static_assert(std::endian::native == std::endian::little,
              "wire integers are little-endian, and are copied as they are");

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// A type that can go on the wire: it has no padding that could carry stray memory.
template <class T>
concept Plain = std::has_unique_object_representations_v<T>;

template <Plain T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

inline Bytes bytes_at(const void* data, size_t length) { return {static_cast<const std::byte*>(data), length}; }

inline std::string_view text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

constexpr size_t align_up(size_t value, size_t power_of_two) {
  return (value + power_of_two - 1) & ~(power_of_two - 1);
}

// Multiplying by it mixes every bit of a word into the upper ones.
inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

inline constexpr size_t kFewBytes = 32;

// Copies at most kFewBytes with no call: two moves of one size, which may overlap. Null is fine with a length of zero.
[[gnu::always_inline]] inline void copy_few_bytes(void* to, const void* from, size_t length) {
  const auto copy_both_ends = [&](size_t size) __attribute__((always_inline)) {
    std::memcpy(to, from, size);
    std::memcpy(static_cast<std::byte*>(to) + length - size, static_cast<const std::byte*>(from) + length - size, size);
  };
  if (length == 8) [[likely]] {
    std::memcpy(to, from, 8);
  } else if (length >= 16) {
    copy_both_ends(16);
  } else if (length >= 8) {
    copy_both_ends(8);
  } else if (length >= 4) {
    copy_both_ends(4);
  } else if (length >= 2) {
    copy_both_ends(2);
  } else if (length == 1) {
    std::memcpy(to, from, 1);
  }
}

[[gnu::always_inline]] inline void copy_bytes(void* to, const void* from, size_t length) {
  if (length <= kFewBytes) return copy_few_bytes(to, from, length);
  std::memcpy(to, from, length);
}

// Reads from the front. Past the end it gives zeros, and ok() turns false: check once, after the last read.
class ByteReader {
 public:
  explicit ByteReader(Bytes bytes) : rest_(bytes) {}

  Bytes take(size_t length) {
    ok_ = ok_ && length <= rest_.size();
    const Bytes taken = rest_.first(ok_ ? length : 0);
    rest_ = rest_.subspan(ok_ ? length : rest_.size());
    return taken;
  }

  template <Plain T>
  T read() {
    T value{};
    if (const Bytes bytes = take(sizeof value); ok_) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  [[nodiscard]] Bytes rest() const { return rest_; }
  [[nodiscard]] bool ok() const { return ok_; }

 private:
  Bytes rest_;
  bool ok_ = true;
};

// Appends to a fixed buffer. What does not fit is left out, and ok() turns false.
class ByteWriter {
 public:
  explicit ByteWriter(MutableBytes buffer) : buffer_(buffer) {}

  void append(Bytes bytes) {
    ok_ = ok_ && bytes.size() <= room();
    if (!ok_ || bytes.empty()) return;
    std::memcpy(buffer_.data() + used_, bytes.data(), bytes.size());
    used_ += bytes.size();
  }

  template <Plain T>
  void write(const T& value) {
    append(bytes_of(value));
  }

  [[nodiscard]] MutableBytes written() const { return buffer_.first(used_); }
  [[nodiscard]] size_t room() const { return buffer_.size() - used_; }
  [[nodiscard]] bool ok() const { return ok_; }

 private:
  MutableBytes buffer_;
  size_t used_ = 0;
  bool ok_ = true;
};

}  // namespace weft::ucs
