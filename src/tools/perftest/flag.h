// A command-line flag, declared once for the parser, the help and the error messages.
#pragma once

#include <string>
#include <string_view>

#include "errors.h"

namespace perftest {

struct FlagSyntax {
  const char* name;     // "-n" or "--verify"
  const char* value;    // "COUNT", or null for a flag that takes none
  const char* subject;  // What an error calls the value: "iteration count".
  const char* help;     // Null keeps the flag out of the help.
};

template <class Target>
struct Flag {
  FlagSyntax syntax;
  void (*store)(Target& target, std::string_view value);

  void apply(Target& target, std::string_view value) const {
    try {
      store(target, value);
    } catch (const UsageError& error) {
      throw UsageError(format("cannot take \"%s\" as the %s (%s): %s", printable(value).c_str(), syntax.subject,
                              syntax.name, error.what()));
    }
  }
};

// A flag as it was typed. A test travels to the server in this form, so that both sides parse the same words.
struct TypedFlag {
  std::string name;
  std::string value;
};

}  // namespace perftest
