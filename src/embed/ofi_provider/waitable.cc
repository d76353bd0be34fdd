// What completion queues and counters share: they progress the endpoints that are bound to them, and can be slept on.
#include "waitable.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>

#include "../idler.h"
#include "endpoint.h"

namespace weft::ofi {
namespace {

// Some microseconds, in which a reply from this host would come.
constexpr unsigned kPollsBeforeSleep = 128;

}  // namespace

Waitable::Waitable(Domain& owner, fi_wait_obj kind) : domain(use(owner)), kind_(kind) {
  if (kind == FI_WAIT_NONE || kind == FI_WAIT_YIELD) return;
  require(kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD, FI_ENOSYS,
          "the wait objects are FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_FD and FI_WAIT_YIELD");
  epoll_.fd = epoll_create1(EPOLL_CLOEXEC);
  bell_.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (epoll_.fd < 0 || bell_.fd < 0) refuse(errno, "cannot open the descriptors of a wait object");
  watch(bell_.fd);
}

void Waitable::watch(int fd) const {
  epoll_event event = {.events = EPOLLIN};
  if (epoll_ctl(epoll_.fd, EPOLL_CTL_ADD, fd, &event) != 0) refuse(errno, "cannot add to a wait object");
}

void Waitable::attach(Endpoint& endpoint) {
  if (std::ranges::find(endpoints_, &endpoint) != endpoints_.end()) return;
  endpoints_.reserve(endpoints_.size() + 1);
  if (can_sleep()) watch(endpoint.descriptor());
  endpoints_.push_back(&endpoint);
  notify();  // A sleeper has not armed the new worker.
}

void Waitable::detach(Endpoint& endpoint) {
  if (std::erase(endpoints_, &endpoint) != 0 && can_sleep()) {
    epoll_ctl(epoll_.fd, EPOLL_CTL_DEL, endpoint.descriptor(), nullptr);
  }
}

bool Waitable::progress() {
  unsigned events = 0;
  for (Endpoint* endpoint : endpoints_) events += endpoint->progress();
  return events != 0;
}

// One for the thread and not for each queue: Open MPI polls an idle queue beside a busy one.
void Waitable::after_poll(bool found_work) {
  static thread_local embed::Idler idler;
  idler.after_poll(found_work);
}

void Waitable::ring() const {
  if (can_sleep()) eventfd_write(bell_.fd, 1);
}

void Waitable::ring_once() {
  is_armed_ = false;
  ring();
}

bool Waitable::arm(const Condition& done) {
  eventfd_t rings = 0;
  eventfd_read(bell_.fd, &rings);  // First, so that whatever comes after the checks rings it again.
  // The condition comes last, as arming starts flushes, which may end at once.
  if (!std::ranges::all_of(endpoints_, &Endpoint::arm) || done()) return false;
  is_armed_ = true;
  return true;
}

void Waitable::sleep(std::unique_lock<DomainMutex>& lock, int timeout, const Condition& done) {
  if (has_sleeper_) {
    if (timeout < 0) return sleeper_woke_.wait(lock);
    sleeper_woke_.wait_for(lock, std::chrono::milliseconds(timeout));
  } else if (arm(done)) {
    has_sleeper_ = true;
    lock.unlock();
    pollfd watched = {.fd = epoll_.fd, .events = POLLIN};
    poll(&watched, 1, timeout);
    lock.lock();
    has_sleeper_ = false;
    sleeper_woke_.notify_all();
  }
}

bool Waitable::wait_until(int timeout, const Condition& done) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + milliseconds(timeout);
  for (unsigned idle_polls = 0;;) {
    std::unique_lock lock(domain->mutex);
    idle_polls = progress() ? 0 : idle_polls + 1;
    if (done()) return true;
    const auto left = ceil<milliseconds>(deadline - steady_clock::now()).count();
    if (timeout >= 0 && left <= 0) return false;
    if (can_sleep() && idle_polls > kPollsBeforeSleep) {
      sleep(lock, timeout < 0 ? -1 : static_cast<int>(left), done);
    } else if (!can_sleep() && idle_polls > 0) {
      lock.unlock();
      sched_yield();
    }
  }
}

int Waitable::try_wait_until(const Condition& done) {
  if (!can_sleep()) return -FI_EINVAL;
  const std::lock_guard lock(domain->mutex);
  progress();
  return arm(done) ? 0 : -FI_EAGAIN;
}

int Waitable::describe_wait_object(int command, void* argument) const {
  if (command == FI_GETWAITOBJ) {
    *static_cast<fi_wait_obj*>(argument) = can_sleep() ? FI_WAIT_FD : kind_;
    return 0;
  }
  if (command != FI_GETWAIT) return -FI_ENOSYS;
  if (!can_sleep()) return -FI_ENODATA;
  *static_cast<int*>(argument) = epoll_.fd;
  return 0;
}

}  // namespace weft::ofi
