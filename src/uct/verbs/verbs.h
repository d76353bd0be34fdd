// The rc and ud transports, on InfiniBand and RoCE. This much of them is in the library; the rest is a module.
#pragma once

#include "uct/verbs/common/settings.h"

namespace weft::uct::verbs {

// Loads the module, unless there is plainly nothing for it to find.
Result<std::unique_ptr<Driver>> open(Context& context);

}  // namespace weft::uct::verbs
