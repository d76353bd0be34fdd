// Asks the driver where buffers lie, and maps what peers share.
#include "uct/base/gpu/gpus.h"

#include "ucs/sync/thread_mode.h"
#include "ucs/sys/random.h"
#include "uct/base/region.h"

namespace weft::uct {
namespace {

// Null unless the piece names a registration that tells its type.
const Region* region_of(const weft_iov_t& piece) {
  const auto* region = static_cast<const Region*>(piece.memory);
  if (region == nullptr || region->may_have_holes()) return nullptr;
  const Range own{.origin = reinterpret_cast<uintptr_t>(region->data()), .length = region->range().length};
  return own.covers(reinterpret_cast<uintptr_t>(piece.buffer), piece.length) ? region : nullptr;
}

}  // namespace

Status Gpus::start_sharing() {
  WEFT_TRY(driver());
  identity_ = WEFT_TRY(ucs::random_value<uint64_t>()) | 1;
  return Status::kOk;
}

Result<GpuDriver*> Gpus::driver() const {
  if (driver_ != nullptr) return driver_;
  return fail(Status::kNoDevice, "%s", why_none_.c_str());
}

// ---- Where memory lies

Result<MemoryInfo> Gpus::locate(const void* data, size_t length, MemoryType stated) const {
  if (is_on_gpu(stated)) WEFT_TRY(driver());
  const bool is_trusted = stated == MemoryType::kHost && !ucs::kDebugBuild;
  if (driver_ == nullptr || is_trusted || length == 0) return MemoryInfo{};

  const MemoryInfo found = WEFT_TRY(driver_->locate(data));
  if (stated == MemoryType::kHost && found.type == MemoryType::kCudaManaged)
    return MemoryInfo{};  // the CPU may touch it
  if (stated != MemoryType::kUnknown && stated != found.type) {
    return fail(Status::kInvalid, "the buffer at %p is %s, but was passed as %s", data, to_string(found.type),
                to_string(stated));
  }
  if (found.gpu == nullptr || found.covers(data, length)) return found;
  // Memory that is mapped in parts may go on in the next one.
  if (!found.is_fixed && WEFT_TRY(driver_->locate(static_cast<const std::byte*>(data) + length - 1)).gpu == found.gpu) {
    return found;
  }
  return fail(Status::kInvalid,
              "%zu bytes at %p pass the end of their allocation, %" PRIu64 " bytes of %s at 0x%" PRIx64, length, data,
              found.size, to_string(found.type), found.base);
}

bool Gpus::is_surely_host(Iov iov) const noexcept {
  if (iov.size() != 1) return iov.empty();
  const Region* region = region_of(iov[0]);
  return region != nullptr ? region->gpu() == nullptr : driver_->is_surely_host(iov[0].buffer);
}

Result<Placement> Gpus::place(Iov iov, MemoryType stated) const {
  Placement placement;
  for (size_t index = 0; index < iov.size(); ++index) {
    const weft_iov_t& piece = iov[index];
    if (piece.length == 0) continue;
    const Region* region = stated == MemoryType::kUnknown ? region_of(piece) : nullptr;
    Gpu* gpu = region != nullptr ? region->gpu() : WEFT_TRY(locate(piece.buffer, piece.length, stated)).gpu;
    if (gpu == nullptr) continue;
    if (placement.gpu != nullptr && placement.gpu != gpu) {
      return fail(Status::kInvalid,
                  "the pieces belong to two contexts, of GPU %u and of GPU %u: one operation takes only one",
                  placement.gpu->index(), gpu->index());
    }
    placement = {gpu, placement.pieces | 1U << index};
  }
  return placement;
}

// ---- For callers that have no vendor's library of their own

Result<GpuMemory> Gpus::allocate(MemoryType type, unsigned index, size_t length) const {
  WEFT_TRY(driver());
  return WEFT_TRY(driver_->open(index))->allocate(type, std::max<size_t>(length, 1));
}

Status Gpus::copy(void* to, const void* from, size_t length) const {
  Gpu* const writer = WEFT_TRY(locate(to, length)).gpu;
  Gpu* const reader = WEFT_TRY(locate(from, length)).gpu;
  if (Gpu* gpu = writer != nullptr ? writer : reader) return gpu->copy(to, from, length);
  ucs::copy_bytes(to, from, length);
  return Status::kOk;
}

// ---- Sharing

GpuShare Gpus::share(const MemoryInfo& allocation) const {
  GpuShare share{.owner = identity_, .id = allocation.id, .base = allocation.base, .size = 0, .handle = {}};
  if (!shares() || !allocation.is_fixed) return share;
  if (Result<GpuHandle> handle = allocation.gpu->share(allocation); handle.ok()) {
    share.size = allocation.size;
    share.handle = *handle;
  } else {
    log_.info("peers cannot map the GPU memory at 0x%" PRIx64 ": %s", allocation.base, last_error());
  }
  return share;
}

Result<std::shared_ptr<std::byte>> Gpus::map(Gpu& gpu, const GpuShare& share, uint64_t address, size_t length) {
  if (!Range{.origin = share.base, .length = share.size}.covers(address, length)) {
    return fail(Status::kInvalid, "the key's range lies outside its allocation");
  }
  const AllocationKey key{share.owner, share.id, share.base, share.size, reinterpret_cast<uintptr_t>(&gpu)};
  const auto mapping = WEFT_TRY(mappings_.acquire(key, [&] { return gpu.map(share.handle); }));
  return std::shared_ptr<std::byte>(mapping, mapping->data + (address - share.base));
}

void Gpus::note_unmapped() {
  if (has_warned_.exchange(true)) return;
  log_.warn(
      "cuda_ipc does not reach a peer's memory: %s. It is staged through the host instead, which is slower; "
      "WEFT_TLS=^cuda_ipc silences this",
      last_error());
}

}  // namespace weft::uct
