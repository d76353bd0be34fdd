// Owned file descriptors.
#include "ucs/sys/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>

#include "ucs/sys/fork.h"

namespace weft::ucs {

Descriptor::~Descriptor() {
  const int saved_errno = errno;  // a failed set-up unwinds before its caller looks
  if (fd_ >= 0) {
    close_in_children(fd_, false);
    close(fd_);
  }
  errno = saved_errno;
}

Result<Descriptor> Descriptor::adopt(int fd, const char* what) {
  if (fd < 0) return fail_errno("cannot create %s", what);
  return Descriptor(fd);
}

void Descriptor::keep_from_children() const { close_in_children(fd_, true); }

Status make_non_blocking(int fd) {
  const bool done = fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0;
  return done ? Status::kOk : fail_errno("cannot make descriptor %d non-blocking", fd);
}

bool wait_for_events(int fd, short events, Time deadline) {
  pollfd request{.fd = fd, .events = events, .revents = 0};
  if (deadline == kNever) return ppoll(&request, 1, nullptr, nullptr) > 0;
  const timespec timeout = to_timespec(deadline - now());
  return ppoll(&request, 1, &timeout, nullptr) > 0;
}

bool has_hung_up(const Descriptor& socket) { return wait_for_events(socket.get(), POLLRDHUP, now()); }

Result<Wakeup> Wakeup::create() {
  return Wakeup(WEFT_TRY(Descriptor::adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "an eventfd")));
}

void Wakeup::ring() const { eventfd_write(fd(), 1); }

void Wakeup::clear() const {
  eventfd_t rings = 0;
  eventfd_read(fd(), &rings);
}

Result<PollSet> PollSet::create() {
  return PollSet(WEFT_TRY(Descriptor::adopt(epoll_create1(EPOLL_CLOEXEC), "an epoll set")));
}

Status PollSet::add(int fd, uint32_t events, void* tag) const {
  epoll_event event{.events = events, .data = {.ptr = tag}};
  if (epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return Status::kOk;
  return fail_errno("cannot watch descriptor %d (see fs.epoll.max_user_watches)", fd);
}

void PollSet::change(int fd, uint32_t events, void* tag) const {
  epoll_event event{.events = events, .data = {.ptr = tag}};
  epoll_ctl(fd_.get(), EPOLL_CTL_MOD, fd, &event);  // allocates nothing, so it cannot fail for a member
}

void PollSet::remove(int fd) const { epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr); }

std::span<epoll_event> PollSet::ready(std::span<epoll_event> space) const {
  const int count = epoll_wait(fd_.get(), space.data(), int(space.size()), 0);
  return space.first(count < 0 ? 0 : count);
}

}  // namespace weft::ucs
