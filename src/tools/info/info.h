// The reports of weft_info, and the formatting that they share.
#pragma once

#include <weft/weft.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft {
class Context;
}

namespace weft::info {

// Each transport and device: what it can do, or why it is not used.
void print_devices(const Context& context);

// Each setting as a line that a shell can read back; `with_help` puts its description above it, as comments.
void print_settings(const Context& context, bool with_help);

// What the machine and this process's limits mean for communication.
void print_system();

// Tries each device, for at most `time_limit`, and reports what would hurt a job. False if something would stop one.
[[nodiscard]] bool print_check(std::chrono::seconds time_limit);

[[nodiscard]] weft_cache_attr_t query_cache(const Context& context);

// The first line of a file, or nothing if it cannot be read.
[[nodiscard]] std::string first_line(const std::string& path);

// The value of the first line "key: value" in a file, or nothing.
[[nodiscard]] std::string value_in(const char* path, std::string_view key);

// Yama's setting, or nothing where it is not in force.
[[nodiscard]] std::string ptrace_scope();

[[nodiscard]] std::uint64_t physical_memory();

// An indented line of "name: value", with the values of all such lines in one column.
void print_field(std::string_view name, std::string_view value);

// Breaks `text` between words. The first line starts with `first_prefix`, and the others with `prefix`.
void print_wrapped(std::string_view first_prefix, std::string_view prefix, std::string_view text);

// An exact size in the largest unit that divides it: "32 KiB", "32760 bytes".
[[nodiscard]] std::string size_text(std::uint64_t bytes);

}  // namespace weft::info
