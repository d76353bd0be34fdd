// Runs the parts of a test in child processes, and makes their failures the test's.
//
// The main process never creates a context, so it has no threads and can fork safely, also under sanitizers. A child
// ends at its first failed expectation. The test then fails with all that its children wrote to standard error.
#pragma once

#include <sys/types.h>

#include <new>

#include "support/basics.h"

namespace weft::test {

constexpr std::chrono::seconds kTestTimeLimit = 120s;

// Each child starts with no Weft or UCX setting in its environment. It must exit cleanly and print nothing to standard
// output. None outlives the call.
void run_processes(int count, Call<void(int index)> body, std::chrono::seconds time_limit = kTestTimeLimit);
void run_process(Call<void()> body);

// ---- For the children ----

// Another child has failed, or the time is up: say where you are, and end.
bool test_is_over();
// SIGKILL, which the test does not count as a failure.
[[noreturn]] void kill_this_process();
// The same after `delay`, wherever the process then is.
void kill_this_process_after(std::chrono::nanoseconds delay);
// Returns once another of the children is dead.
void await_exit(pid_t process);
// What this process has written to standard error.
std::string logged_text();
std::size_t resident_bytes();

// Zeroed pages, which later children share or else inherit a copy of.
class Pages {
 public:
  enum Kind { kPrivate, kShared };
  explicit Pages(std::size_t length, Kind kind = kPrivate);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  static std::size_t page_size();
  [[nodiscard]] Buffer bytes() const { return bytes_; }

 private:
  Buffer bytes_;
};

// A value that all of a test's processes see at once, with no call to Weft. Make it before they start.
template <class Value>
class Shared {
 public:
  Value& operator*() const { return *value_; }
  Value* operator->() const { return value_; }

 private:
  Pages pages_{sizeof(Value), Pages::kShared};
  Value* value_ = new (pages_.bytes().data()) Value;
};

}  // namespace weft::test
