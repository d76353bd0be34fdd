// The list of paths. A new transport joins the suite with a line here.
#include "support/paths.h"

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "support/storage.h"

namespace weft::test {
namespace {

const std::vector<Path>& host_paths() {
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
      {"ud_two_deep", "ud",
       "WEFT_TLS=ud WEFT_MAX_OUTSTANDING=2 WEFT_IB_SEND_QUEUE=2 WEFT_IB_RECEIVE_QUEUE=8 WEFT_AWAKE_ENDPOINTS=0",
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

// `name` is what the path is called in a pairing.
Path paired(std::string_view host_path, const std::string& name, weft_memory_type_t local, weft_memory_type_t remote,
            const std::string& more_settings = "") {
  static std::deque<std::string> texts;
  constexpr const char* kTypes[] = {"", "_host", "_gpu", "_managed"};
  Path path = *std::ranges::find(host_paths(), host_path, &Path::name);
  path.name = texts.emplace_back(name + kTypes[local] + kTypes[remote]).c_str();
  path.settings = texts.emplace_back(std::string(path.settings) + " " + more_settings).c_str();
  path.local = local;
  path.remote = remote;
  path.has_dma_buf = name == "rc_dma_buf";
  const bool is_between_gpus = local != kHost && remote != kHost;
  path.is_direct = path.has_dma_buf || (is_between_gpus && (name == "self" || (name == "shm" && remote == kDevice)));
  if (remote != kHost && !path.has_dma_buf) path.native = 0;
  return path;
}

std::vector<Path> gpu_paths() {
  const std::string two_buffers = "WEFT_GPU_STAGING_BUFFERS=2 WEFT_GPU_STAGING_SIZE=64k";
  std::vector<Path> paths;
  const auto add = [&](const char* host_path, const char* name, const char* settings = "") {
    for (const auto& [local, remote] : {std::pair(kDevice, kDevice), {kDevice, kHost}, {kHost, kDevice}}) {
      paths.push_back(paired(host_path, name, local, remote, settings));
    }
  };
  if (host_paths()[0].is("self")) {
    add("self", "self");
    paths.push_back(paired("self_emulated", "self_two_deep", kDevice, kDevice, two_buffers));
    add("shm_mapped", "shm", "WEFT_TLS=sm,cuda");
    paths.push_back(paired("shm_cma", "shm", kManaged, kManaged, "WEFT_TLS=sm,cuda"));
    paths.push_back(paired("shm_two_deep", "shm_two_deep", kDevice, kDevice, two_buffers));
    add("tcp", "tcp", "WEFT_NET_DEVICES=lo");
    paths.push_back(paired("tcp_two_deep", "tcp_two_deep", kDevice, kDevice, "WEFT_NET_DEVICES=lo " + two_buffers));
  } else if (host_paths()[0].is("rc")) {
    add("rc", "rc");
    add("rc", "rc_dma_buf");
    paths.push_back(paired("ud", "ud", kDevice, kDevice));
  } else {
    add("ofi_tcp", "ofi_tcp");
    paths.push_back(paired("ofi_strict_two_deep", "ofi_strict_two_deep", kDevice, kDevice, two_buffers));
  }
  return paths;
}

}  // namespace

const std::vector<Path>& all_paths() {
  static const std::vector<Path> paths = std::getenv("TEST_MEMORY") != nullptr ? gpu_paths() : host_paths();
  return paths;
}

}  // namespace weft::test
