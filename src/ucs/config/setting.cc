// What each type of setting accepts.
#include "ucs/config/setting.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cinttypes>
#include <cmath>
#include <optional>

#include "ucs/sys/text.h"

namespace weft::ucs {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr double kKi = 1024;

// All powers of 1024, as in UCX, whose job scripts these must understand.
constexpr auto kSizeUnits = std::to_array<Unit>({
    {"", 1},
    {"b", 1},
    {"k", kKi},
    {"kb", kKi},
    {"kib", kKi},
    {"m", kKi* kKi},
    {"mb", kKi* kKi},
    {"mib", kKi* kKi},
    {"g", kKi* kKi* kKi},
    {"gb", kKi* kKi* kKi},
    {"gib", kKi* kKi* kKi},
    {"t", kKi* kKi* kKi* kKi},
    {"tb", kKi* kKi* kKi* kKi},
    {"tib", kKi* kKi* kKi* kKi},
});

constexpr auto kTimeUnits = std::to_array<Unit>(
    {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"sec", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}});

// A decimal number and one of the units, as a whole number of the smallest unit.
std::optional<uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc{}) return std::nullopt;
  const std::string name = to_lower(trim({end, text.end()}));
  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (unit == units.end()) return std::nullopt;
  const double value = std::round(number * unit->factor);
  if (!(number >= 0 && value < 0x1p63) || (value == 0 && number != 0)) return std::nullopt;
  return uint64_t(value);
}

std::optional<uint64_t> parse_whole(std::string_view text) {
  uint64_t value = 0;
  const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hexadecimal ? 2 : 0), text.end(), value, is_hexadecimal ? 16 : 10);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

Status expected(const Setting& setting) { return fail(Status::kInvalid, "it must be %s", setting.syntax().c_str()); }

Result<SettingValue> within(const Setting& setting, std::optional<uint64_t> value, uint64_t min, uint64_t max) {
  if (!value || *value < min || *value > max) return expected(setting);
  return *value;
}

Result<uint64_t> choose(const Setting& setting, std::string_view text, std::span<const std::string_view> choices) {
  const auto choice = std::ranges::find(choices, to_lower(text));
  if (choice != choices.end()) return uint64_t(choice - choices.begin());
  return fail(Status::kInvalid, "did you mean \"%s\"? It must be %s", std::string(nearest(text, choices)).c_str(),
              setting.syntax().c_str());
}

}  // namespace

Result<SettingValue> CountSetting::parse(std::string_view text) const {
  return within(*this, parse_whole(text), min_, max_);
}

std::string CountSetting::syntax() const { return format("a whole number from %" PRIu64 " to %" PRIu64, min_, max_); }

Result<SettingValue> SizeSetting::parse(std::string_view text) const {
  if (automatic_ != nullptr && to_lower(text) == "auto") return std::clamp(automatic_(), min_, max_);
  return within(*this, parse_quantity(text, kSizeUnits), min_, max_);
}

std::string SizeSetting::syntax() const {
  return "a size from " + format_size(min_) + " to " + format_size(max_) + (automatic_ != nullptr ? ", or auto" : "");
}

Result<SettingValue> RangeSetting::parse(std::string_view text) const {
  const std::vector<std::string_view> ends = split(text, '-');
  const std::optional<uint64_t> first = parse_whole(trim(ends.front()));
  const std::optional<uint64_t> last = parse_whole(trim(ends.back()));
  if (ends.size() > 2 || !first || !last || *first > *last || *last > max_) return expected(*this);
  return NumberRange{*first, *last};
}

std::string RangeSetting::syntax() const { return format("a number or a range such as 10-19, up to %" PRIu64, max_); }

Result<SettingValue> TimeSetting::parse(std::string_view text) const {
  const std::string word = to_lower(text);
  if (word == "never" || word == "inf") return Duration::max();
  if (word == "0") return Duration::zero();
  const std::optional<uint64_t> nanoseconds = parse_quantity(text, kTimeUnits);
  if (!nanoseconds) return expected(*this);
  return Duration(*nanoseconds);
}

std::string TimeSetting::syntax() const { return "a time with its unit (ns, us, ms, s, min or h), or never"; }

Result<SettingValue> FlagSetting::parse(std::string_view text) const {
  constexpr std::array<std::string_view, 10> kNoThenYes{"no", "yes", "n", "y", "off", "on", "false", "true", "0", "1"};
  return WEFT_TRY(choose(*this, text, kNoThenYes)) % 2 == 1;
}

std::string FlagSetting::syntax() const { return "yes or no"; }

Result<SettingValue> ChoiceSetting::parse(std::string_view text) const {
  return WEFT_TRY(choose(*this, text, choices_));
}

std::string ChoiceSetting::syntax() const { return "one of " + join(choices_, ", "); }

Result<SettingValue> ListSetting::parse(std::string_view text) const {
  NameList list{.denies = text.starts_with('^'), .names = {}};
  for (const std::string_view part : split(text.substr(list.denies ? 1 : 0), ',')) {
    const std::string item = to_lower(trim(part));
    if (item.starts_with('^')) return fail(Status::kInvalid, "^ can only stand first, where it denies the whole list");
    if (!item.empty()) list.names.push_back(item);
  }
  if (std::ranges::find(list.names, "all") != list.names.end()) {
    if (list.denies || list.names.size() > 1) return fail(Status::kInvalid, "\"all\" can only stand alone");
    return NameList{};
  }
  return list.names.empty() ? NameList{} : list;
}

std::string ListSetting::syntax() const { return "all, a list such as a,b, or ^a,b for all but those"; }

Result<SettingValue> PathSetting::parse(std::string_view text) const {
  if (text.starts_with("~/")) return fail(Status::kInvalid, "only a shell expands ~, so write the path out");
  return std::string(text);
}

std::string PathSetting::syntax() const { return "a path"; }

}  // namespace weft::ucs
