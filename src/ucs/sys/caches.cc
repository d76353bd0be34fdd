// Reads the caches from sysfs. hwloc would take longer than all the rest of Weft's start.
#include "ucs/sys/caches.h"

#include <sched.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "ucs/sys/kernel_file.h"
#include "ucs/sys/text.h"

namespace weft::ucs {
namespace {

// Empty if it cannot be read.
std::string first_word(const std::string& path) {
  std::array<char, 32> space{};
  return std::string(trim(read_kernel_file(path.c_str(), space)));
}

}  // namespace

// The kernel lists them from the nearest outward, with their sizes in KiB.
Caches Caches::read(const std::string& folder) {
  Caches caches;
  bool is_first = true;
  for (unsigned index = 0;; ++index) {
    const std::string cache = format("%s/index%u/", folder.c_str(), index);
    const std::string type = first_word(cache + "type");
    if (type.empty()) return caches;
    const uint64_t size =
        type == "Instruction" ? 0 : std::strtoull(first_word(cache + "size").c_str(), nullptr, 10) << 10;
    if (size != 0) (std::exchange(is_first, false) ? caches.first_level : caches.last_level) = size;
  }
}

const Caches& Caches::here() {
  static const Caches caches = read(format("/sys/devices/system/cpu/cpu%d/cache", sched_getcpu()));
  return caches;
}

}  // namespace weft::ucs
