// The BTL's put, get, atomic and flush calls. They serve osc/rdma, and ob1's long messages.
#pragma once

#include "open_mpi.h"

namespace weft::btl {

// Fills in the functions, and the flags and limits that describe them.
void offer_one_sided(mca_btl_base_module_t& module);

}  // namespace weft::btl
