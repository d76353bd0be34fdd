// weft_info --check: the limits and kernel policies that would hurt a job.
#include <linux/capability.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "check.h"
#include "info.h"

namespace weft::info {
namespace {

namespace fs = std::filesystem;

std::uint64_t number_in(const char* path, std::string_view key, int base = 10) {
  return std::strtoull(value_in(path, key).c_str(), nullptr, base);
}

// None if it cannot be read.
std::vector<fs::path> entries_of(const fs::path& directory) {
  std::error_code ignored;
  return {fs::directory_iterator(directory, ignored), fs::directory_iterator()};
}

// Root of a user namespace has the capability too, but the kernel does not honour it there.
bool may_lock_any_amount() {
  const bool is_capable = (number_in("/proc/self/status", "CapEff", 16) >> CAP_IPC_LOCK & 1) != 0;
  const std::string users = first_line("/proc/self/uid_map");
  return is_capable && (users.empty() || users.ends_with(" 4294967295"));
}

void check_locked_memory(bool uses_rdma, Findings& findings) {
  constexpr std::string_view kSubject = "locked-memory limit";
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const std::string size = limit.rlim_cur == RLIM_INFINITY ? "unlimited" : text::format_size(limit.rlim_cur);
  if (limit.rlim_cur >= physical_memory()) return findings.add(Verdict::kOk, kSubject, size);
  if (!uses_rdma) return findings.add(Verdict::kOk, kSubject, size + ", and no transport in use pins memory");
  if (may_lock_any_amount()) {
    return findings.add(Verdict::kNote, kSubject, size + ", which does not bind this process, as it has CAP_IPC_LOCK");
  }
  findings.add(Verdict::kWarning, kSubject, size + ", within which a process must fit all its RDMA queues and buffers",
               "ulimit -l unlimited. For every job, set memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity in "
               "the batch daemon's systemd unit, or --ulimit memlock=-1 for a container");
}

void check_descriptors(Findings& findings) {
  constexpr rlim_t kAmple = 4096;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const std::string count = std::to_string(limit.rlim_cur);
  if (limit.rlim_cur >= kAmple) return findings.add(Verdict::kOk, "descriptor limit", count);
  findings.add(Verdict::kWarning, "descriptor limit", count + ", and each peer over shm or tcp takes some",
               limit.rlim_max >= kAmple ? "ulimit -n " + std::to_string(limit.rlim_max)
                                        : "raise nofile in /etc/security/limits.conf, and then ulimit -n");
}

void check_yama(bool uses_cma, Findings& findings) {
  constexpr std::string_view kSubject = "Yama ptrace scope";
  const std::string scope = ptrace_scope();
  if (scope.empty() || scope == "0") return findings.add(Verdict::kOk, kSubject, scope.empty() ? "not in force" : "0");
  if (!uses_cma) return findings.add(Verdict::kOk, kSubject, scope + ", and cma is not in use");
  if (scope == "3") {
    return findings.add(Verdict::kWarning, kSubject, "3, which denies cma to everybody",
                        "boot without kernel.yama.ptrace_scope=3, which cannot be lowered; or set WEFT_TLS=^cma");
  }
  findings.add(Verdict::kWarning, kSubject, scope + ", which denies cma to ranks that lack CAP_SYS_PTRACE",
               "sysctl kernel.yama.ptrace_scope=0; or set WEFT_TLS=^cma");
}

void check_cache(const std::string& unusable, bool uses_rdma, Findings& findings) {
  constexpr std::string_view kSubject = "registration cache";
  if (unusable.empty()) return findings.add(Verdict::kOk, kSubject, "usable");
  if (!uses_rdma) return findings.add(Verdict::kNote, kSubject, "no transport in use needs it; " + unusable);
  findings.add(Verdict::kWarning, kSubject, "each zcopy operation will register its buffer anew: " + unusable,
               "the cache needs userfaultfd, of Linux 5.19 or later (6.10 on aarch64), which a container's seccomp "
               "filter must allow; see also the WEFT_CACHE_ settings");
}

void check_huge_pages(bool uses_rdma, Findings& findings) {
  constexpr std::string_view kSubject = "huge pages";
  const std::uint64_t total = number_in("/proc/meminfo", "HugePages_Total");
  const std::uint64_t free =
      number_in("/proc/meminfo", "HugePages_Free") - number_in("/proc/meminfo", "HugePages_Rsvd");
  const std::string count =
      total == 0 ? "none reserved" : std::to_string(free) + " of " + std::to_string(total) + " free";
  if (free != 0 || !uses_rdma) return findings.add(Verdict::kOk, kSubject, count);
  findings.add(total == 0 ? Verdict::kNote : Verdict::kWarning, kSubject,
               count + ", so RDMA pools take ordinary pages, which cost the card more translations",
               "sysctl vm.nr_hugepages=" + std::to_string(total + 512));
}

// How the IOMMU treats a card, by the kernel's name for it; or nothing if none stands in front of it.
std::string iommu_mode(const std::string& card) {
  for (const fs::path& group : entries_of("/sys/kernel/iommu_groups")) {
    for (const fs::path& slot : entries_of(group / "devices")) {
      std::error_code ignored;
      if (fs::exists(slot / "infiniband" / card, ignored)) return first_line(group / "type");
    }
  }
  return "";
}

void check_iommu(const std::string& card, Findings& findings) {
  const std::string mode = iommu_mode(card);
  if (mode.empty()) return findings.add(Verdict::kOk, "IOMMU", "none in front of " + card);
  if (mode == "identity") return findings.add(Verdict::kOk, "IOMMU", "it passes " + card + " through");
  findings.add(Verdict::kWarning, "IOMMU",
               "it translates every access by " + card + " (mode " + mode +
                   "), which slows registration, and can make it fail when there is much memory",
               "boot with iommu=pt");
}

}  // namespace

bool Device::is_fabric() const {
  const auto is_by = [&](const char* provider) { return name.ends_with(provider); };
  return transport == "ofi" && unusable.empty() &&
         std::ranges::none_of(std::array{":tcp", ":net", ":sockets", ":udp", ":shm", ":sm2"}, is_by);
}

void check_system(const Survey& survey, Findings& findings) {
  std::set<std::string> cards;
  bool uses_cma = false;
  for (const Device& device : survey.devices) {
    if (device.is_rdma() && !device.is_left_out()) cards.insert(device.name.substr(0, device.name.find(':')));
    uses_cma = uses_cma || (device.transport == "cma" && device.unusable.empty());
  }

  const bool uses_rdma = !cards.empty() || std::ranges::any_of(survey.devices, &Device::is_fabric);
  check_locked_memory(uses_rdma, findings);
  check_descriptors(findings);
  check_huge_pages(uses_rdma, findings);
  for (const std::string& card : cards) check_iommu(card, findings);
  check_yama(uses_cma, findings);
  if (!survey.devices.empty()) check_cache(survey.cache_unusable, uses_rdma, findings);
}

}  // namespace weft::info
