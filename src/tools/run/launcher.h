// Which MPI a command belongs to.
#pragma once

#include <string_view>

namespace weft::run {

enum class Mpi { kOpenMpi4, kOpenMpi4Ofi, kOpenMpi5, kMpich };

// For the value of --mpi. Throws for an unknown name.
Mpi mpi_named(std::string_view name);

// That of the first word that is a launcher, or else of the mpiexec in PATH. Throws if neither tells.
// Open MPI 4 gets the BTL, unless the user asks for pml/cm or mtl/ofi.
Mpi mpi_of(char** command);

}  // namespace weft::run
