// A check against accidental damage to an address or a key. It is no defence against a forger.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ucs/sys/bytes.h"

namespace weft::ucs {

// Part of the packed formats, so it can never change. It goes a word at a time, as an MPI packs a key per message.
inline uint32_t checksum(Bytes bytes) {
  uint64_t state = bytes.size() * kGoldenRatio;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof state) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], std::min(sizeof word, bytes.size() - offset));
    state = (state ^ word) * kGoldenRatio;
    state ^= state >> 32;
  }
  return (state * kGoldenRatio) >> 32;
}

}  // namespace weft::ucs
