// The environment variables through which an MPI finds Weft.
#include "environment.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <string_view>

#include "choices.h"

namespace weft::run {
namespace {

namespace fs = std::filesystem;

// Found from the executable, so that the installed tree can be moved.
fs::path library_directory() {
  const fs::path from_programs = fs::path(INSTALLED_LIBDIR).lexically_relative(INSTALLED_BINDIR);
  return (fs::read_symlink("/proc/self/exe").parent_path() / from_programs).lexically_normal();
}

// A list with `entry` first. That is the safe place in a path: Open MPI stops at the first entry that does not exist.
std::string with_first(const std::string& entry, char separator, const std::string& list) {
  if (list.empty()) return entry;
  return (list + separator).starts_with(entry + separator) ? list : entry + separator + list;
}

// A variable replaces the list that its reader would take otherwise, which `standard` stands for.
Variable put_first(const char* name, const std::string& entry, char separator, const char* standard = "") {
  const std::string list = value_of(name);
  return {name, with_first(entry, separator, list.empty() ? standard : list)};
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

// A value that chooses Weft. It is left out if the user has set the variable, or any of `others`.
struct Default {
  std::string name;
  std::string value;
  std::vector<std::string> others = {};
};

struct Plan {
  std::vector<Variable> lists;  // which keep the user's entries; the first is the path to Weft's plug-in
  std::vector<Default> defaults;
};

Variable provider_path() {
  const std::string folder = directory_of("libfabric/libweft-fi.so", "--with-libfabric");
  const std::string list = value_of("FI_PROVIDER_PATH");
  // A leading @ makes libfabric prefer providers in the order of the path, and must stay first.
  const std::string mark = list.starts_with('@') ? "@" : "";
  return {"FI_PROVIDER_PATH", mark + with_first(folder, ':', list.substr(mark.size()))};
}

// Open MPI's launcher passes only its own variables to other hosts. These two add Weft's settings and `names`, in ways
// that leave -x to the user.
void forward_in_open_mpi_4(Plan& plan, std::string names) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("WEFT_")) names.append(names.empty() ? "" : ";").append(text.substr(0, text.find('=')));
  }
  if (!names.empty()) plan.lists.push_back(put_first("OMPI_MCA_mca_base_env_list_internal", names, ';'));
}

void forward_in_open_mpi_5(Plan& plan, const std::string& names) {
  plan.lists.push_back(put_first("PMIX_MCA_pmdl_ompi_include_envars", names + ",WEFT_*", ',', "OMPI_*,OPAL_*"));
}

// Where it has UCX or a fabric's own library, Open MPI would prefer that to any BTL.
Plan for_btl() {
  const std::string directory = directory_of("openmpi/mca_btl_weft.so", "--with-ompi");
  return {{put_first("OMPI_MCA_mca_base_component_path", directory, ':', "SYSTEM_DEFAULT:USER_DEFAULT")},
          {{"OMPI_MCA_pml", "ob1", {"OMPI_MCA_mtl"}}}};
}

Default provider_of(const std::string& framework) {
  const std::string start = "OMPI_MCA_" + framework + "_ofi_provider_";
  return {start + "include",
          "weft",
          {start + "exclude", "OMPI_MCA_opal_common_ofi_provider_include", "OMPI_MCA_opal_common_ofi_provider_exclude",
           "FI_PROVIDER"}};
}

// Messages go by mtl/ofi, and windows by the components that `windows` names.
Plan for_open_mpi(const char* windows) {
  return {{provider_path()},
          {{"OMPI_MCA_pml", "cm"},
           {"OMPI_MCA_mtl", "ofi"},
           provider_of("mtl"),
           provider_of("btl"),
           {"OMPI_MCA_osc", windows},
           {"OMPI_MCA_osc_rdma_btls", "ofi"},
           // btl/ofi takes every integer for unsigned, and in Open MPI 4 lacks most operations: no accumulate by it.
           {"OMPI_MCA_osc_rdma_acc_use_amo", "0"}}};
}

// MPICH has no variable that names a provider, and of equals it takes the first, which is one of libfabric's own.
Plan for_mpich() {
  return {{provider_path()},
          {{"FI_PROVIDER", "weft"},
           {"MPIR_CVAR_CH4_NETMOD", "ofi", {"MPICH_CH4_NETMOD"}},
           {"MPIR_CVAR_NOLOCAL", "1", {"MPIR_CVAR_NO_LOCAL", "MPICH_NOLOCAL", "MPICH_NO_LOCAL"}}}};
}

// A launcher's option replaces the variable, with Weft's folder in it.
void warn_if_replaced(const Variable& path, char** command) {
  const std::string folder = path.value.substr(0, path.value.find(':')).erase(0, path.value.starts_with('@') ? 1 : 0);
  const std::string choice = choice_of(path.name, command);
  if (choice == value_of(path.name) || (':' + choice + ':').find(':' + folder + ':') != std::string::npos) return;
  std::fprintf(stderr, "weft_run: Weft will not be found, as an option replaces %s: put %s first in its list\n",
               path.name.c_str(), folder.c_str());
}

Plan plan_for(Mpi mpi) {
  if (mpi == Mpi::kMpich) return for_mpich();
  if (mpi == Mpi::kOpenMpi5) {
    Plan plan = for_open_mpi("^ucx");
    forward_in_open_mpi_5(plan, "FI_PROVIDER_PATH");
    return plan;
  }
  // Open MPI 4's osc/rdma crashes over btl/ofi on a compare-and-swap, so there windows go as messages.
  Plan plan = mpi == Mpi::kOpenMpi4 ? for_btl() : for_open_mpi("sm,pt2pt");
  forward_in_open_mpi_4(plan, mpi == Mpi::kOpenMpi4 ? "" : "FI_PROVIDER_PATH");
  return plan;
}

}  // namespace

std::vector<Variable> variables(Mpi mpi, char** command) {
  Plan plan = plan_for(mpi);
  warn_if_replaced(plan.lists.front(), command);
  std::vector<Variable> result = std::move(plan.lists);
  const auto is_chosen = [&](const std::string& name) { return !choice_of(name, command).empty(); };
  for (const auto& [name, value, others] : plan.defaults) {
    if (!is_chosen(name) && std::ranges::none_of(others, is_chosen)) result.push_back({name, value});
  }
  return result;
}

}  // namespace weft::run
