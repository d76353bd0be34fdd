// The environment variables through which an MPI finds Weft.
#pragma once

#include <string>
#include <vector>

#include "launcher.h"

namespace weft::run {

struct Variable {
  std::string name;
  std::string value;
};

// What to set for `command`, given this process's environment and the place of its executable. Throws if the plug-in is
// missing.
std::vector<Variable> variables(Mpi mpi, char** command);

}  // namespace weft::run
