// The rc transport: a connected queue pair for each endpoint, with native put, get and atomics.
#pragma once

#include "uct/verbs/common/verbs_interface.h"
#include "uct/verbs/rc/domain.h"

namespace weft::uct::verbs::rc {

std::unique_ptr<Interface> make_interface(Worker& worker, const VerbsInterface::Site& site, Domain& domain);

}  // namespace weft::uct::verbs::rc
