// The one list of transports, and of the other names that users know them by.
#pragma once

#include "uct/base/transport.h"

namespace weft::uct {

Catalog catalog();

}  // namespace weft::uct
