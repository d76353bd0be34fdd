// Reads and sets CPU affinity.
#include "cpus.h"

#include <sched.h>

#include <array>
#include <cerrno>

#include "errors.h"
#include "values.h"

namespace perftest {
namespace {

constexpr unsigned kMostCpus = 8192;  // What Linux can be built for; one cpu_set_t holds only 1024.
using CpuSet = std::array<cpu_set_t, kMostCpus / CPU_SETSIZE>;

CpuSet affinity() {
  CpuSet set{};
  if (sched_getaffinity(0, sizeof set, set.data()) != 0) throw_errno("cannot read the CPU affinity");
  return set;
}

}  // namespace

std::vector<unsigned> parse_cpus(std::string_view list) {
  std::vector<unsigned> cpus;
  for (const std::string_view range : split(list, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_count(range.substr(0, dash), 0, kMostCpus - 1);
    const auto last =
        dash == std::string_view::npos ? first : parse_count(range.substr(dash + 1), first, kMostCpus - 1);
    for (auto cpu = first; cpu <= last; ++cpu) cpus.push_back(static_cast<unsigned>(cpu));
    if (cpus.size() > kMostCpus) throw UsageError(format("expected at most %u CPUs", kMostCpus));
  }
  return cpus;
}

void run_on(std::span<const unsigned> cpus) {
  if (cpus.empty()) return;
  CpuSet wanted{};
  for (const unsigned cpu : cpus) CPU_SET_S(cpu, sizeof wanted, wanted.data());
  const bool accepted = sched_setaffinity(0, sizeof wanted, wanted.data()) == 0;
  if (!accepted && errno != EINVAL) throw_errno("cannot set the CPU affinity (-c)");

  // The kernel is content if any one of them is usable.
  const CpuSet granted = affinity();
  for (const unsigned cpu : cpus) {
    if (accepted && CPU_ISSET_S(cpu, sizeof granted, granted.data())) continue;
    throw Failure(format("cannot run on CPU %u (-c): it is absent, offline or outside this process's cpuset", cpu));
  }
}

unsigned usable_cpu_count() {
  const CpuSet set = affinity();
  return static_cast<unsigned>(CPU_COUNT_S(sizeof set, set.data()));
}

}  // namespace perftest
