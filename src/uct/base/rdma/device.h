// What the shared code knows of a device that reaches memory by itself.
#pragma once

#include <string>

#include "uct/base/gpu/gpu.h"

namespace weft::uct {

// What such a device makes of a range.
struct DeviceMemory : ucs::Pinned {
  static const DeviceMemory& of(const ucs::Pinned& pinned) { return static_cast<const DeviceMemory&>(pinned); }

  // How peers name a byte to the device.
  [[nodiscard]] uint64_t remote_address(const std::byte* byte) const {
    return reinterpret_cast<uintptr_t>(byte) - origin;
  }

  uintptr_t local_key = 0;
  uint64_t remote_key = 0;
  uintptr_t origin = 0;  // the first byte, if the device counts from there
};

class GpuPinner {
 public:
  // Pins some of a fixed allocation of GPU memory, or with `is_cached` all of it.
  virtual Result<std::shared_ptr<const ucs::Pinned>> pin_gpu(const MemoryInfo& memory, MutableBytes bytes,
                                                             uint32_t rights, bool is_cached) = 0;

 protected:
  ~GpuPinner() = default;
};

// It pins with WEFT_ACCESS_ bits for rights, and gives DeviceMemory.
class RdmaDevice : public ucs::PinningDevice {
 public:
  // Devices of one name are one piece of hardware.
  [[nodiscard]] const std::string& name() const { return name_; }

  // Tells a peer which entry of a packed key is for the device that it has reached. Zero if keys have none for it.
  [[nodiscard]] uint32_t tag() const { return tag_; }

  // Null if the device cannot reach GPU memory.
  [[nodiscard]] virtual GpuPinner* gpu_pinner() { return nullptr; }

 protected:
  explicit RdmaDevice(std::string name) : name_(std::move(name)) {}
  ~RdmaDevice() = default;

 private:
  friend class RdmaDomain;

  std::string name_;
  uint32_t tag_ = 0;
  size_t place_ = 0;  // in its domain, if it has a tag
};

// A way from this process to its own memory. By it, atomics that come as messages go through a device too.
// Any thread may call it.
class Loopback {
 public:
  explicit Loopback(std::string name) : name_(std::move(name)) {}
  virtual ~Loopback() = default;

  // What a registration gives as its atomics_device.
  [[nodiscard]] const std::string& name() const { return name_; }

  // Gives the device that the memory must be pinned with.
  virtual Result<RdmaDevice*> open() = 0;

  // Waits for the device, which takes microseconds, and returns the old value.
  virtual Result<uint64_t> apply(const weft_atomic_t& atomic, uint64_t address, uint64_t key) = 0;

 private:
  std::string name_;
};

}  // namespace weft::uct
