// Owned memory mappings, private or shared through a descriptor.
#pragma once

#include <cstddef>
#include <utility>

#include "ucs/sys/bytes.h"
#include "ucs/sys/descriptor.h"

namespace weft::ucs {

size_t page_size();

inline constexpr size_t kHugePageSize = 2 << 20;

// Whether any of that size are reserved, and not in use.
bool has_free_huge_pages();

class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  static Result<Mapping> anonymous(size_t size);

  // Pages for a device to use, which a forked child does not get. Huge ones give way to others once they run out.
  static Result<Mapping> for_device(size_t size, bool huge);

  // Maps the whole of a SharedSegment, from any process. One that could shrink is refused, as that would raise SIGBUS.
  static Result<Mapping> of_segment(const Descriptor& segment, size_t at_least);

  // Takes the page faults of a range now, in one call, instead of one by one on the data path.
  void prefault(size_t offset, size_t length) const;

  [[nodiscard]] std::byte* data() const { return bytes_.data(); }
  [[nodiscard]] size_t size() const { return bytes_.size(); }

  template <class T>
  [[nodiscard]] T* at(size_t offset = 0) const {
    return reinterpret_cast<T*>(data() + offset);
  }

 private:
  static Result<Mapping> map(size_t size, int flags, int fd);

  MutableBytes bytes_;
};

// A sealed memfd and its mapping. It has no name in any file system, so nothing outlives its last user, and /dev/shm
// plays no part. Reserve a page before touching it: a shortage is then an error instead of SIGBUS.
struct SharedSegment {
  static Result<SharedSegment> create(const char* name, size_t size, size_t reserved);
  Status reserve(size_t offset, size_t length) const;

  Descriptor fd;
  Mapping mapping;
};

// Whether every page of a range is mapped, whatever its protection.
bool is_mapped(const void* address, size_t length);

// Whether reading or writing a range would not fault. Before Linux 5.14, it sees holes but not protection.
bool is_accessible(const void* address, size_t length, bool for_writing);

}  // namespace weft::ucs
