// Reads what the kernel says of this machine.
#include <unistd.h>

#include <fstream>

#include "info.h"

namespace weft::info {

std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

std::string value_in(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.erase(0, line.find_first_not_of(" \t", line.find(':') + 1));
  }
  return "";
}

std::string ptrace_scope() { return first_line("/proc/sys/kernel/yama/ptrace_scope"); }

std::uint64_t physical_memory() { return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

}  // namespace weft::info
