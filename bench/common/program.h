// What every benchmark program has: `PROGRAM TEST [name=value ...]` going in, and one figure or one error coming out.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>

namespace bench {

// Ends the process at once, which is safe in a library's callback and on any thread.
[[noreturn]] inline void fail(const std::string& message) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, message.c_str());
  _exit(1);
}

inline void check_system(bool succeeded, const char* action) {
  if (!succeeded) fail(std::string("cannot ") + action + ": " + std::strerror(errno));
}

// Prints the figure in plain units: seconds, bytes, messages or bytes a second, or a fraction.
inline void report(double figure) {
  std::printf("result %.9g\n", figure);
  std::fflush(stdout);
}

enum class Layout { kShort, kBcopy, kZcopy };

class Options {
 public:
  static constexpr int kMaxThreads = 256;

  Options(int argc, char** argv) : arguments(argv) {
    if (argc < 2) fail("usage: TEST [name=value ...]; bench/run --commands shows examples");
    test = argv[1];
    for (int i = 2; i < argc; i++) {
      const std::string_view argument = argv[i];
      const std::size_t equals = argument.find('=');
      if (equals == std::string_view::npos) fail("expected name=value, not \"" + std::string(argument) + '"');
      set({argument.substr(0, equals), argument.substr(equals + 1)});
    }
  }

  [[noreturn]] void refuse_test() const { fail("unknown test \"" + test + '"'); }

  char** arguments;  // As main got them.
  std::string test;
  std::string transport;           // What must carry the traffic.
  std::string beside;              // Another transport that must be open.
  std::string operation = "put";   // How a transfer moves its bytes.
  Layout layout = Layout::kShort;  // Of the measured operation.
  bool mapped = false;             // The library allocates the target's memory, so that peers can map it.
  bool multi = false;              // The worker's thread mode is multi.
  bool everywhere = false;         // Senders may also run on the receiver's CPU; matches fall all over a queue.
  std::size_t size = 8;            // Of a message or a buffer, in whole 8-byte words.
  std::uint64_t count = 1;         // Transfers between writing a buffer and reading it, or operations that wait.
  std::size_t only = 0;            // The one size that a sweep is to measure, for a profiler.
  int threads = 1;
  int cpus[2] = {0, 1};
  double seconds = 0.15;  // Of measuring, after the warm-up.

 private:
  struct Argument {
    std::string_view name;
    std::string_view value;

    [[noreturn]] void refuse(const std::string& expected) const {
      fail(std::string(name) + " takes " + expected + ", not \"" + std::string(value) + '"');
    }

    [[nodiscard]] int number(int least, int most) const {
      int result = 0;
      const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), result);
      if (error != std::errc() || end != value.data() + value.size() || result < least || result > most) {
        refuse("a number from " + std::to_string(least) + " to " + std::to_string(most));
      }
      return result;
    }

    // The index of the value among `words`.
    [[nodiscard]] int choice(std::initializer_list<const char*> words) const {
      std::string all;
      int index = 0;
      for (const char* word : words) {
        if (value == word) return index;
        all += (index++ == 0 ? "" : "|") + std::string(word);
      }
      refuse(all);
    }
  };

  void set(const Argument& argument) {
    const std::string_view name = argument.name;
    if (name == "transport") {
      transport = argument.value;
    } else if (name == "only") {
      only = argument.number(1, 64 << 20);
    } else if (name == "beside") {
      beside = argument.value;
    } else if (name == "operation") {
      static_cast<void>(argument.choice({"put", "get", "message"}));
      operation = argument.value;
    } else if (name == "layout") {
      layout = static_cast<Layout>(argument.choice({"short", "bcopy", "zcopy"}));
    } else if (name == "memory") {
      mapped = argument.choice({"private", "mapped"}) == 1;
    } else if (name == "mode") {
      multi = argument.choice({"single", "multi"}) == 1;
    } else if (name == "everywhere") {
      everywhere = argument.choice({"n", "y"}) == 1;
    } else if (name == "size") {
      size = argument.number(8, 1 << 30);
      if (size % 8 != 0) argument.refuse("a multiple of 8");
    } else if (name == "count") {
      count = argument.number(1, 1 << 24);
    } else if (name == "threads") {
      threads = argument.number(1, kMaxThreads);
    } else if (name == "cpu0" || name == "cpu1") {
      cpus[name == "cpu0" ? 0 : 1] = argument.number(0, 1023);
    } else if (name == "milliseconds") {
      seconds = argument.number(1, 600'000) / 1e3;
    } else {
      fail("unknown option \"" + std::string(name) + '"');
    }
  }
};

}  // namespace bench
