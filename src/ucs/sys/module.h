// Finds and loads the parts of the library that need other libraries.
#pragma once

#include "ucs/sys/status.h"

namespace weft::ucs {

// Loads NAME.so from the folder weft/ beside this library, and gives one of its symbols. It is never unloaded, as the
// libraries that it brings in may not bear that.
Result<const void*> load_module(const char* name, const char* symbol);

}  // namespace weft::ucs
