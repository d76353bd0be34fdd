// What completion queues and counters share: they progress the endpoints that are bound to them, and can be slept on.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <functional>
#include <vector>

#include "domain.h"

namespace weft::ofi {

class Endpoint;

// The wait object is an epoll descriptor. It holds each worker's descriptor, and a bell for what another thread adds.
class Waitable {
 public:
  Waitable(Domain& owner, fi_wait_obj kind);

  // These two are called with the domain's lock held.
  void attach(Endpoint& endpoint);
  void detach(Endpoint& endpoint);

  const Use<Domain> domain;

 protected:
  using Condition = std::function<bool()>;

  // So are these two. The first says whether anything happened.
  bool progress();
  void notify() {
    if (is_armed_) [[unlikely]]
      ring_once();
  }

  // The rest are called without the lock.
  static void after_poll(bool found_work);
  void ring() const;
  [[nodiscard]] bool can_wait() const { return kind_ != FI_WAIT_NONE; }
  // False after `timeout` milliseconds, unless that is negative. The condition runs under the lock.
  bool wait_until(int timeout, const Condition& done);
  int try_wait_until(const Condition& done);
  int describe_wait_object(int command, void* argument) const;

 private:
  struct Descriptor {
    explicit Descriptor(int opened = -1) : fd(opened) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() {
      if (fd >= 0) close(fd);
    }
    int fd;
  };

  [[nodiscard]] bool can_sleep() const { return epoll_.fd >= 0; }
  void watch(int fd) const;
  void ring_once();
  bool arm(const Condition& done);
  void sleep(std::unique_lock<DomainMutex>& lock, int timeout, const Condition& done);

  std::vector<Endpoint*> endpoints_;
  bool is_armed_ = false;
  const fi_wait_obj kind_;
  Descriptor epoll_;
  Descriptor bell_;
  // One thread sleeps on the descriptor and the others wait for it, or one could silence the bell before all had heard.
  bool has_sleeper_ = false;
  std::condition_variable_any sleeper_woke_;
};

}  // namespace weft::ofi
