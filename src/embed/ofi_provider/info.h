// What the provider claims, and how that is fitted to an application's hints.
#pragma once

#include <rdma/fabric.h>
#include <weft/weft.h>

#include <array>
#include <cstddef>

namespace weft::ofi {

inline constexpr const char* kName = "weft";  // of the provider, its fabric and its domain

// A worker's compact address, padded with zeros.
using Address = std::array<std::byte, WEFT_ADDRESS_COMPACT>;

inline constexpr size_t kInjectSize = 8192;
inline constexpr size_t kIovLimit = WEFT_IOV_MAX;
inline constexpr size_t kQueueSize = 1024;     // RMA and atomic operations under way to one peer
inline constexpr size_t kErrorTextSize = 512;  // an error entry's err_data, with its final zero

inline constexpr uint64_t kTransmitFlags =
    FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
inline constexpr uint64_t kReceiveFlags = FI_COMPLETION | FI_MULTI_RECV;

// An mr_mode as bits, whichever way it was given.
int memory_mode_bits(int mode);

// Throws a Failure with the first thing in `wanted` that the provider cannot do.
void check_offered(const fi_info& wanted);

// The capabilities that `wanted` stands for, with the directions that it implies.
uint64_t granted_caps(uint64_t wanted);

// The provider's fi_getinfo. It touches no device and makes no context: every libfabric program calls it, Weft too.
int get_info(uint32_t version, const char* node, const char* service, uint64_t flags, const fi_info* hints,
             fi_info** info);

}  // namespace weft::ofi
