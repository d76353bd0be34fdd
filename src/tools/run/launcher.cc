// Tells MPIs apart by the files behind their launchers, so that nothing has to be run.
#include "launcher.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>

#include "choices.h"

namespace weft::run {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChoices = "mpich, ompi4, ompi4-ofi or ompi5";

// The file that a shell would run for the word, behind all its links. Empty if there is none.
fs::path program_for(const std::string& word) {
  std::error_code missing;
  if (word.find('/') != std::string::npos) return fs::canonical(word, missing);
  const char* path = std::getenv("PATH");
  std::istringstream directories(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string directory; std::getline(directories, directory, ':');) {
    const fs::path program = fs::path(directory) / word;
    if (access(program.c_str(), X_OK) == 0) return fs::canonical(program, missing);
  }
  return {};
}

std::optional<Mpi> mpi_launched_by(const std::string& word) {
  const fs::path program = program_for(word);
  const std::string name = program.filename();
  const auto is_beside = [&](const char* other) { return access((program.parent_path() / other).c_str(), X_OK) == 0; };
  if (name.starts_with("orterun")) return Mpi::kOpenMpi4;
  if (name.starts_with("mpiexec.hydra") || name.starts_with("mpiexec.gforker")) return Mpi::kMpich;
  if (name == "prte" || name == "prterun") return Mpi::kOpenMpi5;
  if (!name.starts_with("mpirun") && !name.starts_with("mpiexec")) return std::nullopt;
  // Open MPI 5's is a program of its own, and some derivatives of MPICH put a script in front of Hydra.
  if (is_beside("ompi_info") && !is_beside("orted")) return Mpi::kOpenMpi5;
  if (is_beside("hydra_pmi_proxy")) return Mpi::kMpich;
  return is_beside("orted") ? std::optional(Mpi::kOpenMpi4) : std::nullopt;
}

Mpi launcher_of(char** command) {
  for (; *command != nullptr; ++command) {
    if (const std::optional<Mpi> mpi = mpi_launched_by(*command)) return *mpi;
  }
  if (const std::optional<Mpi> mpi = mpi_launched_by("mpiexec")) return *mpi;
  throw std::runtime_error(std::string("cannot tell the MPI from the command or from PATH: give --mpi with ") +
                           kChoices);
}

}  // namespace

Mpi mpi_named(std::string_view name) {
  if (name == "mpich") return Mpi::kMpich;
  if (name == "ompi4") return Mpi::kOpenMpi4;
  if (name == "ompi4-ofi") return Mpi::kOpenMpi4Ofi;
  if (name == "ompi5") return Mpi::kOpenMpi5;
  throw std::runtime_error("--mpi takes " + std::string(kChoices) + ", not '" + std::string(name) + "'");
}

Mpi mpi_of(char** command) {
  const Mpi mpi = launcher_of(command);
  const bool wants_mtl = choice_of("OMPI_MCA_pml", command) == "cm" || choice_of("OMPI_MCA_mtl", command) == "ofi";
  return mpi == Mpi::kOpenMpi4 && wants_mtl ? Mpi::kOpenMpi4Ofi : mpi;
}

}  // namespace weft::run
