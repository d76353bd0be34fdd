// Which messages a receive wants, and how both sides of a match come to the same hash.
#pragma once

#include <cstdint>

#include "ucp/common.h"

namespace weft::ucp {

// The part of a message that a kind of filter looks at. Programs use very few kinds, whatever their tags.
struct Pattern {
  // It is the same for a filter of this pattern, and for every message that the filter matches. Tags that follow each
  // other get hashes that do, so a program that counts them up goes through a large table in order.
  [[nodiscard]] uint64_t hash(uint64_t tag, WorkerId sender) const {
    constexpr uint64_t kRun = 1024;
    const uint64_t key = (tag & mask) / kRun + mask + (sender & sender_mask);
    return ((key ^ key >> 32) * ucs::kGoldenRatio >> 32) + (tag & mask) % kRun;
  }

  bool operator==(const Pattern&) const = default;

  uint64_t mask;
  uint64_t sender_mask;  // all ones or all zeros
};

struct Filter {
  [[nodiscard]] bool matches(uint64_t message_tag, WorkerId sender) const {
    return (((message_tag ^ tag) & pattern.mask) | ((sender ^ source) & pattern.sender_mask)) == 0;
  }
  [[nodiscard]] uint64_t hash() const { return pattern.hash(tag, source); }

  Pattern pattern;
  uint64_t tag;
  WorkerId source;  // zero for any
};

}  // namespace weft::ucp
