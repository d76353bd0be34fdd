// What every file of the transport layer uses.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cinttypes>
#include <cstdint>

#include "ucs/datastruct/callback_queue.h"
#include "ucs/datastruct/list.h"
#include "ucs/sys/bytes.h"
#include "ucs/sys/clock.h"
#include "ucs/sys/status.h"

// The public handles are empty bases of the classes behind them.
// NOLINTBEGIN(readability-identifier-naming)
struct weft_context {};
struct weft_worker {};
struct weft_interface {};
struct weft_endpoint {};
struct weft_memory {};
struct weft_rkey {};
// NOLINTEND(readability-identifier-naming)

namespace weft::uct {

// NOLINTBEGIN(misc-unused-using-decls)
using ucs::Action;
using ucs::ByteReader;
using ucs::Bytes;
using ucs::ByteWriter;
using ucs::Duration;
using ucs::fail;
using ucs::failed;
using ucs::last_error;
using ucs::List;
using ucs::ListNode;
using ucs::MutableBytes;
using ucs::Result;
using ucs::Status;
using ucs::Time;
// NOLINTEND(misc-unused-using-decls)

class Context;
class Endpoint;
class EndpointHandle;
class Gpu;
class Interface;
class Landing;
class Link;
class Region;
class Stager;
class Worker;
struct Operation;
struct RemoteKey;

using WorkerId = uint64_t;

// The secret in an address, which a connection must show.
using Token = std::array<uint64_t, 2>;

// Names a transport in addresses and keys, so a value is never reused.
using TransportCode = uint8_t;

constexpr weft_status_t to_public(Status status) { return static_cast<weft_status_t>(status); }

}  // namespace weft::uct
