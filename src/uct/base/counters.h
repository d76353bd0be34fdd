// What endpoints count. Each counts for itself, on a line that it is writing anyway, and a query adds them up.
#pragma once

#include <cstdint>

#include "uct/base/frames.h"

namespace weft::uct {

struct Tally {
  void add(uint64_t length) {
    count += 1;
    bytes += length;
  }

  void operator+=(const Tally& other) {
    count += other.count;
    bytes += other.bytes;
  }

  uint64_t count = 0;
  uint64_t bytes = 0;
};

// Messages keep their cost instead of their bytes, as that is what credit is checked against.
struct MessageTally : Tally {
  void add(uint64_t length) { Tally::add(kMessageOverhead + length); }
  [[nodiscard]] uint64_t cost() const { return bytes; }
  [[nodiscard]] uint64_t payload_bytes() const { return bytes - kMessageOverhead * count; }
};

struct Counters {
  void operator+=(const Counters& other) {
    sent += other.sent;
    received += other.received;
    puts += other.puts;
    gets += other.gets;
    atomics += other.atomics;
    emulated += other.emulated;
    no_resource += other.no_resource;
    pending += other.pending;
  }

  MessageTally sent;
  MessageTally received;
  Tally puts;
  Tally gets;
  Tally atomics;
  uint64_t emulated = 0;
  uint64_t no_resource = 0;
  uint64_t pending = 0;
};

}  // namespace weft::uct
