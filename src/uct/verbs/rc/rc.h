// The rc transport: a connected queue pair for each endpoint, with native put, get and atomics.
#pragma once

#include "uct/base/rdma/domain.h"
#include "uct/verbs/common/verbs_interface.h"

namespace weft::uct::verbs::rc {

Status add_port(RdmaDomain& domain, Port& port, const ucs::Settings& settings);

std::unique_ptr<Interface> make_interface(Worker& worker, const VerbsInterface::Site& site, RdmaDomain& domain);

}  // namespace weft::uct::verbs::rc
