// This rank's Weft context and worker, from MPI_Init to MPI_Finalize.
#pragma once

#include <weft/weft.h>

#include "open_mpi.h"

namespace weft::btl {

// Plain handles, as nothing may close them at exit: to its peers, a rank that skips MPI_Finalize is a lost one.
inline weft_context_t* context = nullptr;
inline weft_worker_t* worker = nullptr;

// For the local buffers of puts, gets and atomics, which may be a GPU's wherever there is a driver.
inline unsigned buffer_flag = WEFT_HOST_BUFFER;

// Ends the job if Weft cannot start, so that a mistyped setting never leads to another BTL unnoticed.
void open_worker(weft_handler_t on_message, weft_error_callback_t on_error);
void close_worker();

int progress();

// One line for each interface, to standard error.
void print_counters();
void dump(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, int verbose);

}  // namespace weft::btl
