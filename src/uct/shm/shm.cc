// The driver of the shm transport.
#include "uct/shm/shm.h"

#include "uct/shm/interface.h"

namespace weft::uct::shm {
namespace {

class ShmDriver final : public Driver {
 public:
  ShmDriver(Options options, std::unique_ptr<Domain> domain) : commons_{std::move(options), std::move(domain)} {}

  Status open_interfaces(Worker& worker, Interfaces& interfaces) override {
    interfaces.push_back(WEFT_TRY(ShmInterface::create(worker, commons_)));
    return Status::kOk;
  }

  void on_thread_start() override { commons_.domain->watch_over_process(); }

  [[nodiscard]] Domain& domain() const { return *commons_.domain; }

 private:
  Commons commons_;
};

}  // namespace

Result<std::unique_ptr<Driver>> open(Context& context) {
  std::unique_ptr<Domain> domain = WEFT_TRY(Domain::create());
  context.add_device({"shm", "memory"});
  const ucs::Settings& settings = context.settings();
  const bool heavy_fences = ucs::enable_heavy_fence(ucs::FenceScope::kMachine);
  Options options{.ring_size = ucs::align_up(settings.get(kRingSize), ucs::kCacheLine),
                  .bulk_quota = settings.get(kBulkQuota),
                  .bulk_buffers = settings.get(kBulkBuffers),
                  .hot_peers = heavy_fences ? settings.get(kHotPeers) : 0,
                  .share_size = settings.get(kShareSize),
                  .directory = settings.get(kDirectory),
                  .cma = context.add_device({.transport = "cma", .device = "memory", .carrier = "shm"}),
                  .heavy_fences = heavy_fences};
  auto driver = std::make_unique<ShmDriver>(std::move(options), std::move(domain));
  context.regions().add_domain(driver->domain());
  return driver;
}

}  // namespace weft::uct::shm
