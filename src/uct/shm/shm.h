// The shm transport: workers on one machine, through shared memory and, as its path "cma", cross-memory attach.
#pragma once

#include <array>
#include <bit>

#include "ucs/config/setting.h"
#include "ucs/sys/caches.h"
#include "uct/base/transport.h"

namespace weft::uct::shm {

inline constexpr TransportCode kCode = 1;

inline constexpr ucs::SizeSetting kRingSize{
    {"WEFT_SHM_RING_SIZE", "12KiB",
     "The size of the ring in each direction of an endpoint. Frames of up to an eighth of it go through the ring, and "
     "longer ones through bulk buffers."},
    128,
    16 << 20};

inline constexpr ucs::CountSetting kBulkQuota{
    {"WEFT_SHM_BULK_QUOTA", "16", "How many of a worker's 32 KiB bulk buffers one endpoint may have in flight."},
    1,
    4096};

inline constexpr ucs::CountSetting kBulkBuffers{
    {"WEFT_SHM_BULK_BUFFERS", "1024",
     "The most bulk buffers that a worker has. Memory is taken only as they are needed."},
    1,
    65536};

inline constexpr ucs::CountSetting kHotPeers{
    {"WEFT_SHM_HOT_PEERS", "16",
     "How many of the busiest rings a worker polls directly. The other senders ring a doorbell, which costs them a "
     "little."},
    0,
    1024};

inline constexpr ucs::PathSetting kDirectory{{"WEFT_SHM_DIR", "",
                                              "A directory in which each worker also puts a socket, for containers "
                                              "that share a volume but no network namespace."}};

inline constexpr ucs::SizeSetting kShareSize{
    {"WEFT_CMA_SHARE_SIZE", "auto",
     "From this size, a put or get on private memory is cut into chunks that both processes copy, if the target "
     "happens "
     "to be progressing. With auto, it is the size of the first-level cache, rounded down to a power of two."},
    8 << 10,
    uint64_t{1} << 50,
    [] { return std::bit_floor(ucs::Caches::here().first_level); }};

inline constexpr auto kSettings =
    std::to_array<const ucs::Setting*>({&kRingSize, &kBulkQuota, &kBulkBuffers, &kHotPeers, &kDirectory, &kShareSize});

Result<std::unique_ptr<Driver>> open(Context& context);

}  // namespace weft::uct::shm
