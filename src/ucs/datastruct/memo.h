// The few fields that are worth keeping of an object, each in as many bytes as its value needs.
//
// A memo is either written or read, by the same call. So one function lists an object's fields for both.
#pragma once

#include "ucs/sys/bytes.h"

namespace weft::ucs {

class Memo {
 public:
  explicit Memo(ByteWriter& to) : to_(&to) {}
  explicit Memo(const std::byte* from) : from_(from) {}  // which this process wrote, so nothing is checked

  template <class... Fields>
  void operator()(Fields&... fields) {
    (copy(fields), ...);
  }

  // For a field that is never far above another, which has been copied already.
  template <class Integer>
  void above(Integer base, Integer& field) {
    Integer distance = field - base;
    copy(distance);
    field = base + distance;
  }

 private:
  template <class Field>
  void copy(Field& field) {
    static_assert(std::is_trivially_copyable_v<Field> && sizeof(Field) <= sizeof(uint64_t));  // NOLINT(*-sizeof-*)
    const auto bytes = std::as_writable_bytes(std::span(&field, 1));
    uint64_t word = 0;
    if (to_ != nullptr) {
      std::memcpy(&word, bytes.data(), bytes.size());
      return write(word);
    }
    word = read();
    std::memcpy(bytes.data(), &word, bytes.size());
  }

  // Seven bits to a byte, lowest first. The eighth says that more follow.
  void write(uint64_t word) {
    for (; word >= 0x80; word >>= 7) to_->write(uint8_t(word | 0x80));
    to_->write(uint8_t(word));
  }
  uint64_t read() {
    for (uint64_t word = 0, shift = 0;; shift += 7) {
      const auto byte = uint64_t(*from_++);
      word |= (byte & 0x7f) << shift;
      if (byte < 0x80) return word;
    }
  }

  ByteWriter* to_ = nullptr;
  const std::byte* from_ = nullptr;
};

}  // namespace weft::ucs
