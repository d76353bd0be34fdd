// A native operation, from its first request until its last has completed.
#pragma once

#include <vector>

#include "uct/base/operation.h"
#include "uct/base/packet/packet.h"

namespace weft::uct {

// A place in a peer's memory, as its device names it.
struct DeviceAddress {
  uint64_t address;
  uint64_t key;
};

struct Transfer : ListNode<> {
  Transfer(Operation& of, const DeviceAddress& first)
      : operation(&of), kind(of.kind), remote(first), length(of.data.remaining()) {
    if (is_atomic()) atomic = of.atomic;
  }
  ~Transfer() {
    if (bounce != nullptr) bounce->release();
  }

  [[nodiscard]] bool is_atomic() const { return kind == Operation::Kind::kAtomic; }

  Operation* operation;  // null once its endpoint has let go
  Operation::Kind kind;
  DeviceAddress remote;  // of the next request
  size_t length;
  uint32_t unfinished_requests = 0;

  // The device uses either a packet of the link's, or the operation's own pieces.
  Packet* bounce = nullptr;
  size_t pieces = 0;
  std::array<uintptr_t, WEFT_IOV_MAX> keys;
  std::array<ucs::RegistrationCache::Handle, WEFT_IOV_MAX> registrations;
  std::vector<std::shared_ptr<const ucs::Pinned>> gpu_registrations;

  weft_atomic_t atomic;
  uint64_t old_value = 0;  // until the atomic is done, the transport may keep what it likes here
};

}  // namespace weft::uct
