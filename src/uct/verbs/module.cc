// The module of rc and ud: one driver finds the devices for both, and opens a station on each port for each worker.
#include "uct/base/module.h"

#include <algorithm>

#include "uct/verbs/common/settings.h"
#include "uct/verbs/rc/rc.h"
#include "uct/verbs/ud/ud.h"

namespace weft::uct::verbs {
namespace {

constexpr std::array<const char*, kServices> kNames{"rc", "ud"};

class VerbsDriver final : public Driver {
 public:
  explicit VerbsDriver(Context& context)
      : context_(context),
        domain_(context, kCode, "rc"),
        huge_pages_(context.settings().get(kHugePages) && ucs::has_free_huge_pages()) {}

  Status find_devices();
  Status open_interfaces(Worker& worker, Interfaces& interfaces) override;

 private:
  using Services = std::array<bool, kServices>;

  void add_device(ibv_device& found);
  Services report(const std::string& name, const Port* port);
  [[nodiscard]] bool is_insisted_on() const;

  Context& context_;
  ucs::EventLoop events_;
  ucs::BiasedLock events_lock_{ucs::ThreadMode::kMulti, false};
  ucs::AsyncThread::Client listener_{events_, events_lock_};
  std::once_flag is_listening_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::unique_ptr<Port>> ports_;
  std::vector<Services> services_;  // of each port
  RdmaDomain domain_;
  bool huge_pages_;
};

Status VerbsDriver::find_devices() {
  // Before Linux 5.12, a fork would leave the parent with copies of the pages that the device goes on using.
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0) {
    context_.log().warn("a fork may corrupt RDMA transfers, as verbs was in use before Weft: set RDMAV_FORK_SAFE=1");
  }
  int count = 0;
  const Owned<ibv_device*> list(ibv_get_device_list(&count));
  if (!list) return ucs::fail_errno("cannot list the RDMA devices");
  if (count == 0)
    return fail(Status::kNoDevice, "rdma-core finds no device: if there is one, install ibverbs-providers");
  WEFT_TRY(events_.open());
  for (ibv_device* device : std::span(list.get(), count)) add_device(*device);
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (services_[i][kRc]) WEFT_TRY(rc::add_port(domain_, *ports_[i], context_.settings()));
  }
  if (std::ranges::any_of(services_, [](const Services& each) { return each[kRc]; }))
    context_.regions().add_domain(domain_);
  return Status::kOk;
}

void VerbsDriver::add_device(ibv_device& found) {
  Result<std::unique_ptr<Device>> opened = Device::open(found, events_, context_);
  if (!opened.ok()) {
    report(ibv_get_device_name(&found), nullptr);
    return;
  }
  Device& device = *devices_.emplace_back(std::move(*opened));
  const size_t ports_before = ports_.size();
  for (unsigned number = 1; number <= device.limits().phys_port_cnt; ++number) {
    Result<std::unique_ptr<Port>> port = Port::open(device, number, context_.settings());
    const Services used = report(device.name() + ":" + std::to_string(number), port.ok() ? port->get() : nullptr);
    if (used == Services{}) continue;
    services_.push_back(used);
    ports_.push_back(std::move(*port));
  }
  if (ports_.size() == ports_before) devices_.pop_back();
}

// Without a port, the reason is in last_error(). Returns the transports that are to use it.
auto VerbsDriver::report(const std::string& name, const Port* port) -> Services {
  const std::string reason = port == nullptr ? last_error() : "";
  Services used{};
  for (const Service service : {kRc, kUd}) {
    if (!context_.selection().transport_objection(kNames[service]).empty()) continue;
    const bool is_unfit = port != nullptr && service == kUd && failed(ud::check(*port));
    used[service] = context_.add_device({.transport = kNames[service],
                                         .device = name,
                                         .unusable = is_unfit ? last_error() : reason,
                                         .network = true,
                                         .detail = port != nullptr ? port->describe() : ""});
  }
  return used;
}

bool VerbsDriver::is_insisted_on() const {
  return std::ranges::any_of(kNames, [&](const char* name) { return context_.selection().insists_on(name); });
}

Status VerbsDriver::open_interfaces(Worker& worker, Interfaces& interfaces) {
  Status listening = Status::kOk;
  std::call_once(is_listening_, [&] { listening = context_.async_thread().attach(listener_); });
  WEFT_TRY(listening);

  std::vector<std::pair<std::shared_ptr<Station>, Services>> stations;
  std::vector<const Port*> open_ports;
  ucs::Failure failure;
  for (size_t i = 0; i < ports_.size(); ++i) {
    auto station = std::make_shared<Station>(worker, *ports_[i], huge_pages_);
    if (const Status status = station->open(); failed(status)) {
      failure.capture(status);
      worker.note_unopened(ports_[i]->name());
      continue;
    }
    stations.emplace_back(std::move(station), services_[i]);
    open_ports.push_back(ports_[i].get());
  }
  for (const auto& [station, services] : stations) {
    if (services[kRc]) interfaces.push_back(rc::make_interface(worker, {station, open_ports}, domain_));
    if (services[kUd]) interfaces.push_back(ud::make_interface(worker, {station, open_ports}));
  }
  return stations.empty() && is_insisted_on() ? failure.raise() : Status::kOk;
}

Result<std::unique_ptr<Driver>> open_driver(Context& context) {
  auto driver = std::make_unique<VerbsDriver>(context);
  WEFT_TRY(driver->find_devices());
  return driver;
}

}  // namespace
}  // namespace weft::uct::verbs

extern "C" WEFT_API const weft::uct::Module weft_module{weft::uct::verbs::open_driver};
