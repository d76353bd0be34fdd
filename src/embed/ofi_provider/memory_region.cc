// Memory regions. A region's key is Weft's own, so a peer needs nothing more to reach it.
#include "memory_region.h"

#include <sys/mman.h>
#include <unistd.h>

#include "domain.h"

// Linux has had these since 5.14, and glibc since 2.35.
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

namespace weft::ofi {
namespace {

constexpr uint64_t kRemoteRights = FI_REMOTE_READ | FI_REMOTE_WRITE;

// Weft's own atomics carry only operations that fetch, which take both rights.
uint32_t access_for(uint64_t rights) {
  if (rights == FI_REMOTE_READ) return WEFT_ACCESS_REMOTE_READ;
  return rights == FI_REMOTE_WRITE ? WEFT_ACCESS_LOCAL_WRITE | WEFT_ACCESS_REMOTE_WRITE : WEFT_ACCESS_ALL;
}

// Has the kernel touch the pages, as it answers with an error where we would get a signal. Before Linux 5.14 it can
// tell only whether they are mapped.
bool can_touch(uintptr_t address, size_t length, bool for_writing) {
  static const bool kernel_can = madvise(nullptr, 0, MADV_POPULATE_READ) == 0;
  const size_t into_page = address % getpagesize();
  void* page = reinterpret_cast<void*>(address - into_page);
  if (!kernel_can) return msync(page, into_page + length, MS_ASYNC) == 0;
  return madvise(page, into_page + length, for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

int register_attr(fid_t domain, const fi_mr_attr* attr, uint64_t flags, fid_mr** region) {
  return attr != nullptr ? MemoryRegion::open(region, Domain::of(domain), *attr, flags) : -FI_EINVAL;
}

int register_pieces(fid_t domain, const iovec* pieces, size_t count, uint64_t access, uint64_t offset, uint64_t key,
                    uint64_t flags, fid_mr** region, void* context) {
  const fi_mr_attr attr = {.mr_iov = pieces,
                           .iov_count = count,
                           .access = access,
                           .offset = offset,
                           .requested_key = key,
                           .context = context};
  return register_attr(domain, &attr, flags, region);
}

int register_range(fid_t domain, const void* buffer, size_t length, uint64_t access, uint64_t offset, uint64_t key,
                   uint64_t flags, fid_mr** region, void* context) {
  const iovec piece = {const_cast<void*>(buffer), length};
  return register_pieces(domain, &piece, 1, access, offset, key, flags, region, context);
}

}  // namespace

fi_ops_mr memory_table = {sizeof memory_table, register_range, register_pieces, register_attr};

MemoryRegion::MemoryRegion(Domain& domain, const fi_mr_attr& attr, uint64_t flags)
    : Object(FI_CLASS_MR, attr.context), domain_(use(domain)), rights_(attr.access & kRemoteRights) {
  require((flags & ~(FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC)) == 0, FI_EBADFLAGS,
          "a registration takes only the flags of FI_HMEM");
  require(attr.iov_count == 1 && attr.mr_iov != nullptr, FI_EINVAL, "a region has one piece (mr_iov_limit)");
  require(attr.offset == 0 && attr.auth_key_size == 0, FI_EINVAL, "a region takes no offset and no auth_key");
  range_ = attr.mr_iov[0];
  key = attr.requested_key;
  is_on_gpu_ = domain.has_hmem() && detect_gpu(attr.iface);  // without FI_HMEM, the struct may not even have that field
  // Local buffers need no descriptor, as Weft caches their registrations.
  if (rights_ != 0) {
    register_with_weft(attr.requested_key);
    const std::lock_guard lock(domain.regions.mutex);
    domain.regions.by_key.emplace(key, this);
  }
  if (is_on_gpu_) ++domain.gpu_users;
}

MemoryRegion::~MemoryRegion() {
  if (is_on_gpu_) --domain_->gpu_users;
  if (!memory_) return;
  const std::lock_guard lock(domain_->regions.mutex);
  domain_->regions.by_key.erase(key);
}

bool MemoryRegion::detect_gpu(fi_hmem_iface iface) const {
  require(iface == FI_HMEM_SYSTEM || iface == FI_HMEM_CUDA, FI_EOPNOTSUPP,
          "the only GPU memory that Weft knows is CUDA's");
  weft_gpu_attr_t gpu = {.size = sizeof gpu};
  if (iface == FI_HMEM_CUDA) require_ok(weft_context_query_gpu(domain_->context(), 0, &gpu));
  weft_memory_type_t type = WEFT_MEMORY_TYPE_UNKNOWN;
  require_ok(weft_memory_detect(domain_->context(), range_.iov_base, &type, nullptr));
  return type != WEFT_MEMORY_TYPE_HOST;
}

void MemoryRegion::register_with_weft(uint64_t requested_key) {
  const int mode = domain_->memory_mode();
  weft_memory_params_t params = {.size = sizeof params, .access = access_for(rights_)};
  if (!is_on_gpu_) params.type = WEFT_MEMORY_TYPE_HOST;
  if (is_on_gpu_) params.access &= ~WEFT_ACCESS_REMOTE_ATOMIC;  // Weft's would not be atomic with the provider's
  if ((mode & FI_MR_PROV_KEY) == 0) {
    params.flags |= WEFT_MEMORY_CHOSEN_KEY;
    params.key = requested_key;
  }
  if ((mode & FI_MR_VIRT_ADDR) == 0) params.flags |= WEFT_MEMORY_ZERO_BASED;

  weft_memory_t* memory = nullptr;
  const auto attempt = [&] {
    return weft_memory_register(domain_->context(), range_.iov_base, range_.iov_len, &params, &memory);
  };
  // Only FI_MR_ALLOCATED promises that the pages stay. Even then pinning may fail: Open MPI asks for every right on the
  // read-only source of a put, and a device has its limits.
  if ((mode & FI_MR_ALLOCATED) != 0 || is_on_gpu_) {
    may_have_holes_ = attempt() != WEFT_OK;
    if (may_have_holes_) log_info(weft_last_error());
  }
  if (may_have_holes_) {
    params.flags |= WEFT_MEMORY_UNPINNED;
    require_ok(attempt());
  }
  memory_.reset(memory);

  weft_memory_attr_t attr = {.size = sizeof attr};
  require_ok(weft_memory_query(memory, &attr));
  key = attr.key;
}

std::byte* MemoryRegion::locate(uint64_t address, size_t length, uint64_t rights) const {
  const auto start = reinterpret_cast<uintptr_t>(range_.iov_base);
  const uint64_t offset = (domain_->memory_mode() & FI_MR_VIRT_ADDR) != 0 ? address - start : address;
  if ((rights & ~rights_) != 0 || offset > range_.iov_len || length > range_.iov_len - offset) return nullptr;
  if (may_have_holes_ && !is_on_gpu_ && !can_touch(start + offset, length, (rights & FI_REMOTE_WRITE) != 0))
    return nullptr;
  return reinterpret_cast<std::byte*>(start + offset);
}

}  // namespace weft::ofi
