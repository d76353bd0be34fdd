// Ranges of this process's addresses, and what the kernel has mapped at them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ucs/sys/status.h"

namespace weft::ucs {

struct AddressRange {
  uintptr_t begin;
  uintptr_t end;

  // It stops at the top of the address space.
  static AddressRange of(const void* address, size_t length) {
    const auto begin = reinterpret_cast<uintptr_t>(address);
    return {begin, begin + std::min(length, UINTPTR_MAX - begin)};
  }

  [[nodiscard]] size_t length() const { return end - begin; }
  [[nodiscard]] bool contains(AddressRange other) const { return begin <= other.begin && other.end <= end; }
  [[nodiscard]] bool overlaps(AddressRange other) const { return begin < other.end && other.begin < end; }
  // The least range that contains both.
  [[nodiscard]] AddressRange with(AddressRange other) const {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

inline constexpr AddressRange kAllAddresses{0, UINTPTR_MAX};

// What the kernel calls a VMA.
struct MappedArea {
  AddressRange range;
  bool is_private_anonymous;  // no file and no other process has a hold on its pages
};

// Those that overlap the range, whole and in order.
Result<std::vector<MappedArea>> mapped_areas(AddressRange range);

// The same, as it must be done before Linux 6.11: from the text of the map, up to the range's end.
Result<std::vector<MappedArea>> parse_mapped_areas(AddressRange range);

// The most that a process may have: vm.max_map_count.
size_t max_mapped_areas();

}  // namespace weft::ucs
