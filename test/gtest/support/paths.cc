// The list of paths. A new transport joins the suite with a line here.
#include "support/paths.h"

#include <weft/weft.h>

#include <cstdlib>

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
  static const std::vector<Path> verbs_paths = {
      {"rc", "rc", "WEFT_TLS=rc", kRegistered, kEveryPutAndGet},
      {"rc_two_deep", "rc", "WEFT_TLS=rc WEFT_MAX_OUTSTANDING=2 WEFT_IB_SEND_QUEUE=2 WEFT_IB_RECEIVE_QUEUE=8",
       kAllocated, kEveryPutAndGet},
      {"ud", "ud", "WEFT_TLS=ud", kRegistered, 0},
      {"ud_two_deep", "ud", "WEFT_TLS=ud WEFT_MAX_OUTSTANDING=2 WEFT_IB_SEND_QUEUE=2 WEFT_IB_RECEIVE_QUEUE=8",
       kAllocated, 0},
  };
  // strict and bare are test/ofi/demanding_provider.cc.
  static const std::vector<Path> ofi_paths = {
      {"ofi_tcp", "ofi", "WEFT_TLS=ofi WEFT_OFI_PROVIDER=tcp", kRegistered, kEveryPutAndGet},
      {"ofi_sockets", "ofi", "WEFT_TLS=ofi WEFT_OFI_PROVIDER=sockets", kAllocated, kEveryPutAndGet},
      {"ofi_strict_two_deep", "ofi",
       "WEFT_TLS=ofi WEFT_OFI_PROVIDER=strict WEFT_MAX_OUTSTANDING=2 WEFT_OFI_SEND_QUEUE=2 WEFT_OFI_RECEIVE_QUEUE=2",
       kRegistered, kEveryPutAndGet},
      {"ofi_bare", "ofi", "WEFT_TLS=ofi WEFT_OFI_PROVIDER=bare", kRegistered, 0},
  };
  const char* wanted = std::getenv("TEST_PATHS");
  if (wanted == nullptr) return paths;
  return std::string_view(wanted) == "verbs" ? verbs_paths : ofi_paths;
}

}  // namespace weft::test
