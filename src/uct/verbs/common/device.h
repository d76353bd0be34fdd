// An opened RDMA device: its limits, its protection domain, and its events. Any thread may use it.
#pragma once

#include <atomic>

#include "ucs/async/event_loop.h"
#include "ucs/sys/log.h"
#include "uct/base/rdma/device.h"
#include "uct/verbs/common/registrar.h"

namespace weft::uct::verbs {

class Device final : public RdmaDevice {
 public:
  // Its events are served by `loop`.
  static Result<std::unique_ptr<Device>> open(ibv_device& device, ucs::EventLoop& loop, const Context& owner);
  ~Device();

  Result<std::unique_ptr<ucs::Pinned>> pin(std::byte* address, size_t length, uint32_t rights) override {
    return registrar_->pin({address, length}, rights);
  }
  [[nodiscard]] GpuPinner* gpu_pinner() override { return gpu_path().may_be_direct ? &*registrar_ : nullptr; }
  [[nodiscard]] Interface::GpuPath gpu_path() const { return registrar_->gpu_path(); }

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  [[nodiscard]] const ibv_device_attr& limits() const { return limits_; }
  [[nodiscard]] bool has_atomics() const { return limits_.atomic_cap != IBV_ATOMIC_NONE; }
  [[nodiscard]] bool is_software() const;

  [[nodiscard]] bool has_failed() const { return has_failed_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_port_down(uint8_t port) const { return is_down_[port].load(std::memory_order_relaxed); }

  // From now on, news of the port is worth a warning.
  void note_use_of(uint8_t port) { is_used_[port].store(true, std::memory_order_relaxed); }

 private:
  Device(std::string name, ucs::EventLoop& loop, const Context& owner);

  void take_events();
  void take_port_event(ibv_event_type type, uint8_t port);

  const ucs::Log& log_;
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
  std::optional<Registrar> registrar_;
  ibv_device_attr limits_{};

  std::atomic<bool> has_failed_ = false;
  std::array<std::atomic<bool>, 256> is_down_{};
  std::array<std::atomic<bool>, 256> is_used_{};
  ucs::Watch events_;
};

}  // namespace weft::uct::verbs
