// The values of a set of settings, read once from their sources.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ucs/config/sources.h"

namespace weft::ucs {

class Settings {
 public:
  static constexpr size_t kMaxValueLength = 4096;

  struct Entry {
    // "WEFT_TLS=tcp", as it was given, and with its place if that is in a file.
    [[nodiscard]] std::string describe() const;

    const Setting* setting;
    std::string syntax;
    Assignment given;  // under the setting's own name, or its fallback
    SettingValue value;
  };

  // The first source that has a setting wins.
  static Result<Settings> read(std::span<const Setting* const> declared, std::span<const Source> sources);

  // The setting must be one of those declared.
  template <class TypedSetting>
  [[nodiscard]] const typename TypedSetting::Value& get(const TypedSetting& setting) const {
    return std::get<typename TypedSetting::Value>(entry(setting).value);
  }

  [[nodiscard]] const Entry& entry(const Setting& setting) const;
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }

  // For the first names that are no setting. They are left to the caller, as the log's level is a setting too.
  [[nodiscard]] std::span<const std::string> warnings() const { return warnings_; }

 private:
  Status check_names(std::span<const Setting* const> declared, const Source& source);

  std::vector<Entry> entries_;
  std::vector<std::string> warnings_;
};

}  // namespace weft::ucs
