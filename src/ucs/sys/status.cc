// Words for statuses, and each thread's latest message.
#include "ucs/sys/status.h"

#include <sys/resource.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace weft::ucs {
namespace {

using Message = std::array<char, 2048>;

char* own_place() {
  thread_local Message message;
  return message.data();
}

std::atomic<MessagePlace> place_in_use = own_place;

char* latest() { return message_place()(); }

// Formats on the side first, as an argument may point into the message that it replaces.
[[gnu::format(printf, 1, 0)]] void record(const char* format, va_list arguments) {
  Message next;
  std::vsnprintf(next.data(), next.size(), format, arguments);
  std::memcpy(latest(), next.data(), std::strlen(next.data()) + 1);
}

}  // namespace

const char* to_string(Status status) {
  switch (status) {
    // clang-format off
    case Status::kOk:          return "done";
    case Status::kInProgress:  return "in progress";
    case Status::kNoResource:  return "no resource";
    case Status::kBusy:        return "busy";
    case Status::kInvalid:     return "invalid argument";
    case Status::kTooLarge:    return "too large";
    case Status::kNoMemory:    return "out of memory";
    case Status::kSystem:      return "system error";
    case Status::kUnsupported: return "unsupported";
    case Status::kVersion:     return "version mismatch";
    case Status::kNoDevice:    return "no usable device";
    case Status::kUnreachable: return "peer unreachable";
    case Status::kAccess:      return "access refused";
    case Status::kPeerClosed:  return "peer closed";
    case Status::kPeerLost:    return "peer lost";
    case Status::kProtocol:    return "protocol error";
    case Status::kCanceled:    return "canceled";
    case Status::kTimedOut:    return "timed out";
    case Status::kNotFound:    return "not found";
    case Status::kExists:      return "already exists";
    case Status::kTruncated:   return "truncated";
      // clang-format on
  }
  return "unknown status";
}

Status fail(Status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  record(format, arguments);
  va_end(arguments);
  return status;
}

Status fail_errno(const char* format, ...) {
  const int error = errno;
  va_list arguments;
  va_start(arguments, format);
  record(format, arguments);
  va_end(arguments);

  std::array<char, 128> text;
  Status status = fail(error == ENOMEM || error == ENOSPC ? Status::kNoMemory : Status::kSystem, "%s: %s", last_error(),
                       strerror_r(error, text.data(), text.size()));
  if (rlimit limit{}; error == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    status = fail(status, "%s. The descriptor limit is %lu: raise it (ulimit -n)", last_error(), limit.rlim_cur);
  }
  errno = error;
  return status;
}

const char* last_error() { return latest(); }

MessagePlace message_place() { return place_in_use.load(std::memory_order_relaxed); }

void use_message_place(MessagePlace place) { place_in_use.store(place, std::memory_order_relaxed); }

void Failure::capture(Status status) noexcept {
  if (*this || status == Status::kOk) return;
  status_ = status;
  try {
    message_ = last_error();
  } catch (const std::bad_alloc&) {
    message_.clear();  // the status alone will have to do
  }
}

}  // namespace weft::ucs
