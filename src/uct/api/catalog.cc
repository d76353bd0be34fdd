// The one list of transports. A new one joins the library here.
#include "uct/api/catalog.h"

#include "ucp/settings.h"
#include "uct/cuda/cuda_paths.h"
#include "uct/ofi/ofi.h"
#include "uct/self/self.h"
#include "uct/shm/shm.h"
#include "uct/tcp/tcp.h"
#include "uct/verbs/verbs.h"

namespace weft::uct {
namespace {

constexpr auto kTransportList = std::to_array<Transport>({
    {.name = "self", .open = self::open, .always_on = true},
    {.name = "shm", .open = shm::open, .settings = shm::kSettings},
    {.name = "cma", .carrier = "shm"},
    {.name = "tcp", .open = tcp::open, .settings = tcp::kSettings},
    {.name = "rc", .open = verbs::open, .settings = verbs::kSettings},
    {.name = "ud", .open = verbs::open},
    {.name = "ofi", .open = ofi::open, .settings = ofi::kSettings},
    {.name = "cuda_copy", .open = cuda::open_copy, .finds_gpus = true},
    {.name = "cuda_ipc", .open = cuda::open_ipc, .carrier = "shm"},
});

constexpr bool kUcxOnly = true;

constexpr auto kAliases = std::to_array<Alias>({
    {"sm", "shm,cma"},
    {"posix", "shm"},
    {"sysv", "shm"},
    {"mm", "shm"},
    {"rc_verbs", "rc"},
    {"rc_v", "rc"},
    {"rc_x", "rc"},
    {"rc_mlx5", "rc"},
    {"ud_verbs", "ud"},
    {"ud_v", "ud"},
    {"ud_x", "ud"},
    {"ud_mlx5", "ud"},
    {"ib", "rc,ud"},
    {"dc*", "rc,ud"},
    {"ugni*", "ofi"},
    {"cuda", "cuda_copy,cuda_ipc"},

    {"shm", "shm,cma", kUcxOnly},  // to UCX, it is the same as sm
    {"loopback", "self", kUcxOnly},
    {"knem", "", kUcxOnly},
    {"xpmem", "", kUcxOnly},
    {"gdr*", "", kUcxOnly},
    {"rocm*", "", kUcxOnly},
    {"ze*", "", kUcxOnly},
    {"gaudi*", "", kUcxOnly},
    {"gga*", "", kUcxOnly},
    {"rc_gda", "", kUcxOnly},
    {"srd", "", kUcxOnly},
    {"cm", "", kUcxOnly},
    {"rdmacm", "", kUcxOnly},
    {"sockcm", "", kUcxOnly},
});

}  // namespace

Catalog catalog() { return {kTransportList, kAliases, ucp::kSettings, SYSTEM_SETTINGS_FILE}; }

}  // namespace weft::uct
