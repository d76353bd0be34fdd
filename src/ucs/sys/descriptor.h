// Owned file descriptors: plain ones, wake-up counters and epoll sets. All close on exec.
#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <span>
#include <utility>

#include "ucs/sys/clock.h"
#include "ucs/sys/status.h"

namespace weft::ucs {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  // Takes the result of a system call that makes a descriptor; `what` completes "cannot create".
  static Result<Descriptor> adopt(int fd, const char* what);

  // A forked child will not have it.
  void keep_from_children() const;

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// For one that another library has made.
Status make_non_blocking(int fd);

// False at the deadline, and when a signal cut the wait short.
bool wait_for_events(int fd, short events, Time deadline);

// Whether the other end of a stream socket has closed it, even if what it sent is still unread.
bool has_hung_up(const Descriptor& socket);

// An eventfd: readable from a ring until it is cleared.
class Wakeup {
 public:
  Wakeup() = default;
  explicit Wakeup(Descriptor fd) : fd_(std::move(fd)) {}
  static Result<Wakeup> create();

  void ring() const;  // safe in a signal handler
  void clear() const;
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  Descriptor fd_;
};

// A level-triggered epoll set, whose own descriptor is readable while any member is ready.
class PollSet {
 public:
  PollSet() = default;
  static Result<PollSet> create();

  Status add(int fd, uint32_t events, void* tag) const;
  void change(int fd, uint32_t events, void* tag) const;
  // Call it before closing: the set keeps a descriptor for as long as a forked child has a copy.
  void remove(int fd) const;

  // Fills the front of `space` with the members that are ready now.
  [[nodiscard]] std::span<epoll_event> ready(std::span<epoll_event> space) const;
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  explicit PollSet(Descriptor fd) : fd_(std::move(fd)) {}

  Descriptor fd_;
};

}  // namespace weft::ucs
