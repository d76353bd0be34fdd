// The module of ofi: its driver opens a port on each chosen device for each worker.
#include "uct/base/module.h"

#include "uct/base/settings.h"
#include "uct/ofi/interface.h"
#include "uct/ofi/loopback.h"
#include "uct/ofi/ofi.h"

namespace weft::uct::ofi {
namespace {

class OfiDriver final : public Driver {
 public:
  OfiDriver(Context& context, std::vector<Offer> offers) : offers_(std::move(offers)), domain_(context, kCode, "ofi") {
    for (const Offer& offer : offers_) {
      has_atomics_.push_back(Port::has_atomics(offer));
      if (!has_atomics_.back()) continue;
      domain_.add_loopback(std::make_unique<OfiLoopback>(offer, context.settings().get(kConnectTimeout)));
    }
    if (std::ranges::any_of(offers_, [](const Offer& offer) { return offer.has(FI_RMA); })) {
      context.regions().add_domain(domain_);
    }
  }

  Status open_interfaces(Worker& worker, Interfaces& interfaces) override {
    const size_t interfaces_before = interfaces.size();
    ucs::Failure failure;
    for (size_t i = 0; i < offers_.size(); ++i) {
      auto iface = std::make_unique<OfiInterface>(worker, offers_[i], domain_, has_atomics_[i]);
      if (const Status status = iface->open(); failed(status)) {
        failure.capture(status);
        worker.note_unopened(iface->name());
      } else {
        interfaces.push_back(std::move(iface));
      }
    }
    const bool is_missed = interfaces.size() == interfaces_before && worker.context().selection().insists_on("ofi");
    return is_missed ? failure.raise() : Status::kOk;
  }

 private:
  const std::vector<Offer> offers_;
  std::vector<bool> has_atomics_;
  RdmaDomain domain_;
};

Result<std::unique_ptr<Driver>> open_driver(Context& context) {
  return std::make_unique<OfiDriver>(context, WEFT_TRY(survey(context)));
}

}  // namespace
}  // namespace weft::uct::ofi

extern "C" WEFT_API const weft::uct::Module weft_module{weft::uct::ofi::open_driver};
