// Where settings come from: the program's own list, the environment, and weft.conf.
#pragma once

#include <string>
#include <vector>

#include "text/typed_file.h"
#include "ucs/config/setting.h"

namespace weft::ucs {

inline constexpr PathSetting kConfigFile{
    {"WEFT_CONFIG_FILE", "",
     "A file of settings, which wins over the user's weft.conf and the system's. With none, no file at all is read. In "
     "a file, this setting has no effect."}};

struct Assignment {
  std::string name;
  std::string value;   // less spaces and quotes; empty means unset
  std::string origin;  // "the environment", "the program", or a file and a line
  bool is_in_file = false;
};

// The assignments of one source, of which a later one wins.
struct Source {
  // Both lists hold "NAME=value" and end with a null; either may be null.
  static Result<Source> of_program(const char* const* list);
  static Source of_environment(const char* const* list);
  static Result<Source> of_file(const text::TypedFile& file);

  // Null if it leaves that unset.
  [[nodiscard]] const Assignment* find(const char* name) const;

  std::vector<Assignment> assignments;
  bool allows_unknown_names = true;  // it may serve other versions of Weft too
};

// The strongest first. `system_file` need not exist.
Result<std::vector<Source>> gather_sources(const char* const* program, const char* const* environment,
                                           const std::string& system_file);

}  // namespace weft::ucs
