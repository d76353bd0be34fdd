// Opens the interface of rc, and its engine.
#include "uct/verbs/rc/interface.h"

#include "uct/verbs/common/settings.h"
#include "uct/verbs/rc/link.h"
#include "uct/verbs/rc/loopback.h"

namespace weft::uct::verbs::rc {
namespace {

Interface::Properties properties_on(const Device& device) {
  const uint32_t native = kPutOperations | (device.limits().max_qp_init_rd_atom != 0 ? kGetOperations : 0);
  return {.transport = "rc",
          .device = {},
          .max_frame = kMaxFrame,
          .max_piece = 0,
          .native_allocated = native,
          .native_registered = native,
          .latency = 1e-6,
          .bandwidth = 0.95,  // of the port's
          .has_atomics = device.has_atomics()};
}

}  // namespace

RcInterface::RcInterface(Worker& worker, const Site& site, RdmaDomain& domain)
    : VerbsInterface(worker, site, kRc, properties_on(site.station->port().device()),
                     Engine::window_on(site.station->port().device())),
      commons_{domain, port().device(), port().longest_message(), {"rc transfers", worker.log()}} {}

Status RcInterface::open_engine() {
  if (engine_) return Status::kOk;
  auto engine = std::make_unique<Engine>(*this, station());
  WEFT_TRY(engine->open());
  engine_ = std::move(engine);
  commons_.domain.note_use();
  return Status::kOk;
}

Result<std::unique_ptr<PacketLink>> RcInterface::make_link(LinkId id) {
  return std::make_unique<RcLink>(*this, commons_, id);
}

void RcInterface::replenish() {
  station().replenish();
  if (engine_) engine_->replenish();
}

Status add_port(RdmaDomain& domain, Port& port, const ucs::Settings& settings) {
  if (port.device().has_atomics()) domain.add_loopback(std::make_unique<RcLoopback>(port, settings.get(kRcTimeout)));
  return domain.add_device(port.device());
}

std::unique_ptr<Interface> make_interface(Worker& worker, const VerbsInterface::Site& site, RdmaDomain& domain) {
  return std::make_unique<RcInterface>(worker, site, domain);
}

}  // namespace weft::uct::verbs::rc
