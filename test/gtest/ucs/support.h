// What the unit tests share.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <functional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "ucs/datastruct/callback_queue.h"
#include "ucs/sys/descriptor.h"
#include "ucs/sys/random.h"

namespace weft::ucs {

using namespace std::chrono_literals;

// Only a test that fails waits this long.
inline constexpr Duration kPatience = 30s;

inline void PrintTo(Status status, std::ostream* out) { *out << to_string(status); }

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(last_error());
  return std::move(*result);
}

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

// Whether a call failed in the way expected, with these words in its message.
inline testing::AssertionResult fails_with(Status actual, Status expected, std::string_view words) {
  if (actual == expected) return contains(last_error(), words);
  return testing::AssertionFailure() << "the status is \"" << to_string(actual) << '"';
}

inline bool eventually(const std::function<bool()>& condition) {
  for (const Time deadline = after(kPatience); now() < deadline; std::this_thread::sleep_for(100us)) {
    if (condition()) return true;
  }
  return false;
}

// Runs the body on `count` threads, with the number of each, and waits for all of them.
inline void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int number = 0; number < count; ++number) threads.emplace_back(body, number);
}

// An Action that counts its calls, and runs whatever the test gives it.
struct Spy {
  Action action() { return Action::bind<&Spy::run>(this); }

  void run() {
    ++calls;
    const std::function<void()> copy = body;  // it may destroy the spy
    if (copy) copy();
  }

  std::function<void()> body;
  std::atomic<int> calls = 0;
};

inline std::string unique_socket_name() { return "@weft-test-" + std::to_string(value_of(random_value<uint64_t>())); }

// Collects standard error for a scope.
class CapturedErrors {
 public:
  CapturedErrors() { dup2(file_.get(), STDERR_FILENO); }
  ~CapturedErrors() { dup2(original_.get(), STDERR_FILENO); }

  [[nodiscard]] std::string text() const {
    std::string text(lseek(file_.get(), 0, SEEK_END), '\0');
    text.resize(pread(file_.get(), text.data(), text.size(), 0));
    return text;
  }

 private:
  Descriptor original_{dup(STDERR_FILENO)};
  Descriptor file_{memfd_create("errors", MFD_CLOEXEC)};
};

// Lowers one of the process's limits for a scope.
class LoweredLimit {
 public:
  LoweredLimit(int resource, rlim_t value) : resource_(resource) {
    getrlimit(resource_, &original_);
    const rlimit lowered{value, original_.rlim_max};
    setrlimit(resource_, &lowered);
  }
  LoweredLimit(const LoweredLimit&) = delete;
  LoweredLimit& operator=(const LoweredLimit&) = delete;
  ~LoweredLimit() { setrlimit(resource_, &original_); }

 private:
  int resource_;
  rlimit original_{};
};

// With this as the descriptor limit, there is none to be had.
inline int first_free_descriptor() { return Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)).get(); }

}  // namespace weft::ucs
