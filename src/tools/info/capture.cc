// Catches the library's warnings, so that weft_info --check can report them in their place.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sstream>

#include "check.h"

namespace weft::info {

CapturedWarnings::CapturedWarnings()
    : original_(dup(STDERR_FILENO), "dup"), file_(memfd_create("warnings", 0), "memfd_create") {
  fcntl(file_.get(), F_SETFL, O_APPEND);  // two processes may write at once
  dup2(file_.get(), STDERR_FILENO);
}

CapturedWarnings::~CapturedWarnings() { dup2(original_.get(), STDERR_FILENO); }

std::vector<std::string> CapturedWarnings::with_settings(std::vector<std::string> settings) {
  settings.insert(settings.end(), {"WEFT_LOG_LEVEL=warn", "WEFT_LOG_FILE=stderr", "WEFT_REPORT=no"});
  return settings;
}

std::vector<std::string> CapturedWarnings::lines() const {
  constexpr std::size_t kMostBytes = 65536;
  constexpr std::string_view kPrefixEnd = "]: ";  // the level follows
  std::string text(kMostBytes, '\0');
  text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), 0), 0));

  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    const std::size_t end = line.find(kPrefixEnd);
    lines.push_back(end == std::string::npos ? line : line.substr(line.find(' ', end + kPrefixEnd.size()) + 1));
  }
  return lines;
}

}  // namespace weft::info
