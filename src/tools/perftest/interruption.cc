// Notes a signal, for the main thread to find between its polls.
#include "interruption.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <utility>

#include "errors.h"

namespace perftest {
namespace {

constexpr unsigned kSecondsOfGrace = 10;

std::atomic<int> deferred_signal = 0;

}  // namespace

void defer_interruptions() {
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = [](int caught) {
      if (deferred_signal.exchange(caught) == 0) alarm(kSecondsOfGrace);  // timeout(1) sends each signal twice
    };
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void check_for_interruption() {
  static bool has_thrown = false;
  if (deferred_signal != 0 && !std::exchange(has_thrown, true))
    throw Failure(format("stopped by signal %d", deferred_signal.load()));
}

void obey_interruption() {
  if (deferred_signal == 0) return;
  std::signal(deferred_signal, SIG_DFL);
  std::raise(deferred_signal);
}

}  // namespace perftest
