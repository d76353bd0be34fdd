// The vocabulary of the conformance suite: bytes, call sites and expectations about statuses.
#pragma once

#include <weft/weft.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::test {

using Bytes = std::vector<std::uint8_t>;
using View = std::span<const std::uint8_t>;
using Buffer = std::span<std::uint8_t>;
using Words = std::initializer_list<std::string_view>;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

// How long one wait on the library may take. Only a hang comes near it.
constexpr std::chrono::nanoseconds kPatience = 30s;

// As a default argument, the caller's place: failures then point at the test and not at the harness.
struct Where {
  Where(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE()) : file(in_file), line(at_line) {}
  const char* file;
  int line;
};

// A borrowed lambda. With std::function in its place, the suite takes far longer to compile.
template <class Signature>
class Call;

template <class Result, class... Args>
class Call<Result(Args...)> {
 public:
  template <class Lambda>
  Call(const Lambda& lambda) : lambda_(&lambda), invoke_(&invoke<Lambda>) {}
  Result operator()(Args... args) const { return invoke_(lambda_, args...); }

 private:
  template <class Lambda>
  static Result invoke(const void* lambda, Args... args) {
    return (*static_cast<const Lambda*>(lambda))(args...);
  }

  const void* lambda_;
  Result (*invoke_)(const void*, Args...);
};

using Condition = Call<bool()>;

// Like every failed expectation in a test's process, this ends the process and so the test.
[[noreturn]] void fail(const std::string& text, Where where = {});

void expect_status(weft_status_t actual, weft_status_t expected, Where where = {});
void expect_ok(weft_status_t status, Where where = {});
// WEFT_OK or WEFT_IN_PROGRESS.
void expect_accepted(weft_status_t status, Where where = {});
// The call gave `expected`, and left a message of its own that holds each of `words`.
void expect_error(weft_status_t actual, weft_status_t expected, Words words = {}, Where where = {});
void expect_words(std::string_view text, Words words, Where where = {});
void expect_bytes(View actual, View expected, Where where = {});
void expect_zeroes(View actual, Where where = {});
// A system call worked.
void expect_system(bool worked, Where where = {});

// Bytes that differ with the seed and with their position.
Bytes pattern(std::size_t length, std::uint64_t seed);
// These two, like expect_bytes, also take GPU memory.
void overwrite(Buffer destination, View source);
Bytes contents_of(View bytes);

template <class Value>
View bytes_of(const Value& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

// The value that `bytes` start with.
template <class Value>
Value value_in(View bytes) {
  Value value{};
  overwrite({reinterpret_cast<std::uint8_t*>(&value), sizeof value}, bytes.first(std::min(bytes.size(), sizeof value)));
  return value;
}

inline View data_of(const weft_message_t& message) {
  return {static_cast<const std::uint8_t*>(message.data), message.length};
}

// A parameter or attribute struct with its size set.
template <class Struct>
Struct blank() {
  Struct value{};
  value.size = sizeof value;
  return value;
}

// query(weft_worker_query, worker).id
template <class Object, class Attr, class Handle>
Attr query(weft_status_t (*function)(Object*, Attr*), const Handle& handle, Where where = {}) {
  auto attr = blank<Attr>();
  expect_ok(function(handle, &attr), where);
  return attr;
}

// Whether weft_build_info has `text`, such as "debug: yes".
bool built_with(std::string_view text);
inline bool is_sanitized() { return !built_with("sanitizer: no"); }

void nap(std::chrono::nanoseconds time);

}  // namespace weft::test
