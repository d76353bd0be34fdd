// A native operation, from its first request until its last has completed.
#pragma once

#include "uct/base/operation.h"
#include "uct/base/remote_key.h"
#include "uct/verbs/rc/atomic.h"

namespace weft::uct::verbs::rc {

inline constexpr uint32_t kPutOperations = WEFT_OP_PUT_SHORT | WEFT_OP_PUT_BCOPY | WEFT_OP_PUT_ZCOPY;
inline constexpr uint32_t kGetOperations = WEFT_OP_GET_SHORT | WEFT_OP_GET_BCOPY | WEFT_OP_GET_ZCOPY;

struct Transfer : ListNode<> {
  Transfer(Operation& of, const Request& first) : operation(&of), request(first), length(of.data.remaining()) {}
  ~Transfer() {
    if (bounce != nullptr) bounce->release();
  }

  Operation* operation;  // null once its endpoint has let go
  Request request;       // the next
  size_t length;
  uint32_t unfinished_requests = 0;

  // The device uses either a packet of the link's, or the operation's own pieces.
  Packet* bounce = nullptr;
  size_t pieces = 0;
  std::array<uint32_t, WEFT_IOV_MAX> keys;
  std::array<ucs::RegistrationCache::Handle, WEFT_IOV_MAX> registrations;

  std::optional<DeviceAtomic> atomic;
};

}  // namespace weft::uct::verbs::rc
