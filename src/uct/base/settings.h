// The settings that all transports share.
#pragma once

#include <array>

#include "ucs/config/settings.h"
#include "ucs/sys/log.h"

namespace weft::uct {

inline constexpr ucs::ListSetting kTransports{
    {"WEFT_TLS", "all",
     "The transports to use: self, shm, cma, tcp, rc, ud, ofi, cuda_copy and cuda_ipc, or UCX's names for them. sm is "
     "shm with cma. A worker can always reach itself. Where this is unset, UCX_TLS is read.",
     "UCX_TLS"}};

inline constexpr ucs::ListSetting kNetDevices{
    {"WEFT_NET_DEVICES", "all",
     "The network devices to use, such as eth0, mlx5_2:1, or mlx5_2 for all its ports. Where this is unset, "
     "UCX_NET_DEVICES is read.",
     "UCX_NET_DEVICES"}};

inline constexpr ucs::ChoiceSetting kLogLevel{{"WEFT_LOG_LEVEL", "warn", "How much is written to the log."},
                                              ucs::kLogLevelNames};

inline constexpr ucs::PathSetting kLogFile{
    {"WEFT_LOG_FILE", "stderr",
     "The file that the log is added to, or stderr. In its name, %h stands for the host, %p for the process id, and %r "
     "for the rank that an MPI launcher or Slurm has given the process."}};

inline constexpr ucs::FlagSetting kReport{
    {"WEFT_REPORT", "no", "When a worker is destroyed, log what each of its interfaces has carried."}};

inline constexpr ucs::FlagSetting kEmulate{
    {"WEFT_EMULATE", "no",
     "Send every put, get and atomic as messages, even where the path could do it natively. For telling a fault of a "
     "device from one of a program."}};

inline constexpr uint64_t kMostOutstanding = 16384;

inline constexpr ucs::CountSetting kMaxOutstanding{
    {"WEFT_MAX_OUTSTANDING", "256",
     "How many emulated gets, fetching atomics and flushes of one endpoint may await their replies. Further ones get "
     "back-pressure."},
    1,
    kMostOutstanding};

inline constexpr ucs::SizeSetting kMessageWindow{
    {"WEFT_MESSAGE_WINDOW", "2MiB",
     "How far each peer may send messages ahead of this process's handlers. It should cover what the network holds in "
     "flight."},
    1,
    1 << 30};

inline constexpr ucs::SizeSetting kKeepLimit{
    {"WEFT_KEEP_LIMIT", "64MiB",
     "While a worker keeps more than this in messages, its senders get back-pressure once their windows are used up. "
     "Requests and replies are counted apart."},
    0,
    uint64_t{1} << 40};

inline constexpr ucs::CountSetting kAwakeEndpoints{
    {"WEFT_AWAKE_ENDPOINTS", "1024",
     "How many ud endpoints a worker keeps ready. Beyond that, idle ones shrink to some 200 bytes until they "
     "are needed again."},
    0,
    UINT32_MAX};

inline constexpr ucs::TimeSetting kConnectTimeout{
    {"WEFT_CONNECT_TIMEOUT", "20s", "How long a connection may take to be made, and to show its token."}};

inline constexpr ucs::TimeSetting kKeepaliveTimeout{
    {"WEFT_KEEPALIVE_TIMEOUT", "30s",
     "How long a peer's host may be silent before its endpoints fail. It takes three unanswered probes, which on an "
     "idle connection are at least a second apart."}};

inline constexpr ucs::TimeSetting kCloseTimeout{
    {"WEFT_CLOSE_TIMEOUT", "10s", "How long a graceful close waits for operations under way before it cancels them."}};

inline constexpr ucs::TimeSetting kSpinTime{
    {"WEFT_SPIN_TIME", "200us", "How long weft_worker_wait polls, yielding the core to others, before it sleeps."}};

inline constexpr ucs::TimeSetting kStallWarning{
    {"WEFT_STALL_WARNING", "60s",
     "An endpoint that has waited this long without progress logs once what it waits for."}};

inline constexpr ucs::CountSetting kCacheEntries{
    {"WEFT_CACHE_ENTRIES", "16384", "How many registrations with devices may be kept for reuse."}, 0, 1 << 24};

inline constexpr ucs::SizeSetting kCacheSize{
    {"WEFT_CACHE_SIZE", "16GiB", "How much memory the registrations that are kept for reuse may hold locked."},
    0,
    uint64_t{1} << 50};

// In the order of RegistrationCache::Monitor.
inline constexpr std::array<std::string_view, 3> kCacheMonitorNames{"userfaultfd", "caller", "off"};

inline constexpr ucs::ChoiceSetting kCacheMonitor{
    {"WEFT_CACHE_MONITOR", "userfaultfd",
     "How the registration cache learns that an address has new pages: from the kernel; from the program, which must "
     "then call weft_context_invalidate; or not at all, so that nothing is cached."},
    kCacheMonitorNames};

inline constexpr auto kCommonSettings = std::to_array<const ucs::Setting*>(
    {&kTransports, &kNetDevices, &kLogLevel, &kLogFile, &ucs::kConfigFile, &kReport, &kEmulate, &kMaxOutstanding,
     &kMessageWindow, &kKeepLimit, &kAwakeEndpoints, &kConnectTimeout, &kKeepaliveTimeout, &kCloseTimeout, &kSpinTime,
     &kStallWarning, &kCacheEntries, &kCacheSize, &kCacheMonitor});

}  // namespace weft::uct
