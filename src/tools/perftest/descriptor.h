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
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline - Clock::now(), Duration::zero()));
    const int ready = poll(watched.data(), watched.size(), static_cast<int>(left.count()));
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) throw_errno("cannot poll");
  }
}

inline bool poll_until(int fd, short events, Time deadline) {
  pollfd watched{fd, events, 0};
  return poll_until({&watched, 1}, deadline);
}

}  // namespace perftest
