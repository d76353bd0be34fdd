// The C entry points for the library itself, contexts and memory.
#include "config.h"
#include "uct/api/catalog.h"
#include "uct/api/entry.h"

using namespace weft::uct;  // NOLINT(google-build-using-namespace)

namespace {

Status read_memory_params(const weft_memory_params_t* given, weft_memory_params_t& params, bool allocates) {
  WEFT_TRY(read_params(given, params));
  if ((params.access & ~WEFT_ACCESS_ALL) != 0)
    return fail(Status::kInvalid, "0x%x is no set of access bits", params.access);
  if (params.key != 0 && (params.flags & WEFT_MEMORY_CHOSEN_KEY) == 0) {
    return fail(Status::kInvalid, "a key is given without the flag WEFT_MEMORY_CHOSEN_KEY");
  }
  if (const auto type = uint32_t(params.type); type > uint32_t(MemoryType::kLast)) {
    return fail(Status::kInvalid, "%d is no memory type: type must be a WEFT_MEMORY_TYPE_ value", int(type));
  }
  if (params.gpu != 0 && !(allocates && is_on_gpu(MemoryType(params.type))))
    return fail(Status::kInvalid, "gpu is %u, but only an allocation of GPU memory takes one", params.gpu);
  return check_flags(params.flags,
                     WEFT_MEMORY_CHOSEN_KEY | WEFT_MEMORY_ZERO_BASED | WEFT_MEMORY_UNPINNED | WEFT_MEMORY_CACHED);
}

}  // namespace

const char* weft_status_string(weft_status_t status) { return weft::ucs::to_string(Status(status)); }

const char* weft_last_error() { return last_error(); }

const char* weft_version() { return PACKAGE_VERSION; }

const char* weft_build_info() { return WEFT_BUILD_INFO; }

weft_status_t weft_context_create(const weft_context_params_t* params, weft_context_t** context) {
  WEFT_REQUIRE(context);
  weft_context_params_t known;
  WEFT_CHECK(read_params(params, known));
  return guarded([&] {
    *context = WEFT_TRY(Context::create(catalog(), known.settings)).release();
    return Status::kOk;
  });
}

weft_status_t weft_context_destroy(weft_context_t* context) {
  if (context == nullptr || impl(context).is_inherited()) return WEFT_OK;
  if (const size_t workers = impl(context).worker_count(); workers != 0) {
    return refuse(__func__, fail(Status::kInvalid, "the context still has %zu workers: destroy them first", workers));
  }
  delete &impl(context);
  return WEFT_OK;
}

weft_status_t weft_context_query_setting(weft_context_t* context, size_t index, weft_setting_attr_t* attr) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(attr);
  const auto entries = impl(context).settings().entries();
  WEFT_CHECK(check_index(index, entries.size()));
  const weft::ucs::Settings::Entry& entry = entries[index];
  WEFT_CHECK(write_attr(attr, {.size = 0,
                               .name = entry.setting->name,
                               .syntax = entry.syntax.c_str(),
                               .help = entry.setting->help,
                               .default_value = entry.setting->default_value,
                               .value = entry.given.value.c_str(),
                               .given_as = entry.given.name.c_str(),
                               .origin = entry.given.origin.c_str()}));
  return WEFT_OK;
}

weft_status_t weft_context_query_device(weft_context_t* context, size_t index, weft_device_attr_t* attr) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(attr);
  WEFT_CHECK(check_index(index, impl(context).devices().size()));
  const DeviceInfo& info = impl(context).devices()[index];
  const weft::ucs::Topology& topology = impl(context).topology();
  const int node = info.network ? topology.node_of_device(info.device) : -1;
  WEFT_CHECK(write_attr(attr, {.size = 0,
                               .transport = info.transport,
                               .device = info.device.c_str(),
                               .carrier = info.carrier,
                               .unusable = info.unusable.empty() ? nullptr : info.unusable.c_str(),
                               .detail = info.detail.c_str(),
                               .numa_node = node,
                               .distance = topology.distance_from_caller(node)}));
  return WEFT_OK;
}

weft_status_t weft_memory_register(weft_context_t* context, void* address, size_t length,
                                   const weft_memory_params_t* params, weft_memory_t** memory) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(memory);
  weft_memory_params_t known;
  WEFT_CHECK(read_memory_params(params, known, false));
  if (length != 0 && (known.flags & WEFT_MEMORY_UNPINNED) == 0) {
    WEFT_REQUIRE(address);
  }
  return guarded([&] {
    *memory = WEFT_TRY(impl(context).regions().add(impl(context), address, length, known));
    return Status::kOk;
  });
}

weft_status_t weft_memory_allocate(weft_context_t* context, size_t length, const weft_memory_params_t* params,
                                   weft_memory_t** memory) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(memory);
  weft_memory_params_t known;
  WEFT_CHECK(read_memory_params(params, known, true));
  return guarded([&] {
    *memory = WEFT_TRY(impl(context).regions().allocate(impl(context), length, known));
    return Status::kOk;
  });
}

weft_status_t weft_memory_release(weft_memory_t* memory) {
  if (memory != nullptr && !impl(memory).context().is_inherited())
    impl(memory).context().regions().release(impl(memory));
  return WEFT_OK;
}

weft_status_t weft_memory_query(weft_memory_t* memory, weft_memory_attr_t* attr) {
  WEFT_REQUIRE(memory);
  WEFT_REQUIRE(attr);
  const Range& range = impl(memory).range();
  WEFT_CHECK(write_attr(attr, {.size = 0,
                               .address = impl(memory).data(),
                               .length = range.length,
                               .access = range.access,
                               .key = range.key,
                               .type = weft_memory_type_t(range.type()),
                               .gpu = impl(memory).memory().index()}));
  return WEFT_OK;
}

weft_status_t weft_memory_pack_key(weft_memory_t* memory, void* buffer, size_t* length) {
  WEFT_REQUIRE(memory);
  WEFT_REQUIRE(buffer);
  WEFT_REQUIRE(length);
  return guarded([&] {
    *length = WEFT_TRY(impl(memory).pack_key({static_cast<std::byte*>(buffer), *length}));
    return Status::kOk;
  });
}

weft_status_t weft_context_invalidate(weft_context_t* context, const void* address, size_t length) {
  WEFT_REQUIRE(context);
  if (!impl(context).is_inherited()) impl(context).cache().invalidate(address, length);
  return WEFT_OK;
}

weft_status_t weft_context_query_cache(weft_context_t* context, weft_cache_attr_t* attr) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(attr);
  weft::ucs::RegistrationCache& cache = impl(context).cache();
  return guarded([&] {
    const auto [hits, misses, evictions, invalidations, entries, bytes] = cache.counters();
    return write_attr(attr, {0, hits, misses, evictions, invalidations, entries, bytes, cache.why_unusable()});
  });
}
