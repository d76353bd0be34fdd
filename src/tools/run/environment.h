// The environment variables through which an MPI finds Weft.
#pragma once

#include <string>
#include <vector>

namespace weft::run {

struct Variable {
  std::string name;
  std::string value;
};

// What to set, given this process's environment and the place of its executable. Throws if Weft has no MPI plug-in.
std::vector<Variable> variables();

}  // namespace weft::run
