// The settings of rc and ud. Those named IB hold for both, on RoCE as well.
#pragma once

#include <array>

#include "ucs/config/setting.h"
#include "uct/base/packet/wire.h"
#include "uct/base/transport.h"

namespace weft::uct::verbs {

inline constexpr TransportCode kCode = 3;

inline constexpr ucs::RangeSetting kGidIndex{
    {"WEFT_IB_GID_INDEX", "0-255",
     "The entries of a RoCE port's GID table to choose from, as ibv_devinfo -v numbers them. Of those, RoCE v2 is "
     "preferred, then an address of a network interface here, then a routable one, then IPv4."},
    255};

inline constexpr ucs::CountSetting kPartition{
    {"WEFT_IB_PKEY", "0",
     "The InfiniBand partition to use, such as 0x8001. With 0, the first of which the port is a full member."},
    0,
    UINT16_MAX};

inline constexpr ucs::CountSetting kServiceLevel{
    {"WEFT_IB_SL", "0", "The service level of packets. On RoCE it is their VLAN priority, of at most 7."}, 0, 15};

inline constexpr ucs::CountSetting kTrafficClass{
    {"WEFT_IB_TRAFFIC_CLASS", "0",
     "The traffic class of packets. On RoCE v2 it is four times the DSCP that the switches keep lossless, plus 2 for "
     "ECN: often 106."},
    0,
    255};

inline constexpr ucs::CountSetting kReceiveQueue{
    {"WEFT_IB_RECEIVE_QUEUE", "1024",
     "How many receive buffers a worker may keep posted to a device, for each of rc and ud. It starts with few, and "
     "posts more as they are needed."},
    kNarrowestWindow,
    1 << 16};

inline constexpr ucs::CountSetting kSendQueue{
    {"WEFT_IB_SEND_QUEUE", "128", "How many requests each queue pair may have with its device."}, 2, 1 << 14};

inline constexpr ucs::FlagSetting kHugePages{
    {"WEFT_IB_HUGE_PAGES", "yes", "Take large pools of buffers from the reserved 2 MiB pages, while there are any."}};

inline constexpr ucs::TimeSetting kRcTimeout{
    {"WEFT_RC_TIMEOUT", "500ms",
     "How long a device waits for an acknowledgement before it resends. After seven such waits the peer is lost."}};

inline constexpr auto kSettings = std::to_array<const ucs::Setting*>(
    {&kGidIndex, &kPartition, &kServiceLevel, &kTrafficClass, &kReceiveQueue, &kSendQueue, &kHugePages, &kRcTimeout});

}  // namespace weft::uct::verbs
