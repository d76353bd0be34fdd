// A context: settings, the drivers and their devices, registered memory and the background thread.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "ucs/async/async_thread.h"
#include "ucs/config/settings.h"
#include "ucs/memory/registration_cache.h"
#include "ucs/sys/fork.h"
#include "ucs/sys/topology.h"
#include "uct/base/gpu/gpus.h"
#include "uct/base/region_table.h"
#include "uct/base/selection.h"
#include "uct/base/transport.h"

namespace weft::uct {

std::vector<const ucs::Setting*> all_settings(const Catalog& catalog);

class Context : public weft_context {
 public:
  static Result<std::unique_ptr<Context>> create(const Catalog& catalog, const char* const* overrides);

  // For a driver that is opening. Returns whether the device is to be used: it is usable, and the settings allow it.
  bool add_device(DeviceInfo info);

  [[nodiscard]] const ucs::Settings& settings() const { return settings_; }
  [[nodiscard]] const ucs::Log& log() const { return log_; }
  [[nodiscard]] const Selection& selection() const { return selection_; }
  [[nodiscard]] std::span<const DeviceInfo> devices() const { return devices_; }
  [[nodiscard]] std::span<const std::unique_ptr<Driver>> drivers() const { return drivers_; }
  // In a forked child. Whatever it closed there would be closed for the parent too.
  [[nodiscard]] bool is_inherited() const { return !birthplace_.is_this_process(); }
  [[nodiscard]] bool can_bias_locks() const { return can_bias_locks_; }
  [[nodiscard]] ucs::Topology& topology() { return topology_; }
  ucs::RegistrationCache& cache() { return cache_; }
  Gpus& gpus() { return gpus_; }
  RegionTable& regions() { return regions_; }
  ucs::AsyncThread& async_thread() { return async_thread_; }
  std::atomic<size_t>& worker_count() { return worker_count_; }

 private:
  Context(ucs::Settings settings, ucs::Log log);

  void open_driver(const Transport& transport);
  void on_thread_start();

  ucs::Birthplace birthplace_;
  ucs::Settings settings_;
  ucs::Log log_;
  Selection selection_;
  bool can_bias_locks_;
  std::vector<DeviceInfo> devices_;
  ucs::Topology topology_;
  std::vector<std::unique_ptr<Driver>> drivers_;
  Gpus gpus_;  // these three go before the drivers, whose registrations they hold
  ucs::RegistrationCache cache_;
  RegionTable regions_;
  ucs::AsyncThread async_thread_;  // ends first of all
  std::atomic<size_t> worker_count_ = 0;
};

}  // namespace weft::uct
