// A domain: one Weft context, and the one lock of the data path.
#include "domain.h"

#include <algorithm>

#include "../gpu_driver.h"
#include "address_vector.h"
#include "atomic.h"
#include "completion_queue.h"
#include "counter.h"
#include "endpoint.h"
#include "info.h"

namespace weft::ofi {
namespace {

template <class Child, class Attr, class Handle>
int open_child(fid_domain* domain, Attr* attr, Handle** child, void* context) {
  return attr != nullptr ? Child::open(child, Domain::of(domain), *attr, context) : -FI_EINVAL;
}

fi_ops_domain table = {
    .size = sizeof table,
    .av_open = open_child<AddressVector>,
    .cq_open = open_child<CompletionQueue>,
    .endpoint = open_child<Endpoint>,
    .scalable_ep = kUnsupported,
    .cntr_open = open_child<Counter>,
    .poll_open = kUnsupported,
    .stx_ctx = kUnsupported,
    .srx_ctx = kUnsupported,
    .query_atomic = query_atomic,
    .query_collective = kUnsupported,
    .endpoint2 = kUnsupported,
};

const fi_domain_attr& attr_of(const fi_info& info) {
  require(info.domain_attr != nullptr, FI_EINVAL, "the fi_info has no domain_attr");
  return *info.domain_attr;
}

}  // namespace

Domain::Domain(Fabric& fabric, const fi_info& info, void* context)
    : Object(FI_CLASS_DOMAIN, context),
      mutex(attr_of(info).threading != FI_THREAD_DOMAIN),
      fabric_(use(fabric)),
      memory_mode_(memory_mode_bits(attr_of(info).mr_mode)),
      has_hmem_((info.caps & FI_HMEM) != 0) {
  check_offered(info);
  ops = &table;
  mr = &memory_table;
  require_started(weft_context_create(nullptr, &context_));
  has_gpus_ = has_hmem_ && has_gpu_driver(context_);
  if (has_gpus_ && (attr_of(info).mr_mode & FI_MR_HMEM) == 0) ++gpu_users;
}

void Domain::copy(void* to, const void* from, size_t length) const {
  if (buffer_flag() == WEFT_ANY_BUFFER) return require_ok(weft_memory_copy(context_, to, from, length));
  std::copy_n(static_cast<const std::byte*>(from), length, static_cast<std::byte*>(to));
}

void Domain::append(std::vector<std::byte>& bytes, const void* data, size_t length) const {
  bytes.resize(bytes.size() + length);
  copy(bytes.data() + bytes.size() - length, data, length);
}

}  // namespace weft::ofi
