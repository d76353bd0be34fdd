// An owned file descriptor, and waiting for descriptors by a deadline.
#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

#include "clock.h"
#include "errors.h"

namespace perftest {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// False if the deadline came first. Negative descriptors are passed over.
inline bool poll_until(std::span<pollfd> watched, Time deadline) {
  while (true) {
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
