// Open MPI's internal headers, in the order and with the linkage that C++ needs.
#pragma once

#include <opal_config.h>

extern "C" {
#include <opal/util/proc.h>
}

#include <opal/mca/btl/base/base.h>
#include <opal/mca/btl/btl.h>
#include <opal/runtime/opal_progress.h>

// The one symbol that Open MPI looks for in the plug-in.
extern "C" __attribute__((visibility("default"))) mca_btl_base_component_t mca_btl_weft_component;

namespace weft::btl {

// The limits and functions that Open MPI sees. One module serves all of Weft's transports.
extern mca_btl_base_module_t btl_module;

}  // namespace weft::btl
