// The ud transport: one queue pair for all peers, with Weft's own reliability, and all else emulated.
#pragma once

#include "uct/verbs/common/verbs_interface.h"

namespace weft::uct::verbs::ud {

// Fails, with the reason in a few words, if the port cannot carry it.
Status check(const Port& port);

std::unique_ptr<Interface> make_interface(Worker& worker, const VerbsInterface::Site& site);

}  // namespace weft::uct::verbs::ud
