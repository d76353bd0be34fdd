// Registers memory for Open MPI, in handles that it copies to peers.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "open_mpi.h"

// Open MPI leaves this type to each BTL. Its bytes travel in rendezvous headers and in the state of windows.
struct mca_btl_base_registration_handle_t {  // NOLINT(readability-identifier-naming)
  std::uint64_t id;                          // Never repeats within a job, so a peer can cache the key under it.
  std::array<std::byte, WEFT_PACKED_KEY_COMPACT> packed_key;
};

namespace weft::btl {

using Handle = mca_btl_base_registration_handle_t;
static_assert(sizeof(Handle) <= MCA_BTL_REG_HANDLE_MAX_SIZE);

// For a message, null is no error: it makes ob1 send the data in fragments.
Handle* register_memory(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, void* base, std::size_t size,
                        std::uint32_t flags);
int deregister_memory(mca_btl_base_module_t* module, Handle* handle);

// The registration behind one of this rank's own handles. Null for null.
weft_memory_t* memory_of(Handle* handle);

}  // namespace weft::btl
