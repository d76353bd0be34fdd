// The tcp transport: any peer that IPv4 or IPv6 reaches.
#pragma once

#include <array>

#include "ucs/config/setting.h"
#include "uct/base/transport.h"

namespace weft::uct::tcp {

inline constexpr TransportCode kCode = 2;

inline constexpr ucs::RangeSetting kPortRange{
    {"WEFT_TCP_PORT_RANGE", "0",
     "The ports that workers may listen on, such as 50000-50999, for a firewall. Each worker takes one. With 0, the "
     "kernel chooses."},
    UINT16_MAX};

inline constexpr ucs::SizeSetting kSocketBuffer{
    {"WEFT_TCP_SOCKET_BUFFER", "0",
     "The size of each socket's send and receive buffers. With 0, the kernel tunes them. Any other size is capped "
     "by net.core.rmem_max and wmem_max."},
    0,
    1 << 30};

inline constexpr auto kSettings = std::to_array<const ucs::Setting*>({&kPortRange, &kSocketBuffer});

Result<std::unique_ptr<Driver>> open(Context& context);

}  // namespace weft::uct::tcp
