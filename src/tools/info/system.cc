// weft_info -s: the machine, and the limits that most often stop a transport.
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "info.h"

namespace weft::info {
namespace {

Fact size_fact(std::string name, std::uint64_t bytes) { return {std::move(name), text::format_size(bytes), bytes}; }

void add_caches(std::vector<Fact>& facts) {
  for (int index = 0;; ++index) {
    const std::string cache = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    const std::string type = first_line(cache + "/type");
    if (type.empty()) return;
    if (type == "Instruction") continue;
    const std::uint64_t kibibytes = std::strtoull(first_line(cache + "/size").c_str(), nullptr, 10);
    if (kibibytes != 0) facts.push_back(size_fact("L" + first_line(cache + "/level") + " cache", kibibytes * 1024));
  }
}

Fact limit_fact(const char* name, int resource, std::string (*text)(std::uint64_t)) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? Fact{name, "unlimited"} : Fact{name, text(limit.rlim_cur), limit.rlim_cur};
}

std::string ptrace_policy() {
  const std::string scope = ptrace_scope();
  if (scope.empty()) return "not in force";
  return scope == "0" ? "0" : scope + " (above 0, it can deny cma)";
}

}  // namespace

// Each name also makes a key of the JSON, so it cannot change.
std::vector<Fact> system_facts() {
  utsname names{};
  uname(&names);
  std::vector<Fact> facts{{"host", names.nodename},
                          {"kernel", std::string(names.sysname) + " " + names.release + " " + names.machine},
                          {"processor", value_in("/proc/cpuinfo", "model name")},
                          {"CPUs online", first_line("/sys/devices/system/cpu/online")},
                          {"CPUs allowed", value_in("/proc/self/status", "Cpus_allowed_list")},
                          {"NUMA nodes", first_line("/sys/devices/system/node/online")}};
  add_caches(facts);
  facts.insert(facts.end(), {{"memory", std::to_string(physical_memory() >> 20) + " MiB", physical_memory()},
                             size_fact("page size", sysconf(_SC_PAGESIZE)),
                             {"transparent huge pages", first_line("/sys/kernel/mm/transparent_hugepage/enabled")},
                             limit_fact("locked-memory limit", RLIMIT_MEMLOCK, text::format_size),
                             limit_fact("descriptor limit", RLIMIT_NOFILE,
                                        [](std::uint64_t count) { return std::to_string(count); }),
                             {"Yama ptrace scope", ptrace_policy()}});
  // Kernels and architectures differ in what they tell.
  std::erase_if(facts, [](const Fact& fact) { return fact.text.empty(); });
  return facts;
}

void print_system() {
  std::puts("System");
  for (const Fact& fact : system_facts()) print_field(fact.name, fact.text);
}

}  // namespace weft::info
