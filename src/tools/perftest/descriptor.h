// Waiting for descriptors by a deadline.
#pragma once

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "clock.h"
#include "errors.h"
#include "interruption.h"
#include "tools/descriptor.h"

namespace perftest {

using weft::tools::Descriptor;

// False if the deadline came first. Negative descriptors are passed over.
inline bool poll_until(std::span<pollfd> watched, Time deadline) {
  while (true) {
    check_for_interruption();
    // In short spells, as a signal may come just before one, or to another thread.
    const Duration spell = std::clamp<Duration>(deadline - Clock::now(), Duration::zero(), std::chrono::seconds(1));
    const int ready = poll(watched.data(), watched.size(),
                           static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(spell).count()));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) throw_errno("cannot poll");
    if (ready == 0 && Clock::now() >= deadline) return false;
  }
}

inline bool poll_until(int fd, short events, Time deadline) {
  pollfd watched{fd, events, 0};
  return poll_until({&watched, 1}, deadline);
}

}  // namespace perftest
