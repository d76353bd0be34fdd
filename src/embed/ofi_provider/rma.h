// Reads and writes of a peer's memory, as Weft's gets and puts.
#pragma once

#include "object.h"

namespace weft::ofi {

extern fi_ops_rma rma_table;

// The handler of kRemoteData. Its argument is the Endpoint.
void on_remote_data(void* endpoint, const weft_message_t* message);

}  // namespace weft::ofi
