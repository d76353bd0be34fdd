// Opens a transport that lives in a module.
#include "uct/base/module.h"

#include "ucs/sys/module.h"

namespace weft::uct {

Result<std::unique_ptr<Driver>> open_module(const char* name, Context& context) {
  const auto& module = *static_cast<const Module*>(WEFT_TRY(ucs::load_module(name, "weft_module")));
  if (std::string_view(module.build) != WEFT_BUILD_INFO) {
    return fail(Status::kVersion, "its module %s.so is from another build of Weft: install both together", name);
  }
  module.use_message_place(ucs::message_place());
  return module.open(context);
}

}  // namespace weft::uct
