// Lines on standard error or in a file, for what no status can carry. Each context has its own log.
#pragma once

#include <array>
#include <cstdarg>
#include <string_view>

#include "ucs/sys/descriptor.h"

namespace weft::ucs {

enum class LogLevel { kError, kWarn, kInfo, kDebug };

inline constexpr std::array<std::string_view, 4> kLogLevelNames{"error", "warn", "info", "debug"};

class Log {
 public:
  // With no file, it writes to standard error.
  explicit Log(LogLevel level = LogLevel::kWarn, Descriptor file = {}) : level_(level), file_(std::move(file)) {}

  // Appends to the file that a pattern names: see WEFT_LOG_FILE.
  static Result<Log> open(LogLevel level, std::string_view pattern);

  [[gnu::cold, gnu::format(printf, 2, 3)]] void report(const char* format, ...) const;  // at every level
  [[gnu::cold, gnu::format(printf, 2, 3)]] void error(const char* format, ...) const;
  [[gnu::cold, gnu::format(printf, 2, 3)]] void warn(const char* format, ...) const;
  [[gnu::cold, gnu::format(printf, 2, 3)]] void info(const char* format, ...) const;
  [[gnu::cold, gnu::format(printf, 2, 3)]] void debug(const char* format, ...) const;

 private:
  [[gnu::format(printf, 3, 0)]] void write(const char* label, const char* format, va_list arguments) const;

  LogLevel level_;
  Descriptor file_;
};

}  // namespace weft::ucs
