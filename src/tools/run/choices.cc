// What the user has chosen already, in the environment or among the launcher's options.
#include "choices.h"

#include <cstdlib>
#include <string_view>

namespace weft::run {

std::string value_of(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  return value != nullptr ? value : "";
}

std::string choice_of(const std::string& variable, char** command) {
  for (; command[0] != nullptr && command[1] != nullptr; ++command) {
    const std::string_view option = command[0];
    const bool is_parameter = option.starts_with('-') && option.ends_with("mca");
    if (!is_parameter && option != "-genv" && option != "-env" && option != "-x") continue;
    const std::string name = std::string(is_parameter ? "OMPI_MCA_" : "") + command[1];
    if (name.starts_with(variable + '=')) return name.substr(variable.size() + 1);
    if (name == variable && option != "-x" && command[2] != nullptr) return command[2];
  }
  return value_of(variable);
}

}  // namespace weft::run
