// weft_info -s: the machine, and the limits that most often stop a transport.
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "info.h"

namespace weft::info {
namespace {

// Kernels and architectures differ in what they tell.
void print_if_known(std::string_view name, const std::string& value) {
  if (!value.empty()) print_field(name, value);
}

void print_caches() {
  for (int index = 0;; ++index) {
    const std::string cache = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    const std::string type = first_line(cache + "/type");
    if (type.empty()) return;
    if (type == "Instruction") continue;
    const std::uint64_t kibibytes = std::strtoull(first_line(cache + "/size").c_str(), nullptr, 10);
    if (kibibytes != 0) print_field("L" + first_line(cache + "/level") + " cache", size_text(kibibytes * 1024));
  }
}

void print_limit(std::string_view name, int resource, std::string (*text)(std::uint64_t)) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) return;
  print_field(name, limit.rlim_cur == RLIM_INFINITY ? "unlimited" : text(limit.rlim_cur));
}

std::string ptrace_policy() {
  const std::string scope = ptrace_scope();
  if (scope.empty()) return "not in force";
  return scope == "0" ? "0" : scope + " (above 0, it can deny cma)";
}

}  // namespace

std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

std::string value_in(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(line.find(':') + 1);
  }
  return "";
}

std::string ptrace_scope() { return first_line("/proc/sys/kernel/yama/ptrace_scope"); }

std::uint64_t physical_memory() { return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

void print_system() {
  std::puts("System");
  if (utsname names{}; uname(&names) == 0) {
    print_field("host", names.nodename);
    print_field("kernel", std::string(names.sysname) + " " + names.release + " " + names.machine);
  }
  print_if_known("processor", value_in("/proc/cpuinfo", "model name"));
  print_if_known("CPUs online", first_line("/sys/devices/system/cpu/online"));
  print_if_known("CPUs allowed", value_in("/proc/self/status", "Cpus_allowed_list"));
  print_if_known("NUMA nodes", first_line("/sys/devices/system/node/online"));
  print_caches();

  print_field("memory", std::to_string(physical_memory() >> 20) + " MiB");
  print_field("page size", size_text(sysconf(_SC_PAGESIZE)));
  print_if_known("transparent huge pages", first_line("/sys/kernel/mm/transparent_hugepage/enabled"));

  print_limit("locked-memory limit", RLIMIT_MEMLOCK, size_text);
  print_limit("descriptor limit", RLIMIT_NOFILE, [](std::uint64_t count) { return std::to_string(count); });
  print_field("Yama ptrace scope", ptrace_policy());
}

}  // namespace weft::info
