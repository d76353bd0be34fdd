// Names the log's file, formats its lines, and writes each in one piece.
#include "ucs/sys/log.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "ucs/sys/text.h"

namespace weft::ucs {
namespace {

// The launcher's own come first, as a rank of mpirun inherits Slurm's from its daemon.
constexpr std::array kRankVariables{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"};

std::string rank_or_process() {
  for (const char* name : kRankVariables) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Weft never sets one
    const std::string_view rank = value != nullptr ? value : "";
    if (!rank.empty() && rank.find_first_not_of("0123456789") == std::string_view::npos) return std::string(rank);
  }
  return "pid" + std::to_string(getpid());
}

utsname this_host() {
  utsname names{};
  uname(&names);
  return names;
}

Result<std::string> expand(std::string_view pattern) {
  std::string path;
  for (size_t at = 0; (at = pattern.find('%')) != std::string_view::npos; pattern.remove_prefix(at + 2)) {
    path += pattern.substr(0, at);
    const std::string_view code = pattern.substr(at, 2);
    if (code == "%h") {
      path += this_host().nodename;
    } else if (code == "%p") {
      path += std::to_string(getpid());
    } else if (code == "%r") {
      path += rank_or_process();
    } else if (code == "%%") {
      path += '%';
    } else {
      return fail(Status::kInvalid, "it has %s, but only %%h, %%p, %%r and %%%% stand for something",
                  printable(code).c_str());
    }
  }
  return path += pattern;
}

// In UTC, so that the logs of many hosts sort together. gmtime_r would take libc's lock on the time zone.
int write_prefix(std::span<char> line, const char* label) {
  using namespace std::chrono;  // NOLINT(google-build-using-namespace)
  const auto time = floor<microseconds>(system_clock::now());
  const year_month_day date(floor<days>(time));
  const hh_mm_ss clock(time - floor<days>(time));
  return std::snprintf(
      line.data(), line.size(), "%04d-%02u-%02uT%02d:%02d:%02d.%06dZ %s weft[%d]: %s: ", int(date.year()),
      unsigned(date.month()), unsigned(date.day()), int(clock.hours().count()), int(clock.minutes().count()),
      int(clock.seconds().count()), int(clock.subseconds().count()), this_host().nodename, getpid(), label);
}

// A pipe whose reader has left must not end the process.
bool write_without_signal(int fd, std::span<const char> line) {
  sigset_t broken_pipe;
  sigset_t mask;
  sigset_t pending;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &mask);
  sigpending(&pending);
  const bool is_written = ::write(fd, line.data(), line.size()) >= 0;
  const timespec at_once{};
  if (!is_written && errno == EPIPE && sigismember(&pending, SIGPIPE) == 0)
    sigtimedwait(&broken_pipe, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  return is_written;
}

}  // namespace

Result<Log> Log::open(LogLevel level, std::string_view pattern) {
  if (to_lower(pattern) == "stderr") return Log(level);
  const std::string path = WEFT_TRY(expand(pattern));
  // Without blocking, as a named pipe may have no reader.
  Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666));
  if (!file) {  // no reason to stop a job
    static_cast<void>(fail_errno("cannot open %s", path.c_str()));
    Log(level).error("WEFT_LOG_FILE: %s. The log goes to standard error instead", last_error());
  }
  return Log(level, std::move(file));
}

void Log::write(const char* label, const char* format, va_list arguments) const {
  const int saved_errno = errno;
  std::array<char, 4096> line;  // one write of at most PIPE_BUF, so that the lines of many ranks never mix
  const int prefix = write_prefix(line, label);
  const int body = std::vsnprintf(&line[prefix], line.size() - prefix, format, arguments);
  const size_t length = std::min<size_t>(prefix + std::max(body, 0), line.size() - 1);
  // Text from a user or a peer must not forge a line or drive a terminal.
  std::replace_if(
      line.begin(), line.begin() + length, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  line[length] = '\n';
  const auto whole = std::span(line).first(length + 1);
  if (!file_ || !write_without_signal(file_.get(), whole))
    write_without_signal(STDERR_FILENO, whole);  // a full disk must not hide it
  errno = saved_errno;
}

// va_start must stand in the variadic function itself.
#define WEFT_DEFINE_LOG_CALL(name, level, label)  \
  void Log::name(const char* format, ...) const { \
    if ((level) > level_) return;                 \
    va_list arguments;                            \
    va_start(arguments, format);                  \
    write(label, format, arguments);              \
    va_end(arguments);                            \
  }

WEFT_DEFINE_LOG_CALL(report, LogLevel::kError, "report")
WEFT_DEFINE_LOG_CALL(error, LogLevel::kError, "error")
WEFT_DEFINE_LOG_CALL(warn, LogLevel::kWarn, "warning")
WEFT_DEFINE_LOG_CALL(info, LogLevel::kInfo, "info")
WEFT_DEFINE_LOG_CALL(debug, LogLevel::kDebug, "debug")

}  // namespace weft::ucs
