// The fabric, which only opens domains and event queues.
#include "fabric.h"

#include "completion_queue.h"
#include "counter.h"
#include "domain.h"
#include "event_queue.h"

namespace weft::ofi {
namespace {

int try_wait_for(fid_t handle) {
  if (CompletionQueue* queue = CompletionQueue::try_of(handle)) return queue->try_wait();
  if (Counter* counter = Counter::try_of(handle)) return counter->try_wait();
  return EventQueue::try_of(handle) != nullptr ? 0 : -FI_EINVAL;
}

int try_wait(fid_fabric* /*fabric*/, fid_t* handles, int count) {
  int result = 0;
  for (int index = 0; index < count && result == 0; ++index) result = try_wait_for(handles[index]);
  return result;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  return info != nullptr ? Domain::open(domain, Fabric::of(fabric), *info, context) : -FI_EINVAL;
}

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attr, fid_eq** queue, void* context) {
  return attr != nullptr ? EventQueue::open(queue, Fabric::of(fabric), *attr, context) : -FI_EINVAL;
}

fi_ops_fabric table = {
    .size = sizeof table,
    .domain = open_domain,
    .passive_ep = kUnsupported,
    .eq_open = open_event_queue,
    .wait_open = kUnsupported,
    .trywait = try_wait,
    .domain2 = kUnsupported,
};

}  // namespace

Fabric::Fabric(void* context) : Object(FI_CLASS_FABRIC, context) { ops = &table; }

}  // namespace weft::ofi
