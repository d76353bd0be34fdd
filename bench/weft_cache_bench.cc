// Hits in Weft's registration cache. No public call reaches it without a device, so its sources are compiled in.
#include "harness/cache_hits.h"
#include "ucs/memory/registration_cache.h"

namespace bench {
namespace {

namespace ucs = weft::ucs;

class WeftCache final : ucs::PinningDevice {
 public:
  explicit WeftCache(const Options& options)
      : cache_({options.count, SIZE_MAX, ucs::RegistrationCache::Monitor::kUserfaultfd}, log_) {}

  const void* start_of_registration(void* address, std::size_t length) {
    auto handle = cache_.acquire(*this, address, length, 1);
    if (!handle.ok()) fail(ucs::last_error());
    return static_cast<Registration&>(**handle).start;
  }

  std::uint64_t registrations = 0;

 private:
  struct Registration : ucs::Pinned {
    explicit Registration(const void* address) : start(address) {}
    const void* start;
  };

  ucs::Result<std::unique_ptr<ucs::Pinned>> pin(std::byte* address, size_t /*length*/, uint32_t /*rights*/) override {
    ++registrations;
    return std::make_unique<Registration>(address);
  }

  ucs::Log log_;
  ucs::RegistrationCache cache_;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run_cache_hits<bench::WeftCache>(bench::Options(argc, argv)); }
