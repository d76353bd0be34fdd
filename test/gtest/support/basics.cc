// Expectations about statuses and bytes.
#include "support/basics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <thread>

#include "support/storage.h"

namespace weft::test {
namespace {

std::string in_words(weft_status_t status) {
  const std::string name = '"' + std::string(weft_status_string(status)) + '"';
  return status <= WEFT_ERR_INVALID ? name + " (" + weft_last_error() + ")" : name;
}

// Replaces this thread's message with a known one, so that an error that sets none cannot pass on an older one's.
std::string plant_stale_message() {
  const weft_context_params_t impossible = {7, nullptr};
  weft_context_t* context = nullptr;
  weft_context_create(&impossible, &context);
  return weft_last_error();
}

}  // namespace

void fail(const std::string& text, Where where) {
  ADD_FAILURE_AT(where.file, where.line) << text;
  std::abort();  // Reached only outside a test's processes.
}

void expect_status(weft_status_t actual, weft_status_t expected, Where where) {
  if (actual == expected) return;
  fail("expected \"" + std::string(weft_status_string(expected)) + "\", but got " + in_words(actual), where);
}

void expect_ok(weft_status_t status, Where where) { expect_status(status, WEFT_OK, where); }

void expect_accepted(weft_status_t status, Where where) {
  if (status != WEFT_IN_PROGRESS) expect_ok(status, where);
}

void expect_error(weft_status_t actual, weft_status_t expected, Words words, Where where) {
  expect_status(actual, expected, where);
  const std::string message = weft_last_error();
  if (message.empty() || message == plant_stale_message()) fail("the error has no message of its own", where);
  expect_words(message, words, where);
}

void expect_words(std::string_view text, Words words, Where where) {
  for (const std::string_view word : words) {
    if (text.find(word) != std::string_view::npos) continue;
    fail("\"" + std::string(word) + "\" is missing from: " + std::string(text), where);
  }
}

void expect_bytes(View actual, View expected, Where where) {
  if (!actual.empty() && is_in_gpu_memory(actual.data())) return expect_bytes(contents_of(actual), expected, where);
  if (!expected.empty() && is_in_gpu_memory(expected.data())) return expect_bytes(actual, contents_of(expected), where);
  using std::to_string;
  if (actual.size() != expected.size()) {
    fail("expected " + to_string(expected.size()) + " bytes, but got " + to_string(actual.size()), where);
  }
  if (std::equal(actual.begin(), actual.end(), expected.begin())) return;
  const auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  if (got == actual.end()) fail("the bytes changed while they were compared", where);
  fail("byte " + to_string(got - actual.begin()) + " of " + to_string(actual.size()) + " is " + to_string(*got) +
           " instead of " + to_string(*wanted),
       where);
}

void expect_zeroes(View actual, Where where) { expect_bytes(actual, Bytes(actual.size()), where); }

void expect_system(bool worked, Where where) {
  if (!worked) fail(std::string("a system call failed: ") + std::strerror(errno), where);
}

Bytes pattern(std::size_t length, std::uint64_t seed) {
  // A block is repeated, as copying is quick under sanitizers. Its length is prime, so a misplaced chunk still shows.
  constexpr std::size_t kBlock = 1021;
  Bytes bytes(length);
  std::uint64_t state = seed * 0x9e3779b97f4a7c15;
  for (std::size_t i = 0; i < std::min(length, kBlock); ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    bytes[i] = static_cast<std::uint8_t>(state >> 56);
  }
  for (std::size_t filled = kBlock; filled < length; filled *= 2) {
    std::memcpy(bytes.data() + filled, bytes.data(), std::min(filled, length - filled));
  }
  return bytes;
}

void overwrite(Buffer destination, View source) {
  if (source.size() > destination.size()) fail("the bytes do not fit");
  if (source.empty()) return;
  if (is_in_gpu_memory(destination.data()) || is_in_gpu_memory(source.data())) {
    return copy_with_gpu(destination.data(), source.data(), source.size());
  }
  std::copy(source.begin(), source.end(), destination.begin());
}

Bytes contents_of(View bytes) {
  Bytes copy(bytes.size());
  overwrite(copy, bytes);
  return copy;
}

bool built_with(std::string_view text) { return std::string_view(weft_build_info()).find(text) != text.npos; }

void nap(std::chrono::nanoseconds time) { std::this_thread::sleep_for(time); }

}  // namespace weft::test
