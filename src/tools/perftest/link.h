// A worker with its way to the peer, and how threads wait on it.
#pragma once

#include <sched.h>
#include <weft/weft.hpp>

#include <mutex>

#include "alarm.h"
#include "clock.h"
#include "round.h"
#include "test_spec.h"

namespace perftest {

// The settings that -x and -d stand for.
[[nodiscard]] std::vector<std::string> settings_for(const TestSpec& spec);

// What -E says, or else what suits this machine.
[[nodiscard]] WaitMode wait_mode_for(const TestSpec& spec);

class Link {
 public:
  Link(const weft::Context& context, const TestSpec& spec, Alarm& alarm);

  void connect(const weft::Bytes& address, const weft::Bytes& key, bool loopback);

  // True once the peer's worker has answered, so that path() is final.
  [[nodiscard]] bool settles_within(Duration patience) const;

  [[nodiscard]] const weft::Worker& worker() const { return worker_; }
  [[nodiscard]] weft_endpoint_t* endpoint() const { return endpoint_.get(); }
  [[nodiscard]] const weft::RemoteKey& key() const { return key_; }
  [[nodiscard]] Path path() const;

  [[nodiscard]] bool sleeps() const { return sleeps_; }
  [[nodiscard]] bool is_serialized() const { return spec_.thread_mode == WEFT_THREAD_SERIALIZED; }
  // In serialized mode, a thread holds this while it uses the link. In the others it holds nothing.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn() {
    return is_serialized() ? std::unique_lock(turn_) : std::unique_lock<std::mutex>();
  }

  // Progresses until `done()` holds. Throws Stopped if the alarm comes first.
  template <class Condition>
  void wait(Condition done) const {
    if (sleeps_) {
      worker_.wait([&] { return alarm_.raised() || done(); });
      alarm_.stop_if_raised();
      return;
    }
    for (unsigned idle = 0; !done();) {
      alarm_.stop_if_raised();
      idle = weft_worker_progress(handle_) != 0 ? 0 : idle + 1;
      // The peer may be waiting for this very CPU.
      if (idle > spins_before_yield_) sched_yield();
    }
  }

  // Takes the first result of `post()`, and calls it again for as long as there is back-pressure. True if the
  // operation is in progress, false if it is done; an error stops the test.
  template <class Post>
  bool see_through(weft_status_t status, Post post) const {
    const auto settled = [&] {
      if (status < WEFT_NO_RESOURCE) raise_last_error(alarm_);
      return status != WEFT_NO_RESOURCE;
    };
    if (!settled()) {
      wait([&] {
        status = post();
        return settled();
      });
    }
    alarm_.stop_if_raised();
    return status == WEFT_IN_PROGRESS;
  }

  [[gnu::cold]] static void raise_last_error(Alarm& alarm);

 private:
  [[nodiscard]] weft_interface_t* demanded_interface(bool loopback) const;

  const TestSpec& spec_;
  Alarm& alarm_;
  const bool sleeps_;
  const unsigned spins_before_yield_;
  weft::Worker worker_;
  weft_worker_t* const handle_ = worker_.get();
  weft::Endpoint endpoint_;
  weft::RemoteKey key_;
  alignas(128) std::mutex turn_;
};

}  // namespace perftest
