// ud with a loopback socket in place of the device, so that all the rest of it runs on any host and under any
// sanitizer.
#pragma once

#include <atomic>

#include "uct/base/transport.h"

namespace weft::uct::simulated {

inline constexpr TransportCode kCode = 200;
inline constexpr double kUsualLatency = 1e-6;
inline double latency = kUsualLatency;  // that new interfaces claim: what is sent at shorter intervals is a burst
inline std::atomic<unsigned> percent_lost = 0;
inline std::atomic<void (*)(MutableBytes packet)> meddler = nullptr;  // sees each packet that arrives

// It has that transport alone.
Catalog catalog();

}  // namespace weft::uct::simulated
