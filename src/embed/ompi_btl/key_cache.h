// Remote keys, kept from one operation to the next: Open MPI passes the packed form every time.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#include "peer.h"
#include "registration.h"

namespace weft::btl {

struct CachedKey {
  std::uint64_t id = 0;
  const Peer* peer = nullptr;
  weft_rkey_t* rkey = nullptr;
  std::uint32_t users = 0;
};

// Direct-mapped by the handle's id. Nobody tells us when a peer deregisters, but its id never comes back, so a stale
// entry only waits to be replaced. The worker frees the keys that are left. The caller does the locking.
class KeyCache {
 public:
  // Where the slot is in use for another key, `overflow` holds this one until it is released.
  CachedKey& acquire(Peer& peer, const Handle* handle, CachedKey& overflow) {
    std::uint64_t id = 0;
    std::memcpy(&id, handle, sizeof id);  // Open MPI's copies need not be aligned.
    CachedKey* key = &slots_[id % slots_.size()];
    if (key->id != id || key->peer != &peer) {
      if (key->users > 0) key = &overflow;
      weft_rkey_release(key->rkey);
      *key = unpack(peer, handle, id);
    }
    ++key->users;
    return *key;
  }

  static void release(CachedKey& key, CachedKey& overflow) {
    --key.users;
    if (&key == &overflow) weft_rkey_release(std::exchange(overflow.rkey, nullptr));
  }

 private:
  static CachedKey unpack(Peer& peer, const Handle* handle, std::uint64_t id) {
    const std::byte* packed = reinterpret_cast<const std::byte*>(handle) + offsetof(Handle, packed_key);
    weft_rkey_t* rkey = nullptr;
    if (weft_rkey_unpack(peer.path().endpoint, packed, WEFT_PACKED_KEY_COMPACT, &rkey) != WEFT_OK) {
      peer.fail("cannot use a memory key of");
    }
    return {id, &peer, rkey, 0};
  }

  std::array<CachedKey, 256> slots_{};
};

}  // namespace weft::btl
