// A device for the registration cache's tests. Like a network card, it reads the pages that it pinned, whatever is
// mapped at their address by now.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "ucs/memory/mapping.h"
#include "ucs/memory/registration_cache.h"

namespace weft::ucs {

// Its registrations are io_uring's fixed buffers, which the kernel pins as it does for verbs.
class RingDevice : public PinningDevice {
 public:
  enum Rights : uint32_t { kRead = 1, kWrite = 2 };

  explicit RingDevice(unsigned keys = 256);
  virtual ~RingDevice();

  Result<std::unique_ptr<Pinned>> pin(std::byte* address, size_t length, uint32_t rights) override;

  // The word that the registration has for this address.
  uint64_t read(const RegistrationCache::Handle& handle, const void* address);

  std::atomic<int> pins = 0;        // ever made
  std::atomic<int> pinned_now = 0;  // and not yet undone
  std::function<void()> after_pinning;

 private:
  struct Buffer;

  bool set_buffer(unsigned key, void* address, size_t length) const;
  void give_back(unsigned key);

  Descriptor ring_;
  Descriptor inlet_;
  Descriptor outlet_;
  MutableBytes queues_;
  MutableBytes request_;
  std::atomic<uint32_t>* submitted_;
  std::atomic<uint32_t>* consumed_;
  std::mutex mutex_;
  std::vector<unsigned> free_keys_;
};

}  // namespace weft::ucs
