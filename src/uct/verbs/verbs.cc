// Spares a machine without RDMA devices the loading of rdma-core.
#include "uct/verbs/verbs.h"

#include <unistd.h>

#include "uct/base/module.h"

namespace weft::uct::verbs {

Result<std::unique_ptr<Driver>> open(Context& context) {
  if (access("/dev/infiniband", F_OK) == 0) return open_module("weft_verbs", context);
  if (access("/sys/class/infiniband", F_OK) != 0) return fail(Status::kNoDevice, "this machine has no RDMA device");
  return fail(Status::kNoDevice,
              "there is no /dev/infiniband: if this machine has an RDMA device, load ib_uverbs, or pass that folder "
              "into the container");
}

}  // namespace weft::uct::verbs
