// Resolves the names in WEFT_TLS and WEFT_NET_DEVICES.
#include "uct/base/selection.h"

#include <algorithm>

#include "ucs/sys/text.h"
#include "uct/base/settings.h"

namespace weft::uct {
namespace {

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void add_once(std::vector<std::string>& names, std::string_view name) {
  if (!name.empty() && !contains(names, name)) names.emplace_back(name);
}

bool matches(const Alias& alias, std::string_view name) {
  return alias.name.ends_with('*') ? name.starts_with(alias.name.substr(0, alias.name.size() - 1)) : name == alias.name;
}

// The transports that a name stands for, separated by commas.
Result<std::string_view> expand(std::string_view name, const Catalog& catalog, bool foreign) {
  if (foreign) {  // UCX writes \name for "no alias", and name:aux for "only to set up connections"
    if (name.starts_with('\\')) name.remove_prefix(1);
    if (name.ends_with(":aux")) return std::string_view();
  }
  std::vector<std::string_view> known;
  for (const Transport& transport : catalog.transports) known.emplace_back(transport.name);
  for (const Alias& alias : catalog.aliases) {
    if (alias.foreign_only && !foreign) continue;
    if (matches(alias, name)) return alias.transports;
    known.push_back(alias.name.substr(0, alias.name.find('*')));
  }
  if (std::ranges::find(known, name) != known.end()) return name;
  return fail(Status::kInvalid, "there is no transport \"%s\": did you mean \"%s\"?", ucs::printable(name).c_str(),
              std::string(ucs::nearest(name, known)).c_str());
}

}  // namespace

bool is_device(std::string_view name, std::string_view device) {
  const std::string lower = ucs::to_lower(device);
  return lower == name || (lower.starts_with(name) && lower[name.size()] == ':');
}

Result<Selection> Selection::read(const ucs::Settings& settings, const Catalog& catalog) {
  const ucs::Settings::Entry& entry = settings.entry(kTransports);
  const ucs::NameList& typed = settings.get(kTransports);
  Selection selection;
  selection.devices_ = {settings.get(kNetDevices), settings.entry(kNetDevices).describe()};
  selection.transports_ = {{typed.denies, {}}, entry.describe()};

  std::vector<std::string>& names = selection.transports_.list.names;
  for (const std::string& name : typed.names) {
    Result<std::string_view> expansion = expand(name, catalog, entry.given.name != kTransports.name);
    if (!expansion.ok()) return fail(expansion.status(), "%s: %s", entry.describe().c_str(), last_error());
    for (const std::string_view transport : ucs::split(*expansion, ',')) add_once(names, transport);
  }
  for (const Transport& path : catalog.transports) {
    if (path.carrier != nullptr && !typed.denies && contains(names, path.name)) add_once(names, path.carrier);
  }
  return selection;
}

std::string Selection::transport_objection(std::string_view transport) const {
  return contains(transports_.list.names, transport) != transports_.list.denies
             ? ""
             : "left out by " + transports_.assignment;
}

std::string Selection::device_objection(std::string_view device) const {
  const bool listed = std::ranges::any_of(devices_.list.names, [&](auto& name) { return is_device(name, device); });
  return listed != devices_.list.denies ? "" : "left out by " + devices_.assignment;
}

bool Selection::insists_on(std::string_view transport) const {
  return !transports_.list.denies && transport_objection(transport).empty();
}

bool Selection::denies(std::string_view transport) const {
  return transports_.list.denies && !transport_objection(transport).empty();
}

std::vector<std::string> Selection::missing_devices(std::span<const DeviceInfo> found) const {
  std::vector<std::string> missing;
  if (devices_.list.denies) return missing;
  std::vector<std::string> present;
  for (const DeviceInfo& info : found) {
    if (info.network && (info.unusable.empty() || info.unusable == device_objection(info.device))) {
      add_once(present, info.device);
    }
  }
  for (const std::string& name : devices_.list.names) {
    std::string reason = "no such device";
    for (const DeviceInfo& info : found) {
      if (info.network && is_device(name, info.device) && !reason.empty()) reason = info.unusable;
    }
    if (reason.empty()) continue;
    reason += present.empty() ? "; no transport in use has a network device that works"
                              : "; there are " + ucs::join(present, ", ");
    missing.push_back(ucs::printable(name) + " (" + reason + ")");
  }
  return missing;
}

Status Selection::review(std::span<const DeviceInfo> found, const ucs::Log& log) const {
  std::vector<std::string> missing;
  const bool by_name = !transports_.list.denies;
  for (const std::string& name : by_name ? transports_.list.names : std::vector<std::string>{}) {
    std::vector<std::string> reasons;
    bool usable = false;
    for (const DeviceInfo& info : found) {
      if (info.transport != name) continue;
      usable = usable || info.unusable.empty();
      const bool is_own_fault = info.network && info.unusable != device_objection(info.device);
      add_once(reasons, is_own_fault ? info.device + ": " + info.unusable : info.unusable);
    }
    if (!usable) missing.push_back(name + " (" + ucs::join(reasons, "; ") + ")");
  }
  const bool nothing_left = by_name && missing.size() == transports_.list.names.size();

  std::vector<std::string> complaints;
  if (!missing.empty()) complaints.push_back(transports_.assignment + " asks for " + ucs::join(missing, ", "));
  if (missing.empty() && nothing_left) complaints.push_back(transports_.assignment + " names no transport of Weft's");
  missing = missing_devices(found);
  if (!missing.empty()) complaints.push_back(devices_.assignment + " asks for " + ucs::join(missing, ", "));

  const std::string text = ucs::join(complaints, ", and ");
  if (nothing_left)
    return fail(Status::kNoDevice, "no usable transport is left: %s. WEFT_TLS=all weft_info -d lists what there is",
                text.c_str());
  if (!text.empty()) log.warn("going on without what this machine lacks: %s", text.c_str());
  return Status::kOk;
}

}  // namespace weft::uct
