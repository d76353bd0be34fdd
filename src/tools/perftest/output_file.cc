// Checks and writes the files of results.
#include "output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "errors.h"

namespace perftest {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const std::string& path) {
  std::error_code ignored;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path), ignored);
  return whole.empty() ? fs::absolute(path) : whole;
}

std::string cannot_write(const std::string& path, int error) {
  return format("cannot write %s: %s", printable(path).c_str(), error_text(error).c_str());
}

}  // namespace

void print_now(const std::string& lines) {
  if (std::fputs(lines.c_str(), stdout) < 0 || std::fflush(stdout) != 0) throw_errno("cannot write to standard output");
}

void check_output(const std::string& path, std::span<const std::string> others) {
  if (path == "-") return;
  for (const std::string& other : others) {
    if (other != "-" && resolved(other) == resolved(path))
      throw UsageError(format("%s is named twice, and would be overwritten", printable(path).c_str()));
  }
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw UsageError(cannot_write(path, EISDIR));
  if (access(path.c_str(), W_OK) == 0) return;
  if (errno != ENOENT || access(fs::absolute(path).parent_path().c_str(), W_OK | X_OK) != 0)
    throw UsageError(cannot_write(path, errno));
}

void write_output(const std::string& path, const std::string& contents) {
  if (path == "-") return print_now(contents);
  std::ofstream file(path);
  file << contents;
  file.close();
  if (!file) throw Failure(cannot_write(path, errno));
}

}  // namespace perftest
