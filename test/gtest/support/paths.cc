// The list of paths. A new transport joins the suite with a line here.
#include "support/paths.h"

#include <weft/weft.h>

namespace weft::test {

const std::vector<Path>& all_paths() {
  constexpr Backing kAllocated = Backing::kAllocated;
  constexpr Backing kRegistered = Backing::kRegistered;
  constexpr std::uint32_t kZcopy = WEFT_OP_PUT_ZCOPY | WEFT_OP_GET_ZCOPY;
  static const std::vector<Path> paths = {
      {"self", "self", "WEFT_TLS=self", kRegistered, kEveryOperation, Sharing::kWorker},
      {"self_emulated", "self", "WEFT_TLS=self WEFT_EMULATE=y WEFT_MAX_OUTSTANDING=2", kAllocated, 0, Sharing::kWorker},
      {"shm_mapped", "shm", "WEFT_TLS=sm", kAllocated, kEveryOperation},
      {"shm_cma", "shm", "WEFT_TLS=sm", kRegistered, kZcopy},
      {"shm_no_cma", "shm", "WEFT_TLS=shm", kRegistered, 0},
      {"shm_emulated", "shm", "WEFT_TLS=sm WEFT_EMULATE=y", kAllocated, 0},
      {"shm_two_deep", "shm", "WEFT_TLS=shm WEFT_MAX_OUTSTANDING=2 WEFT_SHM_RING_SIZE=128 WEFT_SHM_BULK_QUOTA=2",
       kRegistered, 0},
      {"tcp", "tcp", "WEFT_TLS=tcp", kRegistered, 0},
      {"tcp_two_deep", "tcp", "WEFT_TLS=tcp WEFT_MAX_OUTSTANDING=2 WEFT_TCP_SOCKET_BUFFER=64k", kAllocated, 0},
  };
  return paths;
}

}  // namespace weft::test
