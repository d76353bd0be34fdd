// The C entry points for GPU memory.
#include "uct/api/entry.h"
#include "uct/base/gpu/stager.h"

using namespace weft::uct;  // NOLINT(google-build-using-namespace)

weft_status_t weft_context_query_gpu(weft_context_t* context, size_t index, weft_gpu_attr_t* attr) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(attr);
  return guarded([&] {
    GpuDriver* driver = WEFT_TRY(impl(context).gpus().driver());
    const std::span<const GpuInfo> gpus = WEFT_TRY(driver->list());
    WEFT_TRY(check_index(index, gpus.size()));
    const GpuInfo& gpu = gpus[index];
    return write_attr(attr, {0, weft_memory_type_t(gpu.type), gpu.name.c_str(), gpu.bus_id.c_str(), gpu.memory});
  });
}

weft_status_t weft_memory_detect(weft_context_t* context, const void* address, weft_memory_type_t* type,
                                 unsigned* gpu) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(type);
  return guarded([&] {
    const MemoryInfo found = WEFT_TRY(impl(context).gpus().locate(address, 1));
    *type = weft_memory_type_t(found.type);
    if (gpu != nullptr) *gpu = found.index();
    return Status::kOk;
  });
}

weft_status_t weft_memory_copy(weft_context_t* context, void* to, const void* from, size_t length) {
  WEFT_REQUIRE(context);
  if (length == 0) return WEFT_OK;
  WEFT_REQUIRE(to);
  WEFT_REQUIRE(from);
  return guarded([&] { return impl(context).gpus().copy(to, from, length); });
}

weft_status_t weft_worker_gpu_counters(weft_worker_t* worker, weft_gpu_counters_t* counters) {
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(counters);
  return locked(impl(worker), [&] {
    if (!impl(worker).has_gpus()) return write_attr(counters, {});
    Stager& stager = impl(worker).stager();
    return write_attr(counters, {.size = 0,
                                 .direct_bytes = stager.counters().direct_bytes,
                                 .staged_bytes = stager.counters().staged_bytes,
                                 .staging_waits = stager.pool().waits(),
                                 .pinned_bytes = stager.pool().bytes_pinned()});
  });
}
