// Owners of what a stager makes, for the headers that need no more of it.
#pragma once

#include <memory>

#include "uct/base/common.h"

namespace weft::uct {

class Outflow;

struct RetireLanding {
  void operator()(Landing* landing) const;
};

struct RetireOutflow {
  void operator()(Outflow* outflow) const;
};

using LandingPtr = std::unique_ptr<Landing, RetireLanding>;
using OutflowPtr = std::unique_ptr<Outflow, RetireOutflow>;

}  // namespace weft::uct
