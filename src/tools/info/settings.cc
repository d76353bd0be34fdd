// weft_info -c and -f: the settings in force.
#include <cstdio>

#include "info.h"

namespace weft::info {
namespace {

void print_help(const weft_setting_attr_t& setting) {
  print_wrapped("# ", "# ", setting.help);
  print_wrapped("#   syntax:  ", "#            ", setting.syntax);
  print_wrapped("#   default: ", "#            ", *setting.default_value == '\0' ? "(empty)" : setting.default_value);
  if (std::string_view(setting.origin) != "default") print_wrapped("#   set by:  ", "#            ", setting.origin);
}

}  // namespace

void print_settings(const Context& context, bool with_help) {
  const char* gap = "";
  for (const weft_setting_attr_t& setting : context.settings()) {
    if (with_help) {
      std::fputs(std::exchange(gap, "\n"), stdout);
      print_help(setting);
    }
    // What is printed stands in for that file.
    if (std::string_view(setting.name) == "WEFT_CONFIG_FILE" && *setting.value != '\0') std::fputs("# ", stdout);
    std::printf("%s=%s\n", setting.given_as, text::shell_word(setting.value).c_str());
  }
}

}  // namespace weft::info
