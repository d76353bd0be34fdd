// Declarations of settings. Each is declared once, as a constant, with its type, default and help:
//
//   inline constexpr SizeSetting kRingSize{{"WEFT_SHM_RING_SIZE", "16KiB", "The size of..."}, 128, 1 << 20};
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ucs/sys/clock.h"
#include "ucs/sys/status.h"

namespace weft::ucs {

// `all`, `a,b` or `^a,b`, in lower case.
struct NameList {
  bool denies = true;  // so that `all` denies nothing
  std::vector<std::string> names;
};

// Both ends belong to it.
struct NumberRange {
  uint64_t first;
  uint64_t last;
};

using SettingValue = std::variant<uint64_t, bool, Duration, NumberRange, NameList, std::string>;

struct SettingText {
  const char* name;
  const char* default_value;
  const char* help;
  const char* fallback_name = nullptr;  // another program's variable, read where this one is unset
};

class Setting : public SettingText {
 public:
  constexpr explicit Setting(const SettingText& text) : SettingText(text) {}

  // The text is trimmed, unquoted and not empty. A failure's message says what is wrong with it.
  virtual Result<SettingValue> parse(std::string_view text) const = 0;
  [[nodiscard]] virtual std::string syntax() const = 0;

 protected:
  ~Setting() = default;
};

class CountSetting final : public Setting {
 public:
  using Value = uint64_t;
  constexpr CountSetting(const SettingText& text, Value min, Value max) : Setting(text), min_(min), max_(max) {}
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;

 private:
  Value min_;
  Value max_;
};

// With a function that suits it to the machine, it also takes "auto".
class SizeSetting final : public Setting {
 public:
  using Value = uint64_t;
  constexpr SizeSetting(const SettingText& text, Value min, Value max, Value (*automatic)() = nullptr)
      : Setting(text), min_(min), max_(max), automatic_(automatic) {}
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;

 private:
  Value min_;
  Value max_;
  Value (*automatic_)();
};

class RangeSetting final : public Setting {
 public:
  using Value = NumberRange;
  constexpr RangeSetting(const SettingText& text, uint64_t max) : Setting(text), max_(max) {}
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;

 private:
  uint64_t max_;
};

// "never" is Duration::max().
class TimeSetting final : public Setting {
 public:
  using Value = Duration;
  using Setting::Setting;
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;
};

class FlagSetting final : public Setting {
 public:
  using Value = bool;
  using Setting::Setting;
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;
};

// The value is an index into the choices.
class ChoiceSetting final : public Setting {
 public:
  using Value = uint64_t;
  constexpr ChoiceSetting(const SettingText& text, std::span<const std::string_view> choices)
      : Setting(text), choices_(choices) {}
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;

 private:
  std::span<const std::string_view> choices_;
};

// Whoever uses the list checks its names.
class ListSetting final : public Setting {
 public:
  using Value = NameList;
  using Setting::Setting;
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;
};

// Taken as it is, case and all.
class PathSetting final : public Setting {
 public:
  using Value = std::string;
  using Setting::Setting;
  Result<SettingValue> parse(std::string_view text) const override;
  [[nodiscard]] std::string syntax() const override;
};

}  // namespace weft::ucs
