// The values of a set of settings, read once from the caller's list and the environment.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ucs/config/setting.h"

namespace weft::ucs {

class Settings {
 public:
  static constexpr size_t kMaxValueLength = 4096;

  struct Entry {
    const Setting* setting;
    std::string syntax;
    std::string text;    // the value as it was typed, less spaces and quotes
    const char* source;  // the name under which it was given: the setting's own, or its fallback
    SettingValue value;
  };

  // Both lists hold "NAME=value" and end with a null; either may be null. `overrides` wins.
  static Result<Settings> read(std::span<const Setting* const> declared, const char* const* overrides,
                               const char* const* environment);

  // The setting must be one of those declared.
  template <class TypedSetting>
  [[nodiscard]] const typename TypedSetting::Value& get(const TypedSetting& setting) const {
    return std::get<typename TypedSetting::Value>(entry(setting).value);
  }

  [[nodiscard]] const Entry& entry(const Setting& setting) const;
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }

  // One for each WEFT_ variable that is no setting. They are left to the caller, as the log's level is a setting too.
  [[nodiscard]] std::span<const std::string> warnings() const { return warnings_; }

 private:
  std::vector<Entry> entries_;
  std::vector<std::string> warnings_;
};

}  // namespace weft::ucs
