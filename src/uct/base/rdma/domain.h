// Registers a context's memory with every RDMA device of one transport. Devices may come and go.
//
// Each of its parts of a packed key is the address of the first byte in its own process, and then for some devices:
//   tag and marks (4 bytes)  key (4)
//   tag and marks (4 bytes)  key (8)  address (8)     where the device's key or address needs that
#pragma once

#include <shared_mutex>

#include "uct/base/context.h"
#include "uct/base/rdma/device.h"

namespace weft::uct {

// A peer's range, as one of its devices knows it.
struct DeviceKey {
  static std::optional<DeviceKey> find(Parts parts, TransportCode code, uint32_t device_tag);

  uint64_t key;
  uint64_t address;  // of the first byte
  bool does_atomics;
};

class RdmaDomain final : public MemoryDomain {
 public:
  RdmaDomain(Context& context, TransportCode code, const char* transport);

  // What is registered already is pinned with the device too. Keys that were packed before then lack it.
  Status add_device(RdmaDevice& device);
  // Unpins all that it has, in the cache too. No transfer may be using it.
  void remove_device(RdmaDevice& device);

  void add_loopback(std::unique_ptr<Loopback> loopback) { loopbacks_.push_back(std::move(loopback)); }

  Result<std::unique_ptr<Registration>> register_region(const Region& region,
                                                        const weft_memory_params_t& params) override;

  // The key by which a device can use a piece of local memory. Unless the piece names a registration that will do, it
  // comes from the cache, and lasts as long as `handle`.
  Result<uintptr_t> local_key(RdmaDevice& device, const weft_iov_t& piece, bool for_writing,
                              ucs::RegistrationCache::Handle& handle);

  // The same for GPU memory, on a device that has a GpuPinner. The only error is kUnsupported, which has it staged.
  Result<uintptr_t> local_gpu_key(RdmaDevice& device, const weft_iov_t& piece, bool for_writing,
                                  std::shared_ptr<const ucs::Pinned>& keep);

  // Turns a refused registration into kUnsupported where emulation is to take its place.
  Status go_without(Status refusal);

  // A link is being made, so a registration that was refused matters from now on.
  void note_use();

 private:
  class Pins;

  // Many more would not fit in a packed key. Peers that come by a later device get emulation.
  static constexpr size_t kMostDevices = 32;

  Result<Loopback*> find_loopback(const Region& region, const char* name) const;
  [[nodiscard]] std::optional<uintptr_t> named_key(const RdmaDevice& device, const weft_iov_t& piece,
                                                   uint32_t rights) const;
  Status note_refusal(Status refusal);
  void warn_if_due();

  Context& context_;
  const bool is_insisted_on_;
  std::vector<std::unique_ptr<Loopback>> loopbacks_;

  std::shared_mutex devices_mutex_;  // guards the devices, and each registration's pins but those of a device in use
  std::array<RdmaDevice*, kMostDevices> devices_{};

  std::mutex mutex_;  // guards the rest; the list also stands still for whoever has the devices to itself
  List<Pins> registrations_;
  bool is_in_use_ = false;
  bool has_warned_ = false;
  ucs::Failure first_refusal_;
};

}  // namespace weft::uct
