// Finds each setting's value, and names what is wrong with it.
#include "ucs/config/settings.h"

#include <algorithm>

#include "ucs/sys/text.h"

namespace weft::ucs {
namespace {

constexpr size_t kMostWarnings = 16;

std::string place_of(const Assignment& given) { return given.is_in_file ? given.origin + ": " : ""; }

Assignment find_assignment(const Setting& setting, std::span<const Source> sources) {
  for (const Source& source : sources) {
    for (const char* name : {setting.name, setting.fallback_name}) {
      if (const Assignment* given = source.find(name)) return *given;
    }
  }
  return {setting.name, setting.default_value, "default"};
}

Result<Settings::Entry> read_entry(const Setting& setting, Assignment given) {
  const std::string variable = place_of(given) + given.name;
  if (given.value.size() > Settings::kMaxValueLength) {
    return fail(Status::kInvalid, "%s is %zu bytes long; the limit is %zu", variable.c_str(), given.value.size(),
                Settings::kMaxValueLength);
  }
  Result<SettingValue> value = setting.parse(given.value);
  if (!value.ok()) {
    return fail(value.status(), "%s=%s is not valid: %s", variable.c_str(), printable(given.value).c_str(),
                last_error());
  }
  return Settings::Entry{&setting, setting.syntax(), std::move(given), std::move(*value)};
}

}  // namespace

std::string Settings::Entry::describe() const {
  return given.name + "=" + printable(given.value) + (given.is_in_file ? " (" + given.origin + ")" : "");
}

Result<Settings> Settings::read(std::span<const Setting* const> declared, std::span<const Source> sources) {
  Settings settings;
  for (const Source& source : sources) WEFT_TRY(settings.check_names(declared, source));
  for (const Setting* setting : declared)
    settings.entries_.push_back(WEFT_TRY(read_entry(*setting, find_assignment(*setting, sources))));
  return settings;
}

Status Settings::check_names(std::span<const Setting* const> declared, const Source& source) {
  std::vector<std::string_view> names;
  for (const Setting* setting : declared) names.emplace_back(setting->name);
  for (const Assignment& given : source.assignments) {
    const auto is_meant = [&](const Setting* setting) {
      return given.name == setting->name ||
             (given.is_in_file && setting->fallback_name != nullptr && given.name == setting->fallback_name);
    };
    const bool is_ours = given.name.starts_with("WEFT_") || given.is_in_file || !source.allows_unknown_names;
    if (!is_ours || warnings_.size() == kMostWarnings || std::ranges::any_of(declared, is_meant)) continue;
    const std::string complaint = place_of(given) + printable(given.name) + " is not a setting: did you mean " +
                                  std::string(nearest(given.name, names)) + "?";
    if (!source.allows_unknown_names) return fail(Status::kInvalid, "%s", complaint.c_str());
    warnings_.push_back(complaint);
  }
  return Status::kOk;
}

const Settings::Entry& Settings::entry(const Setting& setting) const {
  // By name, as a module has its own copy of the declaration.
  return *std::ranges::find(entries_, std::string_view(setting.name),
                            [](const Entry& each) { return each.setting->name; });
}

}  // namespace weft::ucs
