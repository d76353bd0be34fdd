// weft_info -c and -f: the settings in force.
#include <cstdio>
#include <weft/weft.hpp>

#include "info.h"

namespace weft::info {
namespace {

// A value as one word of a shell, which expands nothing in it.
std::string shell_word(std::string_view value) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@%";
  if (value.find_first_not_of(kPlain) == std::string_view::npos) return std::string(value);
  std::string word = "'";
  for (const char character : value) {
    word += character;
    if (character == '\'') word += "\\''";
  }
  return word + "'";
}

void print_help(const weft_setting_attr_t& setting) {
  print_wrapped("# ", "# ", setting.help);
  print_wrapped("#   syntax:  ", "#            ", setting.syntax);
  print_wrapped("#   default: ", "#            ", *setting.default_value == '\0' ? "(empty)" : setting.default_value);
}

}  // namespace

void print_settings(const Context& context, bool with_help) {
  const char* gap = "";
  for (const weft_setting_attr_t& setting : context.settings()) {
    if (with_help) {
      std::fputs(std::exchange(gap, "\n"), stdout);
      print_help(setting);
    }
    std::printf("%s=%s\n", setting.name, shell_word(setting.value).c_str());
  }
}

}  // namespace weft::info
