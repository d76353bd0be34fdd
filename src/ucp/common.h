// What every file of the tag layer uses.
#pragma once

#include <weft/tag.h>

#include "uct/base/endpoint.h"

// The public handle is an empty base of the class behind it.
struct weft_claim {};  // NOLINT(readability-identifier-naming)

namespace weft::ucp {

// NOLINTBEGIN(misc-unused-using-decls)
using ucs::Action;
using ucs::ByteReader;
using ucs::Bytes;
using ucs::fail;
using ucs::failed;
using ucs::Failure;
using ucs::List;
using ucs::ListNode;
using ucs::MutableBytes;
using ucs::Result;
using ucs::Status;
using ucs::Time;
using uct::Buffers;
using uct::Endpoint;
using uct::FrameType;
using uct::Iov;
using uct::Pieces;
using uct::Worker;
using uct::WorkerId;
// NOLINTEND(misc-unused-using-decls)

class Channel;

}  // namespace weft::ucp
