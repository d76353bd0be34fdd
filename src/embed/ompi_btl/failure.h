// Ends the job with Weft's message. Open MPI 4 cannot go on without a rank, so every error is fatal.
#pragma once

#include <string>

#include "open_mpi.h"

namespace weft::btl {

int register_error(mca_btl_base_module_t* module, mca_btl_base_module_error_cb_fn_t callback);

// "rank 3 on node7"
std::string name_of(const opal_proc_t& process);

// Prints "weft: rank 0 on node1 `what`: `cause`".
[[noreturn]] void end_job(const std::string& what, const std::string& cause);

}  // namespace weft::btl
