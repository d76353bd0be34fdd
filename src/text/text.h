// Text for settings and messages. None of it is for the data path.
// The library and the tools each compile their own copy of this folder.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::text {

[[gnu::format(printf, 1, 2)]] std::string format(const char* format, ...);

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) text.append(std::exchange(before, separator)).append(part);
  return text;
}

// Text from outside, made fit for a message: cut short, with control characters replaced.
std::string printable(std::string_view text, size_t limit = 80);

// The candidate that takes the fewest slips of the finger to turn into `word`, whatever the case.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

// "64KiB": in the largest unit that is exact.
std::string format_size(uint64_t bytes);

// The text as one word, for both a shell and TypedFile: in quotes, or without them if it needs none.
std::string quoted(std::string_view text);
std::string shell_word(std::string_view text);

}  // namespace weft::text
