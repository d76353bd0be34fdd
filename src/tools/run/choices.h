// What the user has chosen already, in the environment or among the launcher's options.
#pragma once

#include <string>

namespace weft::run {

// Empty if the variable is unset.
std::string value_of(const std::string& variable);

// The same, but an option in `command` that stands for the variable comes first: `--mca pml cm` for OMPI_MCA_pml, and
// `-genv NAME VALUE` or `-x NAME=VALUE` for any.
std::string choice_of(const std::string& variable, char** command);

}  // namespace weft::run
