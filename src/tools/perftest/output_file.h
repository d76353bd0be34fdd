// Where results go: a file, or standard output for "-".
#pragma once

#include <span>
#include <string>

namespace perftest {

// Writes to standard output at once, and throws if that fails.
void print_now(const std::string& lines);

// Before anything is measured, and without touching the file. It must be none of the `others`.
void check_output(const std::string& path, std::span<const std::string> others);

void write_output(const std::string& path, const std::string& contents);

}  // namespace perftest
