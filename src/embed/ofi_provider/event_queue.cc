// An event queue, which stays empty.
#include "event_queue.h"

#include <poll.h>

namespace weft::ofi {
namespace {

ssize_t wait_in_vain(fid_eq* /*queue*/, uint32_t* /*event*/, void* /*buffer*/, size_t /*length*/, int timeout,
                     uint64_t /*flags*/) {
  poll(nullptr, 0, timeout);
  return -FI_EAGAIN;
}

fi_ops_eq table = {
    .size = sizeof table,
    .read = [](auto...) -> ssize_t { return -FI_EAGAIN; },
    .readerr = [](auto...) -> ssize_t { return -FI_EAGAIN; },
    .write = kUnsupported,
    .sread = wait_in_vain,
    .strerror = [](fid_eq*, int code, auto...) { return fi_strerror(code); },
};

}  // namespace

EventQueue::EventQueue(Fabric& fabric, const fi_eq_attr& attr, void* context)
    : Object(FI_CLASS_EQ, context), fabric_(use(fabric)) {
  require((attr.flags & FI_WRITE) == 0, FI_ENOSYS, "an event queue cannot be written to");
  require(attr.wait_obj == FI_WAIT_NONE || attr.wait_obj == FI_WAIT_UNSPEC, FI_ENOSYS,
          "an event queue takes FI_WAIT_NONE or FI_WAIT_UNSPEC");
  ops = &table;
}

}  // namespace weft::ofi
