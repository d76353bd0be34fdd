// Keeps other libraries away from the application's signals.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <vector>

namespace weft::ucs {

// While it lasts, this thread blocks every signal, and so do the threads that it starts. At its end it takes out the
// handlers that have come meanwhile from a library that was loaded meanwhile, or whose path contains `suspect`. Any
// other may be the work of another thread, and stays.
class SignalGuard {
 public:
  explicit SignalGuard(const char* suspect);
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;
  ~SignalGuard();

 private:
  [[nodiscard]] bool is_intruder(void* handler) const;

  const char* suspect_;
  std::vector<uintptr_t> loaded_;
  std::array<struct sigaction, NSIG> actions_{};
  sigset_t mask_{};
};

}  // namespace weft::ucs
