// Registers a context's memory with every device that rc uses.
//
// Its part of a packed key is a KeyHeading, and a DeviceKey for each device.
#pragma once

#include <list>

#include "uct/base/context.h"
#include "uct/verbs/rc/loopback.h"

namespace weft::uct::verbs::rc {

struct KeyHeading {
  uint64_t address;         // of the first byte, in its own process
  uint64_t atomics_device;  // a tag, or zero
};

struct DeviceKey {
  uint32_t device;  // its tag
  uint32_t key;
};

class Domain final : public MemoryDomain {
 public:
  explicit Domain(Context& context);
  void add_port(Port& port);

  Result<std::unique_ptr<Registration>> register_region(const Region& region,
                                                        const weft_memory_params_t& params) override;

  // The key by which a device can use a piece of local memory. Unless the piece names a registration that will do, it
  // comes from the cache, and lasts as long as `handle`.
  Result<uint32_t> local_key(Device& device, const weft_iov_t& piece, bool for_writing,
                             ucs::RegistrationCache::Handle& handle);

  // Turns a refused registration into kUnsupported where emulation is to take its place.
  Status go_without(Status refusal);

  // An rc link is being made, so a registration that was refused matters from now on.
  void note_use();

 private:
  class DeviceRegistrations;

  struct Member {
    Member(Port& on, Duration timeout) : port(on), loopback(on, timeout) {}

    Port& port;
    Loopback loopback;
  };

  Result<Member*> find_atomics_device(const Region& region, const char* name);

  void warn_if_due();

  Context& context_;
  const bool is_insisted_on_;
  std::list<Member> members_;
  std::vector<Device*> devices_;

  std::mutex mutex_;  // guards the rest
  bool is_in_use_ = false;
  bool has_warned_ = false;
  ucs::Failure first_refusal_;
};

}  // namespace weft::uct::verbs::rc
