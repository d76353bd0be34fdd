// Transports that are loaded at run time.
//
// libweft exports only its public API, so a module carries its own copy of the code that it calls. The two copies work
// on the same objects, and must therefore come from one build, and keep no state outside those objects.
#pragma once

#include "config.h"
#include "uct/base/transport.h"

namespace weft::uct {

// What a module exports, as `weft_module`.
struct Module {
  Result<std::unique_ptr<Driver>> (*open)(Context& context);
  const char* build = WEFT_BUILD_INFO;
  void (*use_message_place)(ucs::MessagePlace place) = ucs::use_message_place;
};

Result<std::unique_ptr<Driver>> open_module(const char* name, Context& context);

}  // namespace weft::uct
