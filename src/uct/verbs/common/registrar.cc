// Makes memory regions.
#include "uct/verbs/common/registrar.h"

#include <unistd.h>

#include "ucs/sys/text.h"

namespace weft::uct::verbs {
namespace {

constexpr const char* kByDmaBuf = "moved by the device itself, registered as a dma-buf";
constexpr const char* kAsPeerMemory = "moved by the device itself, registered as peer memory";
constexpr const char* kNoWay =
    "staged through host memory, as the device takes no dma-buf, and nvidia-peermem is not loaded";
constexpr const char* kRefused = "staged through host memory, as the device or the GPU's driver refused to register it";

struct MemoryRegion final : DeviceMemory {
  Owned<ibv_mr> region;
};

// A device lets peers write only where it may write itself.
unsigned flags_for(uint32_t rights) {
  unsigned flags = 0;
  if ((rights & WEFT_ACCESS_LOCAL_WRITE) != 0) flags |= IBV_ACCESS_LOCAL_WRITE;
  if ((rights & WEFT_ACCESS_REMOTE_READ) != 0) flags |= IBV_ACCESS_REMOTE_READ;
  if ((rights & WEFT_ACCESS_REMOTE_WRITE) != 0) flags |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  if ((rights & WEFT_ACCESS_REMOTE_ATOMIC) != 0) flags |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  return flags;
}

// No attribute tells. But a driver that lacks the call says so before it looks at the descriptor.
bool takes_dma_buf(ibv_pd& domain) {
  const Owned<ibv_mr> never(ibv_reg_dmabuf_mr(&domain, 0, ucs::page_size(), 0, -1, 0));
  return errno != EOPNOTSUPP && errno != EPROTONOSUPPORT && errno != ENOSYS;
}

bool has_peer_memory() {
  return access("/sys/module/nvidia_peermem", F_OK) == 0 || access("/sys/kernel/mm/memory_peers/nv_mem", F_OK) == 0;
}

}  // namespace

Registrar::Registrar(ibv_pd& domain, std::string device, const ucs::Settings& settings)
    : domain_(domain),
      device_(std::move(device)),
      takes_dma_buf_(takes_dma_buf(domain)),
      takes_peer_memory_(has_peer_memory()),
      gpu_path_(takes_dma_buf_ ? kByDmaBuf : (takes_peer_memory_ ? kAsPeerMemory : kNoWay)),
      gpu_cache_(settings) {}

Result<std::unique_ptr<ucs::Pinned>> Registrar::take(ibv_mr* region, size_t length, const char* kind) {
  const int error = errno;
  Owned<ibv_mr> owned(region);
  if (!owned) return refused(error, ("register " + ucs::format_size(length) + kind).c_str(), device_);
  auto pinned = std::make_unique<MemoryRegion>();
  pinned->local_key = owned->lkey;
  pinned->remote_key = owned->rkey;
  pinned->region = std::move(owned);
  return pinned;
}

Result<std::unique_ptr<ucs::Pinned>> Registrar::pin(MutableBytes bytes, uint32_t rights) {
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  return take(ibv_reg_mr_iova2(&domain_, bytes.data(), bytes.size(), address, flags_for(rights)), bytes.size(), "");
}

// ---- GPU memory

Result<std::shared_ptr<const ucs::Pinned>> Registrar::pin_gpu(const MemoryInfo& memory, MutableBytes bytes,
                                                              uint32_t rights, bool is_cached) {
  if (!is_cached) return WEFT_TRY(pin_by_any_way(*memory.gpu, bytes, rights));
  const MutableBytes all(reinterpret_cast<std::byte*>(memory.base), memory.size);  // NOLINT(performance-no-int-to-ptr)
  return gpu_cache_.acquire({0, memory.id, memory.base, memory.size, rights},
                            [&] { return pin_by_any_way(*memory.gpu, all, rights); });
}

Result<std::unique_ptr<ucs::Pinned>> Registrar::pin_by_any_way(Gpu& gpu, MutableBytes bytes, uint32_t rights) {
  if (takes_dma_buf_) {
    auto pinned = pin_dma_buf(gpu, bytes, rights);
    gpu_path_ = pinned.ok() ? kByDmaBuf : kRefused;
    if (pinned.ok() || !takes_peer_memory_) return pinned;
  }
  auto pinned = pin(bytes, rights);
  gpu_path_ = pinned.ok() ? kAsPeerMemory : kRefused;
  return pinned;
}

// The region keeps the buffer, so the descriptor can go.
Result<std::unique_ptr<ucs::Pinned>> Registrar::pin_dma_buf(Gpu& gpu, MutableBytes bytes, uint32_t rights) {
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const size_t offset = address % ucs::page_size();
  const ucs::Descriptor buffer =
      WEFT_TRY(gpu.export_dma_buf({bytes.data() - offset, ucs::align_up(offset + bytes.size(), ucs::page_size())}));
  return take(ibv_reg_dmabuf_mr(&domain_, offset, bytes.size(), address, buffer.get(), int(flags_for(rights))),
              bytes.size(), " of GPU memory");
}

}  // namespace weft::uct::verbs
