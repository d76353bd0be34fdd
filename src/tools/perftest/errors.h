// The ways in which the benchmark gives up, and the text that it gives up with.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "text/text.h"

namespace perftest {

// NOLINTBEGIN(misc-unused-using-decls)
using weft::text::format;
using weft::text::join;
using weft::text::split;
using weft::text::to_lower;
// NOLINTEND(misc-unused-using-decls)

// A test could not be run, or went wrong.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The flags make no sense.
class UsageError : public Failure {
 public:
  using Failure::Failure;
};

// The other side went away without a word.
class PeerGone : public Failure {
 public:
  using Failure::Failure;
};

// Text from a user or a peer, cut to a sane length and with nothing in it that could drive a terminal.
[[nodiscard]] std::string printable(std::string_view foreign);

[[nodiscard]] std::string error_text(int error_number);

// Throws a Failure made of `what` and errno.
[[noreturn]] void throw_errno(const char* what);

// Writes one line to standard error, under the program's name.
void complain(const std::string& message);

}  // namespace perftest
