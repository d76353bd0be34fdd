// Finds each setting's value, and names what is wrong with it.
#include "ucs/config/settings.h"

#include <algorithm>

#include "ucs/sys/text.h"

namespace weft::ucs {
namespace {

struct Assignment {
  std::string_view name;
  std::string_view value;
};

std::string_view unquote(std::string_view value) {
  value = trim(value);
  const bool quoted = value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'');
  return quoted ? trim(value.substr(1, value.size() - 2)) : value;
}

std::vector<Assignment> assignments(const char* const* list) {
  std::vector<Assignment> all;
  for (; list != nullptr && *list != nullptr; ++list) {
    const std::string_view line = *list;
    const size_t equals = std::min(line.find('='), line.size());
    all.push_back({trim(line.substr(0, equals)), unquote(line.substr(std::min(equals + 1, line.size())))});
  }
  return all;
}

// The last one wins, and empty means unset.
std::string_view find_value(std::span<const Assignment> list, const char* name) {
  std::string_view value;
  for (const Assignment& assignment : list) {
    if (name != nullptr && assignment.name == name) value = assignment.value;
  }
  return value;
}

std::string no_such_setting(std::string_view name, std::span<const std::string_view> names) {
  return printable(name) + " is not a setting: did you mean " + std::string(nearest(name, names)) + "?";
}

Result<Settings::Entry> read_entry(const Setting& setting, std::span<const Assignment> overrides,
                                   std::span<const Assignment> environment) {
  const char* source = setting.name;
  std::string_view text = find_value(overrides, setting.name);
  if (text.empty()) text = find_value(environment, setting.name);
  if (text.empty()) {
    text = find_value(environment, setting.fallback_name);
    if (!text.empty()) source = setting.fallback_name;
  }
  if (text.empty()) text = setting.default_value;

  if (text.size() > Settings::kMaxValueLength) {
    return fail(Status::kInvalid, "%s is %zu bytes long; the limit is %zu", source, text.size(),
                Settings::kMaxValueLength);
  }
  Result<SettingValue> value = setting.parse(text);
  if (!value.ok()) return fail(value.status(), "%s=%s is not valid: %s", source, printable(text).c_str(), last_error());
  return Settings::Entry{&setting, setting.syntax(), std::string(text), source, std::move(*value)};
}

}  // namespace

Result<Settings> Settings::read(std::span<const Setting* const> declared, const char* const* overrides,
                                const char* const* environment) {
  std::vector<std::string_view> names;
  for (const Setting* setting : declared) names.emplace_back(setting->name);
  const auto is_known = [&](std::string_view name) { return std::ranges::find(names, name) != names.end(); };

  for (const char* const* line = overrides; line != nullptr && *line != nullptr; ++line) {
    if (std::string_view(*line).find('=') == std::string_view::npos) {
      return fail(Status::kInvalid, "the setting \"%s\" must have the form WEFT_NAME=value", printable(*line).c_str());
    }
  }
  const std::vector<Assignment> given = assignments(overrides);
  for (const Assignment& assignment : given) {
    if (!is_known(assignment.name))
      return fail(Status::kInvalid, "%s", no_such_setting(assignment.name, names).c_str());
  }

  Settings settings;
  const std::vector<Assignment> inherited = assignments(environment);
  for (const Assignment& assignment : inherited) {
    if (assignment.name.starts_with("WEFT_") && !is_known(assignment.name)) {
      settings.warnings_.push_back(no_such_setting(assignment.name, names));
    }
  }
  for (const Setting* setting : declared) settings.entries_.push_back(WEFT_TRY(read_entry(*setting, given, inherited)));
  return settings;
}

const Settings::Entry& Settings::entry(const Setting& setting) const {
  // By name, as a module has its own copy of the declaration.
  return *std::ranges::find(entries_, std::string_view(setting.name),
                            [](const Entry& each) { return each.setting->name; });
}

}  // namespace weft::ucs
