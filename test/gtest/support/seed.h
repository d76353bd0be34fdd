// The seed of the random tests, which CONFORMANCE_SEED sets to repeat a run.
#pragma once

#include <charconv>
#include <cstdlib>

#include "support/basics.h"

namespace weft::test {

inline std::uint64_t number_from_environment(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  if (text == nullptr) return fallback;
  const std::string_view digits = text;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end())
    throw std::invalid_argument(name + std::string(" takes a whole number"));
  return number;
}

inline std::uint64_t seed_of_run() {
  return number_from_environment("CONFORMANCE_SEED", Clock::now().time_since_epoch().count() % 1'000'000'000);
}

}  // namespace weft::test
