// The environment variables through which an MPI finds Weft.
#include "environment.h"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

namespace weft::run {
namespace {

namespace fs = std::filesystem;

// Found from the executable, so that the installed tree can be moved.
fs::path library_directory() {
  const fs::path from_programs = fs::path(INSTALLED_LIBDIR).lexically_relative(INSTALLED_BINDIR);
  return (fs::read_symlink("/proc/self/exe").parent_path() / from_programs).lexically_normal();
}

std::string value_of(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A search path with `directory` first. That is the safe place: Open MPI stops at the first entry that does not exist.
std::string put_first(const std::string& directory, const std::string& path) {
  if (directory.find(':') != std::string::npos) {
    throw std::runtime_error("a search path cannot hold " + directory + ": install Weft in a place without a colon");
  }
  return (path + ":").starts_with(directory + ":") ? path : directory + ":" + path;
}

Variable open_mpi_component_path(const fs::path& libraries) {
  const fs::path plug_in = libraries / "openmpi" / "mca_btl_weft.so";
  if (!fs::exists(plug_in)) {
    throw std::runtime_error(plug_in.string() + " is missing: install Weft, configured with --with-ompi");
  }
  constexpr const char* kName = "OMPI_MCA_mca_base_component_path";
  std::string path = value_of(kName);
  // The variable replaces Open MPI's default path. These two words stand for it, wherever that Open MPI is installed.
  if (path.empty()) path = "SYSTEM_DEFAULT:USER_DEFAULT";
  return {kName, put_first(plug_in.parent_path(), path)};
}

}  // namespace

std::vector<Variable> variables() { return {open_mpi_component_path(library_directory())}; }

}  // namespace weft::run
