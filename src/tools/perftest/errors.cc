// Builds and prints the benchmark's messages.
#include "errors.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace perftest {
namespace {

constexpr std::size_t kLongestForeignText = 2000;

}  // namespace

std::string printable(std::string_view foreign) {
  std::string result(foreign.substr(0, kLongestForeignText));
  for (char& letter : result) {
    if (letter == '\n') letter = ' ';
    if (letter < ' ' || letter > '~') letter = '?';
  }
  return result;
}

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

void throw_errno(const char* what) {
  const std::string cause = error_text(errno);
  throw Failure(format("%s: %s", what, cause.c_str()));
}

void complain(const std::string& message) { std::fprintf(stderr, "weft_perftest: %s\n", message.c_str()); }

}  // namespace perftest
