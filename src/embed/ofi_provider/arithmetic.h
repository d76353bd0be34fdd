// libfabric's atomic operations on each of its types, applied to this process's memory.
#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>

namespace weft::ofi {

// The size of one element, or zero if the operation has no meaning for the type. Both may be any number.
size_t element_size(unsigned type, unsigned op);

// Changes one element, and leaves what it held in `old`. An aligned element of up to 8 bytes is changed by the CPU's
// atomics, as Weft's are; any other under a lock of the whole process. A null operand or compare stands for zero.
void apply(unsigned type, unsigned op, std::byte* element, const std::byte* operand, const std::byte* compare,
           std::byte* old);

}  // namespace weft::ofi
