// Registers memory with one device: the host's, and a GPU's by dma-buf or as peer memory. Any thread may use it.
#pragma once

#include <atomic>

#include "uct/base/gpu/allocation_cache.h"
#include "uct/base/rdma/device.h"
#include "uct/verbs/common/handles.h"

namespace weft::uct::verbs {

class Registrar final : public GpuPinner {
 public:
  Registrar(ibv_pd& domain, std::string device, const ucs::Settings& settings);

  // As RdmaDevice has it.
  Result<std::unique_ptr<ucs::Pinned>> pin(MutableBytes bytes, uint32_t rights);

  Result<std::shared_ptr<const ucs::Pinned>> pin_gpu(const MemoryInfo& memory, MutableBytes bytes, uint32_t rights,
                                                     bool is_cached) override;

  // By the latest registration of GPU memory; before the first, by what the kernel offers.
  [[nodiscard]] Interface::GpuPath gpu_path() const { return {takes_dma_buf_ || takes_peer_memory_, gpu_path_.load()}; }

 private:
  Result<std::unique_ptr<ucs::Pinned>> pin_by_any_way(Gpu& gpu, MutableBytes bytes, uint32_t rights);
  Result<std::unique_ptr<ucs::Pinned>> pin_dma_buf(Gpu& gpu, MutableBytes bytes, uint32_t rights);
  Result<std::unique_ptr<ucs::Pinned>> take(ibv_mr* region, size_t length, const char* kind);

  ibv_pd& domain_;
  const std::string device_;
  const bool takes_dma_buf_;
  const bool takes_peer_memory_;
  std::atomic<const char*> gpu_path_;
  AllocationCache<ucs::Pinned> gpu_cache_;
};

}  // namespace weft::uct::verbs
