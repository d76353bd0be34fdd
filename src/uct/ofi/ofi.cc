// Spares a job that does not need libfabric its start-up, and one that does its side effects.
#include "uct/ofi/ofi.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "ucs/sys/signal_guard.h"
#include "uct/base/context.h"
#include "uct/base/module.h"
#include "uct/base/settings.h"

namespace weft::uct::ofi {
namespace {

// Slingshot, Aries, Omni-Path and EFA.
bool machine_has_fabric() {
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only its expansion of ~ is
  const int error =
      glob("{/dev/{cxi,kgni,hfi1_}[0-9]*,/sys/bus/pci/drivers/efa/*/infiniband}", GLOB_BRACE, nullptr, &found);
  globfree(&found);
  return error == 0;
}

// libfabric takes its settings from the environment alone, when it is first called. For that time, these follow the
// user's own. The array is swapped and not changed, so another thread's getenv is safe.
class ExtraVariables {
 public:
  ExtraVariables() {
    static std::vector<const char*> lasting;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) lasting.push_back(*entry);
    lasting.insert(lasting.end(), assignments_.begin(), assignments_.end());
    lasting.push_back(nullptr);
    environ = ours_ = const_cast<char**>(lasting.data());
  }
  ExtraVariables(const ExtraVariables&) = delete;
  ExtraVariables& operator=(const ExtraVariables&) = delete;
  ~ExtraVariables() {
    if (environ == ours_) {
      environ = users_;
      return;
    }
    // A provider has set something meanwhile, which must stay, and libc has copied the array for it.
    char** end = environ;
    while (*end != nullptr) ++end;
    *std::remove_if(environ, end, [&](const char* entry) { return std::ranges::count(assignments_, entry) != 0; }) =
        nullptr;
  }

 private:
  // The default monitor patches libc, and Weft has a cache of its own. But cxi takes no registration from its caller,
  // so it is left Slingshot's own monitor, which is a kernel module.
  const std::array<const char*, 3> assignments_{
      access("/dev/kdreg2", R_OK) == 0 ? "FI_MR_CACHE_MONITOR=kdreg2" : "FI_MR_CACHE_MONITOR=disabled",
      "FI_AV_REMOVE_CLEANUP=1",   // so that a peer's requests can be ended
      "FI_CXI_PROV_KEY_CACHE=0",  // or a closed region stays open to peers
  };
  char** users_ = environ;
  char** ours_;
};

}  // namespace

bool is_asked_for(const Context& context) {
  const ucs::NameList& devices = context.settings().get(kNetDevices);
  const auto names_provider = [](std::string_view device) {  // as eth0:tcp does, and mlx5_0:1 does not
    return device.find_first_not_of(":0123456789", device.rfind(':')) != std::string_view::npos;
  };
  return context.selection().insists_on("ofi") || !context.settings().get(kProviders).denies ||
         (!devices.denies && std::ranges::any_of(devices.names, names_provider));
}

Result<std::unique_ptr<Driver>> open(Context& context) {
  if (!is_asked_for(context) && !context.settings().get(kSurvey) && !machine_has_fabric()) {
    return fail(Status::kNoDevice, "this machine shows no fabric that needs it: name ofi in WEFT_TLS to use it anyway");
  }
  static std::mutex mutex;
  static bool has_started = false;
  const std::lock_guard lock(mutex);
  const ucs::SignalGuard guard(kLibraryName);
  std::optional<ExtraVariables> variables;
  if (!std::exchange(has_started, true)) variables.emplace();
  return open_module("weft_ofi", context);
}

}  // namespace weft::uct::ofi
