// Loads modules, from wherever the installed tree has been moved to.
#include "ucs/sys/module.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <string>

namespace weft::ucs {
namespace {

// As the loader found it: its name alone may be relative to a directory that the program has since left.
std::string own_folder() {
  Dl_info info{};
  void* library = nullptr;
  std::array<char, PATH_MAX> folder{'.'};
  const bool is_library = dladdr1(reinterpret_cast<void*>(&own_folder), &info, &library, RTLD_DL_LINKMAP) != 0 &&
                          *static_cast<link_map*>(library)->l_name != '\0';  // of a program, glibc may know no origin
  if (is_library) dlinfo(library, RTLD_DI_ORIGIN, folder.data());
  return folder.data();
}

}  // namespace

Result<const void*> load_module(const char* name, const char* symbol) {
  const std::string installed = own_folder() + "/weft/" + name + ".so";
  const std::string in_build_tree = own_folder() + "/" + name + ".so";
  const std::string& path = access(installed.c_str(), F_OK) == 0 ? installed : in_build_tree;
  if (access(path.c_str(), F_OK) != 0) {
    return fail(Status::kUnsupported, "its module is not installed: there is no %s", installed.c_str());
  }
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  const void* found = module != nullptr ? dlsym(module, symbol) : nullptr;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is the thread's own
  if (found == nullptr) return fail(Status::kUnsupported, "its module cannot be loaded: %s", dlerror());
  return found;
}

}  // namespace weft::ucs
