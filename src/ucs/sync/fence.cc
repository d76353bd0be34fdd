// Heavy fences, through membarrier(2).
#include "ucs/sync/fence.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace weft::ucs {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

bool enable_heavy_fence(FenceScope scope) {
  return membarrier(scope == FenceScope::kProcess ? MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED
                                                  : MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
}

void heavy_fence(FenceScope scope) {
  if (membarrier(scope == FenceScope::kProcess ? MEMBARRIER_CMD_PRIVATE_EXPEDITED : MEMBARRIER_CMD_GLOBAL_EXPEDITED)) {
    return;
  }
  // A filter was installed since, or the kernel is out of memory. A timer tick fences every busy core just as well.
  full_fence();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace weft::ucs
