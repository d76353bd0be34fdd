// One round of traffic from one node to another. Both sides work out all of it from its number.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>
#include <span>

#include "board.h"

namespace weft::soak {

inline constexpr size_t kLongest = 256 << 10;

// A killed sender's last puts may still be arriving, so its next lives write elsewhere.
inline constexpr unsigned kLanesEach = 8;
inline constexpr unsigned kLanes = kNodes * kLanesEach;

struct Lane {
  uint64_t counter;
  std::array<std::byte, kLongest> bytes;
};

struct Round {
  struct Name {
    uint64_t serial : 32;
    uint64_t target_life : 24;  // it means nothing to a later one
    uint64_t lane : 8;
  };

  explicit Round(uint64_t id) : number(id), name(std::bit_cast<Name>(id)) {
    std::mt19937_64 random(id);
    const auto length = [&] { return sizeof number + random() % ((kLongest >> random() % 16) - sizeof number + 1); };
    region = random() % 2;
    adds = random() % 8;
    puts = 1 + random() % 4;
    put_length = length();
    messages = random() % 16;
    message_length = length();
    tagged = random() % 4;
    tagged_length = length();
  }

  // Every transfer of the round is a prefix of this, which starts with its number.
  void fill(std::span<std::byte> data) const {
    for (size_t at = 0; at < data.size(); at += sizeof number) {
      const uint64_t word = number * (at + 1);
      std::memcpy(&data[at], &word, std::min(sizeof word, data.size() - at));
    }
  }

  [[nodiscard]] size_t total_bytes() const { return put_length + messages * message_length + tagged * tagged_length; }

  uint64_t number;
  Name name;
  size_t region, adds, puts, put_length, messages, message_length, tagged, tagged_length;
};

}  // namespace weft::soak
