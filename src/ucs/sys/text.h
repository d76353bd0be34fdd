// The helpers for text, which the library shares with the tools.
#pragma once

#include "text/text.h"

namespace weft::ucs {

// NOLINTBEGIN(misc-unused-using-decls)
using text::format;
using text::format_size;
using text::join;
using text::nearest;
using text::printable;
using text::split;
using text::to_lower;
using text::to_upper;
using text::trim;
// NOLINTEND(misc-unused-using-decls)

}  // namespace weft::ucs
