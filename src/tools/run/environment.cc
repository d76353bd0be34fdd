// The environment variables through which an MPI finds Weft.
#include "environment.h"

#include <algorithm>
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

// A list with `entry` first. That is the safe place in a path: Open MPI stops at the first entry that does not exist.
// A variable replaces the list that its reader would take otherwise, which `standard` stands for.
Variable put_first(const char* name, const std::string& entry, char separator, const char* standard = "") {
  std::string list = value_of(name);
  if (list.empty()) list = standard;
  if (list.empty() || (list + separator).starts_with(entry + separator)) return {name, list.empty() ? entry : list};
  return {name, entry + separator + list};
}

std::string directory_of(const char* plug_in, const char* option) {
  const fs::path file = library_directory() / plug_in;
  if (!fs::exists(file))
    throw std::runtime_error(file.string() + " is missing: install Weft, configured with " + option);
  if (file.string().find(':') != std::string::npos) {
    throw std::runtime_error("a search path cannot hold " + file.string() +
                             ": install Weft in a place without a colon");
  }
  return file.parent_path();
}

// Values that choose Weft. One that the user has set, under any of the names in `others` too, stays.
struct Choice {
  const char* name;
  const char* value;
  std::vector<const char*> others = {};
};

std::vector<Variable> through_provider(const std::vector<Choice>& choices) {
  std::vector variables = {
      put_first("FI_PROVIDER_PATH", directory_of("libfabric/libweft-fi.so", "--with-libfabric"), ':')};
  const auto is_set = [](const char* name) { return !value_of(name).empty(); };
  for (const auto& [name, value, others] : choices) {
    if (!is_set(name) && std::ranges::none_of(others, is_set)) variables.push_back({name, value});
  }
  return variables;
}

// Messages go by mtl/ofi, and windows by osc/rdma over btl/ofi. mpirun passes only its own variables to other hosts,
// and `forwarding` adds libfabric's in a way that leaves -x to the user.
std::vector<Variable> open_mpi_through_provider(std::vector<Choice> choices, const Variable& forwarding) {
  choices.push_back({"OMPI_MCA_pml", "cm"});
  choices.push_back({"OMPI_MCA_mtl", "ofi"});
  // btl/ofi takes every integer for unsigned, and in Open MPI 4 lacks most operations. This keeps accumulates off it.
  choices.push_back({"OMPI_MCA_osc_rdma_acc_use_amo", "0"});
  for (const auto& [name, exclusion] :
       {std::pair{"OMPI_MCA_mtl_ofi_provider_include", "OMPI_MCA_mtl_ofi_provider_exclude"},
        {"OMPI_MCA_btl_ofi_provider_include", "OMPI_MCA_btl_ofi_provider_exclude"}}) {
    choices.push_back({name,
                       "weft",
                       {exclusion, "OMPI_MCA_opal_common_ofi_provider_include",
                        "OMPI_MCA_opal_common_ofi_provider_exclude", "FI_PROVIDER"}});
  }
  choices.push_back({"OMPI_MCA_osc_rdma_btls", "ofi"});
  std::vector<Variable> variables = through_provider(choices);
  variables.push_back(forwarding);
  return variables;
}

}  // namespace

std::vector<Variable> variables(Mpi mpi) {
  switch (mpi) {
    case Mpi::kOpenMpi4:
      return {put_first("OMPI_MCA_mca_base_component_path", directory_of("openmpi/mca_btl_weft.so", "--with-ompi"), ':',
                        "SYSTEM_DEFAULT:USER_DEFAULT")};
    case Mpi::kOpenMpi4Ofi:  // Its osc/rdma crashes over btl/ofi on a compare-and-swap, so windows go as messages.
      return open_mpi_through_provider({{"OMPI_MCA_osc", "sm,pt2pt"}},
                                       put_first("OMPI_MCA_mca_base_env_list_internal", "FI_PROVIDER_PATH", ';'));
    case Mpi::kOpenMpi5:
      return open_mpi_through_provider({{"OMPI_MCA_osc", "^ucx"}}, put_first("PMIX_MCA_pmdl_ompi_include_envars",
                                                                             "FI_PROVIDER_PATH", ',', "OMPI_*,OPAL_*"));
    case Mpi::kMpich:
      break;
  }
  // MPICH has no variable that names a provider, and of equals it takes the first, which is one of libfabric's own.
  return through_provider({{"FI_PROVIDER", "weft"},
                           {"MPIR_CVAR_CH4_NETMOD", "ofi", {"MPICH_CH4_NETMOD"}},
                           {"MPIR_CVAR_NOLOCAL", "1", {"MPIR_CVAR_NO_LOCAL", "MPICH_NOLOCAL", "MPICH_NO_LOCAL"}}});
}

}  // namespace weft::run
