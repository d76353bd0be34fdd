// The MCA parameters that are Weft's own, beside those of every BTL.
#pragma once

#include <cstddef>

namespace weft::btl {

// component.cc registers and describes them.
struct Parameters {
  bool print_counters = false;
  bool yield = true;
  std::size_t min_get_size = 0;
};

inline Parameters parameters;

}  // namespace weft::btl
