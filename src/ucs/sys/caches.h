// The sizes of the processor's data caches, from which the switches between protocols are derived.
#pragma once

#include <cstdint>
#include <string>

namespace weft::ucs {

// Where the kernel tells nothing, they are those of a common server.
struct Caches {
  // Reads a folder such as /sys/devices/system/cpu/cpu0/cache. libc would not do: on AMD's processors it gives the last
  // level of a whole socket, of which a core can use only a part.
  static Caches read(const std::string& folder);

  // Those of the CPU that first asked.
  static const Caches& here();

  uint64_t first_level = 32 << 10;
  uint64_t last_level = 32 << 20;
};

}  // namespace weft::ucs
