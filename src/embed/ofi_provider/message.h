// Messages, tagged or not. Weft matches both, each in a tag space of its own.
#pragma once

#include "endpoint.h"

namespace weft::ofi {

extern fi_ops_msg untagged_table;
extern fi_ops_tagged tagged_table;

// Which messages a receive takes.
struct Wanted {
  Space space;
  uint64_t tag = 0;
  uint64_t ignore = 0;
};

constexpr uint64_t kind_of(uint32_t space) { return space == kTagged ? FI_TAGGED : FI_MSG; }

// With the domain's lock held.
ssize_t receive(Endpoint& endpoint, const Pieces& pieces, const Wanted& wanted, const Request& request);

ssize_t cancel_receive(fid_t handle, void* context);

}  // namespace weft::ofi
