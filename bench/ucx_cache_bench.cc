// Hits in UCX's registration cache, at its default parameters.
#include <ucm/api/ucm.h>
#include <uct/api/version.h>
extern "C" {
#include <ucs/memory/rcache.h>
}

#include "harness/cache_hits.h"

#if UCT_API < UCT_VERSION(1, 22)
int main() { bench::fail("this needs the headers of UCX 1.22"); }
#else

namespace bench {
namespace {

class UcxCache {
 public:
  explicit UcxCache(const Options& options) {
    operations_.mem_reg = [](void* self, ucs_rcache_t*, void*, ucs_rcache_region_t* region, std::uint16_t) {
      ++static_cast<UcxCache*>(self)->registrations;
      reinterpret_cast<Registration*>(region)->start = reinterpret_cast<void*>(region->super.start);
      return UCS_OK;
    };
    operations_.mem_dereg = [](void*, ucs_rcache_t*, ucs_rcache_region_t*) {};
    operations_.merge = [](void*, ucs_rcache_t*, void*, ucs_rcache_region_t*) {};
    operations_.dump_region = [](void*, ucs_rcache_t*, ucs_rcache_region_t*, char* text, std::size_t) { *text = 0; };

    ucs_rcache_params_t params{};
    ucs_rcache_set_default_params(&params);
    params.region_struct_size = sizeof(Registration);
    params.ucm_events = UCM_EVENT_VM_UNMAPPED;
    params.ops = &operations_;
    params.context = this;
    params.flags = options.multi ? UCS_RCACHE_FLAG_NEED_LRU_LOCK : 0;
    check(ucs_rcache_create(&params, "bench", nullptr, &cache_));
  }
  UcxCache(const UcxCache&) = delete;
  UcxCache& operator=(const UcxCache&) = delete;
  ~UcxCache() { ucs_rcache_destroy(cache_); }

  const void* start_of_registration(void* address, std::size_t length) {
    ucs_rcache_region_t* region = nullptr;
    check(ucs_rcache_get(cache_, address, length, page_, PROT_READ, nullptr, &region));
    const void* start = reinterpret_cast<Registration*>(region)->start;
    ucs_rcache_region_put(cache_, region);
    return start;
  }

  std::uint64_t registrations = 0;

 private:
  struct Registration {
    ucs_rcache_region_t region;
    const void* start;
  };

  static void check(ucs_status_t status) {
    if (status != UCS_OK) fail(ucs_status_string(status));
  }

  const std::size_t page_ = getpagesize();
  ucs_rcache_ops_t operations_{};
  ucs_rcache_t* cache_ = nullptr;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run_cache_hits<bench::UcxCache>(bench::Options(argc, argv)); }
#endif
