// The MCA parameters that are Weft's own, beside those of every BTL.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::btl {

// component.cc registers and describes them.
struct Parameters {
  bool print_counters = false;
  bool yield = true;
  std::size_t shm_get_size = SIZE_MAX;
  std::size_t short_size = 32 * 1024;
};

inline Parameters parameters;

}  // namespace weft::btl
