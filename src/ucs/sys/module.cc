// Loads modules, from wherever the installed tree has been moved to.
#include "ucs/sys/module.h"

#include <dlfcn.h>
#include <unistd.h>

#include <string>

namespace weft::ucs {
namespace {

std::string own_folder() {
  Dl_info info{};
  const std::string path = dladdr(reinterpret_cast<void*>(&own_folder), &info) != 0 ? info.dli_fname : "";
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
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
