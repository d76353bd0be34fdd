// Lines on standard error, for what no status can carry. Each context has its own log.
#pragma once

#include <array>
#include <cstdarg>
#include <string_view>

namespace weft::ucs {

enum class LogLevel { kError, kWarn, kInfo, kDebug };

inline constexpr std::array<std::string_view, 4> kLogLevelNames{"error", "warn", "info", "debug"};

class Log {
 public:
  explicit Log(LogLevel level = LogLevel::kWarn) : level_(level) {}

  [[gnu::cold, gnu::format(printf, 2, 3)]] void error(const char* format, ...) const;
  [[gnu::cold, gnu::format(printf, 2, 3)]] void warn(const char* format, ...) const;
  [[gnu::cold, gnu::format(printf, 2, 3)]] void info(const char* format, ...) const;
  [[gnu::cold, gnu::format(printf, 2, 3)]] void debug(const char* format, ...) const;

 private:
  [[gnu::format(printf, 3, 0)]] void write(LogLevel level, const char* format, va_list arguments) const;

  LogLevel level_;
};

}  // namespace weft::ucs
