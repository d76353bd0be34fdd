// Reads the values of flags. Each function throws a UsageError that says what it expected.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clock.h"

namespace perftest {

inline constexpr std::size_t kLargestSize = std::size_t{4} << 30;

[[nodiscard]] std::uint64_t parse_count(std::string_view value, std::uint64_t least, std::uint64_t most);
[[nodiscard]] double parse_real(std::string_view value, double least, double most);
[[nodiscard]] Duration parse_seconds(std::string_view value);

// Bytes, as in "100", "4k" or "8MiB". Every unit is a power of 1024.
[[nodiscard]] std::size_t parse_size(std::string_view value);

// The index of `value` among `names`, in any letter case.
[[nodiscard]] std::size_t parse_choice(std::string_view value, std::span<const char* const> names);

}  // namespace perftest
