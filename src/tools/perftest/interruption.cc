// Notes a signal for the main thread, whose poll the kernel prefers to interrupt.
#include "interruption.h"

#include <atomic>
#include <csignal>
#include <utility>

#include "errors.h"

namespace perftest {
namespace {

std::atomic<int> deferred_signal = 0;

}  // namespace

void defer_interruptions() {
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = [](int caught) { deferred_signal = caught; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void check_for_interruption() {
  static bool has_thrown = false;
  if (deferred_signal != 0 && !std::exchange(has_thrown, true))
    throw Failure(format("stopped by signal %d", deferred_signal.load()));
}

void obey_interruption() {
  if (deferred_signal != 0) std::raise(deferred_signal);
}

}  // namespace perftest
