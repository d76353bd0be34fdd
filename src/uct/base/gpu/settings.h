// The settings of GPU memory.
#pragma once

#include <array>

#include "ucs/config/setting.h"

namespace weft::uct {

// No link has longer frames, so the answer to a short get always lies in one buffer.
inline constexpr size_t kShortestStagingBuffer = 64 << 10;

inline constexpr ucs::CountSetting kStagingBuffers{
    {"WEFT_GPU_STAGING_BUFFERS", "16",
     "How many pinned buffers a worker may have, through which it copies GPU memory to and from its transports. "
     "While all are in use, operations get back-pressure."},
    2,
    1024};

inline constexpr ucs::SizeSetting kStagingSize{
    {"WEFT_GPU_STAGING_SIZE", "512KiB", "The size of each of those buffers."}, kShortestStagingBuffer, 64 << 20};

inline constexpr ucs::CountSetting kGpuCacheEntries{
    {"WEFT_GPU_CACHE_ENTRIES", "64",
     "How many GPU allocations of its peers a process keeps mapped for cuda_ipc, and how many of its own it keeps "
     "registered with RDMA devices."},
    0,
    4096};

inline constexpr ucs::SizeSetting kGpuCacheSize{
    {"WEFT_GPU_CACHE_SIZE", "16GiB",
     "How much those allocations may come to, beside the one last used. While one is kept, freeing it does not give "
     "its memory back to the GPU."},
    0,
    uint64_t{1} << 50};

inline constexpr auto kGpuSettings =
    std::to_array<const ucs::Setting*>({&kStagingBuffers, &kStagingSize, &kGpuCacheEntries, &kGpuCacheSize});

}  // namespace weft::uct
