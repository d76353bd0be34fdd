// The self transport: a worker's way to itself.
#pragma once

#include "uct/base/transport.h"

namespace weft::uct::self {

Result<std::unique_ptr<Driver>> open(Context& context);

}  // namespace weft::uct::self
