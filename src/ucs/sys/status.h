// The one error convention: a Status, or a Result for set-up, with the message kept for the calling thread.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <utility>

namespace weft::ucs {

// The values are those of weft_status_t, which says what each means.
enum class [[nodiscard]] Status : int{
    kOk = 0,         kInProgress = 1,   kNoResource = -1,  kBusy = -2,      kInvalid = -3,   kTooLarge = -4,
    kNoMemory = -5,  kSystem = -6,      kUnsupported = -7, kVersion = -8,   kNoDevice = -9,  kUnreachable = -10,
    kAccess = -11,   kPeerClosed = -12, kPeerLost = -13,   kProtocol = -14, kCanceled = -15, kTimedOut = -16,
    kNotFound = -17, kExists = -18,     kTruncated = -19,
};

const char* to_string(Status status);

// These record the thread's message and return the status. They do not allocate, and an argument may be last_error().
[[gnu::cold, gnu::format(printf, 2, 3)]] Status fail(Status status, const char* format, ...);

// Adds the text for errno, and the mend where a limit is the cause. errno is left as it was.
[[gnu::cold, gnu::format(printf, 1, 2)]] Status fail_errno(const char* format, ...);

const char* last_error();

// Where each thread's message is kept. A module has its own copy of this code, and is given the library's place.
using MessagePlace = char* (*)();
MessagePlace message_place();
void use_message_place(MessagePlace place);

// An error kept for later, or for another thread.
class Failure {
 public:
  // Takes the thread's message, unless an earlier error is already here: the first cause is the one worth telling.
  void capture(Status status) noexcept;
  // Makes the message the thread's again.
  Status raise() const { return *this ? fail(status_, "%s", message()) : Status::kOk; }

  explicit operator bool() const { return status_ != Status::kOk; }
  Status status() const { return status_; }
  [[nodiscard]] const char* message() const { return message_.empty() ? to_string(status_) : message_.c_str(); }

 private:
  Status status_ = Status::kOk;
  std::string message_;
};

// A value, or the Status that took its place.
template <class T>
class [[nodiscard]] Result {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a function returns either one as it is
  Result(Status status) : status_(status) {}
  template <class Value>
  requires std::is_convertible_v<Value, T> Result(Value&& value) : value_(std::forward<Value>(value)) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] bool ok() const { return value_.has_value(); }
  Status status() const { return status_; }
  T& operator*() { return *value_; }
  T* operator->() { return &*value_; }

 private:
  Status status_ = Status::kOk;
  std::optional<T> value_;
};

constexpr bool failed(Status status) { return status < Status::kOk; }

template <class T>
bool failed(const Result<T>& result) {
  return !result.ok();
}

// The standard containers throw when the heap is exhausted. That is all that can be thrown, and it stops here.
template <class Function>
[[gnu::always_inline]] inline Status without_exceptions(Function function) noexcept {
  try {
    return function();
  } catch (const std::exception&) {
    return fail(Status::kNoMemory, "the heap is exhausted");
  }
}

namespace detail {
constexpr Status status_of(Status status) { return status; }
constexpr void value_of(Status /*status*/) {}
template <class T>
Status status_of(const Result<T>& result) {
  return result.status();
}
template <class T>
T value_of(Result<T>& result) {
  return std::move(*result);
}
}  // namespace detail

}  // namespace weft::ucs

// Returns from the enclosing function if a Status or Result has failed; otherwise yields the Result's value.
#define WEFT_TRY(...)                                                                                  \
  ({                                                                                                   \
    auto tried = (__VA_ARGS__);                                                                        \
    if (__builtin_expect(::weft::ucs::failed(tried), 0)) return ::weft::ucs::detail::status_of(tried); \
    ::weft::ucs::detail::value_of(tried);                                                              \
  })
