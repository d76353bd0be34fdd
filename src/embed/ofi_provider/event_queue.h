// An event queue. Programs open one by habit; it stays empty, as every control operation here ends within its call.
#pragma once

#include "fabric.h"

namespace weft::ofi {

class EventQueue : public Object<EventQueue, fid_eq> {
 public:
  EventQueue(Fabric& fabric, const fi_eq_attr& attr, void* context);

 private:
  Use<Fabric> fabric_;
};

}  // namespace weft::ofi
