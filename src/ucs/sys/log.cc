// Formats log lines, and writes each in one piece.
#include "ucs/sys/log.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace weft::ucs {

void Log::write(LogLevel level, const char* format, va_list arguments) const {
  if (level > level_) return;
  const int saved_errno = errno;
  std::array<char, 4096> line;  // one write of at most PIPE_BUF, so that the lines of many ranks never mix
  const int prefix = std::snprintf(line.data(), line.size(), "weft[%d]: %s: ", getpid(),
                                   level == LogLevel::kWarn ? "warning" : kLogLevelNames[size_t(level)].data());
  const int body = std::vsnprintf(&line[prefix], line.size() - prefix, format, arguments);
  const size_t length = std::min<size_t>(prefix + std::max(body, 0), line.size() - 1);
  // Text from a user or a peer must not forge a line or drive a terminal.
  std::replace_if(
      line.begin(), line.begin() + length, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  line[length] = '\n';
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, line.data(), length + 1);
  errno = saved_errno;
}

// va_start must stand in the variadic function itself.
#define WEFT_DEFINE_LOG_CALL(name, level)         \
  void Log::name(const char* format, ...) const { \
    va_list arguments;                            \
    va_start(arguments, format);                  \
    write(level, format, arguments);              \
    va_end(arguments);                            \
  }

WEFT_DEFINE_LOG_CALL(error, LogLevel::kError)
WEFT_DEFINE_LOG_CALL(warn, LogLevel::kWarn)
WEFT_DEFINE_LOG_CALL(info, LogLevel::kInfo)
WEFT_DEFINE_LOG_CALL(debug, LogLevel::kDebug)

}  // namespace weft::ucs
