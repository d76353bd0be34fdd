// Parses numbers, sizes and names strictly: nothing may follow a value, and nothing wraps around.
#include "values.h"

#include <cctype>
#include <charconv>
#include <cinttypes>
#include <optional>

#include "errors.h"

namespace perftest {
namespace {

template <class Number>
std::optional<Number> to_number(std::string_view value) {
  Number number{};
  const auto [stop, error] = std::from_chars(value.begin(), value.end(), number);
  if (error != std::errc{} || stop != value.end()) return std::nullopt;
  return number;
}

std::optional<unsigned> unit_shift(const std::string& unit) {
  if (unit.empty() || unit == "b") return 0;
  const std::size_t prefix = std::string_view("kmg").find(unit.front());
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) return std::nullopt;
  return 10 * (prefix + 1);
}

}  // namespace

std::uint64_t parse_count(std::string_view value, std::uint64_t least, std::uint64_t most) {
  const auto count = to_number<std::uint64_t>(value);
  if (count && *count >= least && *count <= most) return *count;
  throw UsageError(format("expected a whole number from %" PRIu64 " to %" PRIu64, least, most));
}

double parse_real(std::string_view value, double least, double most) {
  const auto number = to_number<double>(value);
  if (number && *number >= least && *number <= most) return *number;
  throw UsageError(format("expected a number from %g to %g", least, most));
}

Duration parse_seconds(std::string_view value) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(parse_real(value, 0.001, 86400)));
}

std::size_t parse_size(std::string_view value) {
  const std::string_view digits = value.substr(0, value.find_first_not_of("0123456789"));
  const auto shift = unit_shift(to_lower(value.substr(digits.size())));
  if (digits.empty() || !shift) throw UsageError("expected a size in bytes, such as 100, 4k or 8M");
  const auto count = to_number<std::size_t>(digits);
  if (!count || *count > kLargestSize >> *shift) throw UsageError("the largest size is 4G");
  return *count << *shift;
}

std::size_t parse_choice(std::string_view value, std::span<const char* const> names) {
  const std::string wanted = to_lower(value);
  std::string choices;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (wanted == names[index]) return index;
    if (index > 0) choices += index + 1 < names.size() ? ", " : " or ";
    choices += names[index];
  }
  throw UsageError("expected " + choices);
}

}  // namespace perftest
