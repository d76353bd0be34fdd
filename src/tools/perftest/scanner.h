// Cuts a list of arguments into flags and their values, as getopt_long does.
#pragma once

#include <getopt.h>

#include <string>
#include <vector>

#include "flag.h"

namespace perftest {

// It uses getopt's own state, so only before any thread is started.
class Scanner {
 public:
  template <class Flags>
  Scanner& accept(const Flags& flags) {
    for (const auto& flag : flags) declare(flag.syntax);
    return *this;
  }

  // In the order in which they were typed, less the first word. An argument that is no flag comes with an empty name.
  [[nodiscard]] std::vector<TypedFlag> scan(std::vector<std::string> words) const;

 private:
  void declare(const FlagSyntax& syntax);

  std::string letters_ = "-:";  // Operands stay in place whatever POSIXLY_CORRECT says, and getopt prints nothing.
  std::vector<option> long_flags_{option{}};
};

}  // namespace perftest
