// Explains why a device refused.
#include "uct/verbs/common/handles.h"

#include <sys/resource.h>

#include "ucs/sys/text.h"

namespace weft::uct::verbs {

// Queues are locked in memory just as registrations are. Past the limit the error is ENOMEM, or EPERM if that is zero.
Status refused(int error, const char* attempt, const std::string& device) {
  errno = error;
  const Status status = ucs::fail_errno("cannot %s on %s", attempt, device.c_str());
  if (error == EFAULT) {
    return fail(status,
                "%s. If the memory is mapped with the rights asked for, the IOMMU or the driver has refused it: see "
                "dmesg, and try iommu=pt",
                last_error());
  }
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (error != ENOMEM && (error != EPERM || limit.rlim_cur != 0)) return status;
  if (limit.rlim_cur == RLIM_INFINITY) {
    return fail(
        Status::kNoMemory,
        "%s. The locked-memory limit (ulimit -l) is not the cause: the machine, the IOMMU or the device has run "
        "out: see dmesg",
        last_error());
  }
  return fail(Status::kNoMemory,
              "%s. The locked-memory limit is %lu kB: raise it (ulimit -l) or leave rc and ud out of WEFT_TLS",
              last_error(), limit.rlim_cur / 1024);
}

}  // namespace weft::uct::verbs
