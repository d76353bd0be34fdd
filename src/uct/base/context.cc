// Opens a context: reads the settings, and asks each transport what it finds.
#include "uct/base/context.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>

#include "ucs/sync/fence.h"
#include "uct/base/settings.h"

namespace weft::uct {

std::vector<const ucs::Setting*> all_settings(const Catalog& catalog) {
  std::vector<const ucs::Setting*> declared(kCommonSettings.begin(), kCommonSettings.end());
  declared.insert(declared.end(), kGpuSettings.begin(), kGpuSettings.end());
  declared.insert(declared.end(), catalog.layer_settings.begin(), catalog.layer_settings.end());
  for (const Transport& transport : catalog.transports) {
    declared.insert(declared.end(), transport.settings.begin(), transport.settings.end());
  }
  return declared;
}

Context::Context(ucs::Settings settings, ucs::Log log)
    : settings_(std::move(settings)),
      log_(std::move(log)),
      can_bias_locks_(ucs::enable_heavy_fence(ucs::FenceScope::kProcess)),
      gpus_(settings_, log_),
      cache_({settings_.get(kCacheEntries), settings_.get(kCacheSize),
              ucs::RegistrationCache::Monitor(settings_.get(kCacheMonitor))},
             log_),
      regions_(log_),
      async_thread_(log_) {}

Result<std::unique_ptr<Context>> Context::create(const Catalog& catalog, const char* const* overrides) {
  // Whoever starts a setuid program must not choose the files that it reads and writes.
  const char* const* environment = getauxval(AT_SECURE) == 0 ? environ : nullptr;
  const auto sources = WEFT_TRY(ucs::gather_sources(overrides, environment, catalog.system_settings_file));
  ucs::Settings settings = WEFT_TRY(ucs::Settings::read(all_settings(catalog), sources));
  Result<ucs::Log> log = ucs::Log::open(ucs::LogLevel(settings.get(kLogLevel)), settings.get(kLogFile));
  if (!log.ok()) return fail(log.status(), "%s: %s", settings.entry(kLogFile).describe().c_str(), last_error());
  std::unique_ptr<Context> context(new Context(std::move(settings), std::move(*log)));
  for (const std::string& warning : context->settings_.warnings()) context->log_.warn("%s", warning.c_str());
  if (!context->can_bias_locks_) context->log_.info("membarrier is not available, so every call takes a mutex");

  context->selection_ = WEFT_TRY(Selection::read(context->settings_, catalog));
  for (const Transport& transport : catalog.transports) context->open_driver(transport);
  WEFT_TRY(context->selection_.review(context->devices_, context->log_));
  WEFT_TRY(context->async_thread_.start(Action::bind<&Context::on_thread_start>(context.get())));
  return context;
}

void Context::open_driver(const Transport& transport) {
  const auto is_reported = [&](std::string_view name) {
    return std::ranges::any_of(devices_, [&](const DeviceInfo& info) { return info.transport == name; });
  };
  const auto is_used = [&](std::string_view name) {
    return std::ranges::any_of(devices_, [&](auto& info) { return info.transport == name && info.unusable.empty(); });
  };

  if (is_reported(transport.name)) return;  // by the driver that it shares

  const bool is_on = transport.always_on || (transport.finds_gpus && !selection_.denies(transport.name));
  std::string reason = is_on ? "" : selection_.transport_objection(transport.name);
  if (reason.empty() && transport.carrier != nullptr && !is_used(transport.carrier)) {
    reason = std::string("it is a path of ") + transport.carrier + ", which is not in use";
  }
  if (reason.empty() && transport.open == nullptr) reason = "this build of Weft does not have it";
  if (reason.empty()) {
    const auto used = [&] { return std::ranges::count(devices_, "", &DeviceInfo::unusable); };
    const auto used_before = used();
    Result<std::unique_ptr<Driver>> driver = transport.open(*this);
    if (driver.ok() && *driver != nullptr && used() != used_before) drivers_.push_back(std::move(*driver));
    reason = driver.ok() ? "it found no device" : last_error();
  }
  if (is_reported(transport.name)) return;
  devices_.push_back({.transport = transport.name,
                      .device = "",
                      .unusable = reason,
                      .carrier = transport.carrier,
                      .reaches_peers = !transport.finds_gpus});
  if (transport.finds_gpus) gpus_.go_without(std::string(transport.name) + " is not in use: " + reason);
}

bool Context::add_device(DeviceInfo info) {
  if (info.unusable.empty() && info.carrier != nullptr) info.unusable = selection_.transport_objection(info.transport);
  if (info.unusable.empty() && info.network) info.unusable = selection_.device_objection(info.device);
  return devices_.emplace_back(std::move(info)).unusable.empty();
}

void Context::on_thread_start() {
  for (const std::unique_ptr<Driver>& driver : drivers_) driver->on_thread_start();
}

}  // namespace weft::uct
