// What the tests of the registration cache share.
#pragma once

#include <cstring>
#include <fstream>

#include "pinning_device.h"
#include "support.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define WEFT_TEST_SANITIZED
#endif
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define WEFT_TEST_SANITIZED
#endif

namespace weft::ucs {

using Handle = RegistrationCache::Handle;
using Monitor = RegistrationCache::Monitor;

inline const size_t kPage = page_size();
inline constexpr int kReadWrite = PROT_READ | PROT_WRITE;
inline constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
inline constexpr RegistrationCache::Options kRoomy{SIZE_MAX, SIZE_MAX, Monitor::kUserfaultfd};

inline std::byte* map(void* address, size_t length, int flags = kPrivate, int fd = -1) {
  void* mapped = mmap(address, length, kReadWrite, flags | (address != nullptr ? MAP_FIXED : 0), fd, 0);
  if (mapped == MAP_FAILED) throw std::runtime_error(std::string("cannot map: ") + std::strerror(errno));
  return static_cast<std::byte*>(mapped);
}

// Pages in an area of their own: what lies on either side cannot merge with them.
class Pages {
 public:
  explicit Pages(size_t count) : size_(count * kPage), fenced_(map(nullptr, size_ + 2 * kPage, MAP_SHARED | MAP_ANON)) {
    map(at(0), size_);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(fenced_, size_ + 2 * kPage); }

  [[nodiscard]] std::byte* at(size_t page) const { return fenced_ + (page + 1) * kPage; }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  size_t size_;
  std::byte* fenced_;
};

// A cache, and a device that uses it.
struct Sender {
  explicit Sender(const RegistrationCache::Options& options = kRoomy, unsigned keys = 256)
      : device(keys), cache(options, log) {}

  Handle acquire(const void* address, size_t length = kPage, uint32_t rights = RingDevice::kRead) {
    return value_of(cache.acquire(device, address, length, rights));
  }

  // A thread that keeps using the cache gets a shorter path through it.
  void earn_the_bias(const void* address) {
    for (int use = 0; use < 200; ++use) acquire(address);
  }

  // Whether that took no new registration.
  bool hits(const void* address, size_t length = kPage, uint32_t rights = RingDevice::kRead) {
    const int before = device.pins;
    acquire(address, length, rights);
    return device.pins == before;
  }

  // Writes a new word to each page of a buffer, and has the device read them.
  testing::AssertionResult sends_fresh_data(std::byte* buffer, size_t length = kPage) {
    static std::atomic<uint64_t> last_stamp = 0;
    const uint64_t stamp = ++last_stamp;
    for (size_t at = 0; at < length; at += kPage) std::memcpy(buffer + at, &stamp, sizeof stamp);
    const Handle handle = acquire(buffer, length);
    for (size_t at = 0; at < length; at += kPage) {
      if (device.read(handle, buffer + at) != stamp) return testing::AssertionFailure() << "stale data at byte " << at;
    }
    return testing::AssertionSuccess();
  }

  Log log;
  RingDevice device;
  RegistrationCache cache;
};

// Stands for a device where only the cache's own work matters.
struct WeightlessDevice final : PinningDevice {
  Result<std::unique_ptr<Pinned>> pin(std::byte* /*address*/, size_t /*length*/, uint32_t /*rights*/) override {
    return std::make_unique<Pinned>();
  }
};

// Whether the kernel has the area at this address registered with a userfaultfd.
inline bool is_watched(const void* address) {
  std::ifstream smaps("/proc/self/smaps");
  bool is_ours = false;
  for (std::string line; std::getline(smaps, line);) {
    if (AddressRange area{}; std::sscanf(line.c_str(), "%lx-%lx ", &area.begin, &area.end) == 2) {
      is_ours = area.contains(AddressRange::of(address, 1));
    } else if (is_ours && line.starts_with("VmFlags:")) {
      return line.find(" uw") != std::string::npos;
    }
  }
  return false;
}

// Ends a child process, with a status that tells whether its expectations were met.
[[noreturn]] inline void exit_with_verdict() {
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

// Runs the body in a new run of this program.
inline void in_new_process(const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), exit_with_verdict()), testing::ExitedWithCode(0), "");
}

}  // namespace weft::ucs
