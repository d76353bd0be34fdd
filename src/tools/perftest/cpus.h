// The CPUs that the benchmark runs on.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace perftest {

// Reads a list such as "0,2-3".
[[nodiscard]] std::vector<unsigned> parse_cpus(std::string_view list);

// Confines this thread, and those that it starts later. An empty list changes nothing.
void run_on(std::span<const unsigned> cpus);

// For two sides on one host. A single CPU serves both.
[[nodiscard]] inline auto server_half(std::span<const unsigned> cpus) { return cpus.first((cpus.size() + 1) / 2); }
[[nodiscard]] inline auto client_half(std::span<const unsigned> cpus) { return cpus.subspan(cpus.size() / 2); }

[[nodiscard]] unsigned usable_cpu_count();

}  // namespace perftest
