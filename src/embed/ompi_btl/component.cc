// What Open MPI sees of Weft: the component, its parameters and its one module. Start reading here.
#include <weft/weft.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "failure.h"
#include "message.h"
#include "mutex.h"
#include "one_sided.h"
#include "parameters.h"
#include "peer.h"
#include "worker.h"

namespace weft::btl {
namespace {

int finalize(mca_btl_base_module_t* /*module*/) {
  if (parameters.print_counters) print_counters();
  close_worker();
  forget_peers();
  return OPAL_SUCCESS;
}

mca_btl_base_module_t default_module() {
  mca_btl_base_module_t module{};
  module.btl_component = &mca_btl_weft_component;
  // Above vader and self: whoever puts Weft on the component path wants it to carry the traffic.
  module.btl_exclusivity = MCA_BTL_EXCLUSIVITY_HIGH + 1;
  // These two only rank the BTLs. osc/rdma takes the lowest latency, and among equals the highest bandwidth.
  module.btl_latency = 1;
  module.btl_bandwidth = 100'000;
  module.btl_flags = MCA_BTL_FLAGS_SEND;
  module.btl_eager_limit = 32 * 1024;
  module.btl_rndv_eager_limit = 32 * 1024;
  module.btl_max_send_size = 32 * 1024;

  module.btl_add_procs = add_procs;
  module.btl_del_procs = del_procs;
  module.btl_finalize = finalize;
  module.btl_register_error = register_error;
  module.btl_dump = dump;
  module.btl_alloc = allocate_descriptor;
  module.btl_free = free_descriptor;
  module.btl_prepare_src = prepare_source;
  module.btl_send = send_descriptor;
  module.btl_sendi = send_immediate;
  offer_one_sided(module);
  return module;
}

void register_parameter(const char* name, mca_base_var_type_t type, void* storage, const char* help) {
  mca_base_component_var_register(&mca_btl_weft_component.btl_version, name, help, type, nullptr, 0,
                                  mca_base_var_flag_t{}, OPAL_INFO_LVL_3, MCA_BASE_VAR_SCOPE_READONLY, storage);
}

int register_parameters() {
  parameters = {};
  btl_module = default_module();
  register_parameter("print_counters", MCA_BASE_VAR_TYPE_BOOL, &parameters.print_counters,
                     "Whether each rank prints, in MPI_Finalize, what each of Weft's interfaces carried");
  register_parameter("yield", MCA_BASE_VAR_TYPE_BOOL, &parameters.yield,
                     "Whether a rank that waits for more than a few microseconds offers its core to others");
  register_parameter("shm_get_size", MCA_BASE_VAR_TYPE_SIZE_T, &parameters.shm_get_size,
                     "Size (in bytes) from which a receiver on shared memory gets a long message by itself, so that "
                     "the sender can compute meanwhile. Below it, the sender sends fragments, which is faster");
  register_parameter("short_size", MCA_BASE_VAR_TYPE_SIZE_T, &parameters.short_size,
                     "Size (in bytes) below which a put or get takes Weft's short path. On shared memory that is "
                     "faster, but waits for the target to call MPI");
  return mca_btl_base_param_register(&mca_btl_weft_component.btl_version, &btl_module);
}

void check_fragment_size(const std::string& name, std::size_t size) {
  constexpr std::size_t kMinFragment = 128;  // Room for ob1's header and some data.
  if (size >= kMinFragment && size <= kMaxFragment) return;
  end_job("cannot start", name + " is " + std::to_string(size) + ", but must be from " + std::to_string(kMinFragment) +
                              " to " + std::to_string(kMaxFragment));
}

// Open MPI claims progress threads even in a single-threaded job, and starts none that would call us.
mca_btl_base_module_t** initialize(int* module_count, bool /*progress_threads*/, bool mpi_threads) {
  check_fragment_size("btl_weft_eager_limit", btl_module.btl_eager_limit);
  check_fragment_size("btl_weft_max_send_size", btl_module.btl_max_send_size);
  auto** modules = static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(void*)));  // Open MPI frees it.
  if (modules == nullptr) return nullptr;

  thread_multiple = mpi_threads;
  open_worker(on_message, on_endpoint_error);
  publish_address();
  modules[0] = &btl_module;
  *module_count = 1;
  return modules;
}

mca_btl_base_component_t describe_component() noexcept {
  mca_btl_base_component_t component{};
  mca_base_component_t& base = component.btl_version;
  base.mca_major_version = MCA_BASE_VERSION_MAJOR;
  base.mca_minor_version = MCA_BASE_VERSION_MINOR;
  base.mca_release_version = MCA_BASE_VERSION_RELEASE;
  std::strcpy(base.mca_project_name, "opal");
  base.mca_project_major_version = OPAL_MAJOR_VERSION;
  base.mca_project_minor_version = OPAL_MINOR_VERSION;
  base.mca_project_release_version = OPAL_RELEASE_VERSION;
  std::strcpy(base.mca_type_name, "btl");
  base.mca_type_major_version = BTL_VERSION / 100;
  base.mca_type_minor_version = BTL_VERSION / 10 % 10;
  std::strcpy(base.mca_component_name, "weft");
  base.mca_component_major_version = WEFT_VERSION_MAJOR;
  base.mca_component_minor_version = WEFT_VERSION_MINOR;
  base.mca_component_release_version = WEFT_VERSION_PATCH;
  base.mca_register_component_params = register_parameters;
  component.btl_init = initialize;
  component.btl_progress = progress;
  return component;
}

}  // namespace

mca_btl_base_module_t btl_module;

}  // namespace weft::btl

mca_btl_base_component_t mca_btl_weft_component = weft::btl::describe_component();
