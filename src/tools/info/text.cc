// Lays out the text of weft_info's reports.
#include <algorithm>
#include <cstdio>

#include "info.h"

namespace weft::info {

void print_field(std::string_view name, std::string_view value) {
  constexpr std::size_t kValueColumn = 28;
  std::string label = "  " + std::string(name) + ": ";
  label.resize(std::max(label.size(), kValueColumn), ' ');
  print_wrapped(label, std::string(kValueColumn, ' '), value);
}

void print_wrapped(std::string_view first_prefix, std::string_view prefix, std::string_view text) {
  constexpr std::size_t kWidth = 100;
  constexpr std::string_view kBlanks = " \t\r\n";
  std::string line(first_prefix);
  bool has_word = false;
  for (std::size_t start = 0; (start = text.find_first_not_of(kBlanks)) != std::string_view::npos;) {
    const std::string_view word = text.substr(start, text.find_first_of(kBlanks, start) - start);
    text.remove_prefix(start + word.size());
    if (has_word && line.size() + 1 + word.size() > kWidth) {
      std::puts(line.c_str());
      line = prefix;
    } else if (has_word) {
      line += ' ';
    }
    line += word;
    has_word = true;
  }
  std::puts(line.c_str());
}

}  // namespace weft::info
