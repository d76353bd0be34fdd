// A module from another build. Whoever calls into it crashes.
#include "uct/base/module.h"

extern "C" [[gnu::visibility("default")]] const weft::uct::Module weft_module{nullptr, "another build", nullptr};
