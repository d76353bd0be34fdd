// The fabric, which only opens domains and event queues.
#pragma once

#include "object.h"

namespace weft::ofi {

class Fabric : public Object<Fabric, fid_fabric> {
 public:
  explicit Fabric(void* context);
};

}  // namespace weft::ofi
