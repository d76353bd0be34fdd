// A peer's registered range as one endpoint sees it, with the fastest way to each kind of access.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "uct/base/region.h"

namespace weft::uct {

inline constexpr uint32_t kAllOperations = (WEFT_OP_ATOMIC << 1) - 1;
inline constexpr uint32_t kZcopyOperations = WEFT_OP_PUT_ZCOPY | WEFT_OP_GET_ZCOPY;

// What Link::attach makes of a key.
struct NativeAccess {
  // Null unless the bytes are mapped here, and the owner still grants the right.
  [[nodiscard]] std::byte* direct(const Range& range, uint64_t address, size_t length, uint32_t right) const {
    const bool allowed = mapped != nullptr && (range.access & right) != 0 && range.covers(address, length);
    return allowed && life->load(std::memory_order_relaxed) == alive ? mapped + (address - range.origin) : nullptr;
  }

  [[nodiscard]] bool is_stale() const { return life != nullptr && life->load(std::memory_order_relaxed) != alive; }

  std::byte* mapped = nullptr;
  // Holds `alive` until the owner releases the range. A link must give one with `mapped`, and may otherwise.
  const std::atomic<uint64_t>* life = nullptr;
  uint64_t alive = 0;
  uint32_t operations = 0;                             // WEFT_OP_ bits
  uint32_t gpu_operations = 0;                         // the same, for local buffers in GPU memory
  std::array<uint64_t, 2> words{};                     // for the link's own use
  std::array<std::shared_ptr<const void>, 2> keeps{};  // whatever the pointers above need
};

struct RemoteKey : weft_rkey, ListNode<RemoteKey> {
  enum class State : uint8_t {
    kUnknown,    // only the 64-bit key is known
    kAttaching,  // the range is known, and the link is still finding out what it can do
    kReady,
  };

  explicit RemoteKey(Endpoint& owner) : endpoint(owner) {}

  Status learn(Bytes packed) {
    const Bytes found = WEFT_TRY(unpack_key(packed, range)).bytes();
    parts = {};
    std::byte* room = part_bytes.data();
    if (found.size() > part_bytes.size()) {
      long_part_bytes.reset(new (std::nothrow) std::byte[found.size()]);
      room = long_part_bytes.get();
      if (room == nullptr) return fail(Status::kNoMemory, "no memory for a remote key");
    }
    ucs::copy_bytes(room, found.data(), found.size());
    parts = Parts({room, found.size()});
    state = State::kAttaching;
    return Status::kOk;
  }

  void forget() {
    range = {.key = range.key};
    native = {};
    state = State::kUnknown;
  }

  Endpoint& endpoint;
  Range range;
  NativeAccess native;
  State state = State::kUnknown;
  bool by_number = false;
  Operation* enquiry = nullptr;  // the request to describe it, while that is under way
  Parts parts;                   // in one of these two
  std::array<std::byte, WEFT_PACKED_KEY_COMPACT> part_bytes;
  std::unique_ptr<std::byte[]> long_part_bytes;
};

}  // namespace weft::uct
