// The BTL's put, get, atomic and flush calls.
//
// btl.h lets them return 1 for "done at once", but ob1 and osc/rdma mishandle that. They call back at once instead.
#include "one_sided.h"

#include <atomic>
#include <cstring>
#include <optional>

#include "transfer.h"

namespace weft::btl {
namespace {

using Callback = mca_btl_base_rdma_completion_fn_t;

template <Action kAction>
int copy(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* endpoint, void* local, std::uint64_t remote,
         Handle* local_handle, Handle* remote_handle, std::size_t size, int /*flags*/, int /*order*/, Callback callback,
         void* context, void* data) {
  return start_transfer(
      {kAction, &Peer::from(endpoint), local, local_handle, remote, remote_handle, size, {}, callback, context, data});
}

std::optional<weft_atomic_op_t> translate(mca_btl_base_atomic_op_t op) {
  switch (op) {
    case MCA_BTL_ATOMIC_ADD:
      return WEFT_ATOMIC_ADD;
    case MCA_BTL_ATOMIC_AND:
      return WEFT_ATOMIC_AND;
    case MCA_BTL_ATOMIC_OR:
      return WEFT_ATOMIC_OR;
    case MCA_BTL_ATOMIC_XOR:
      return WEFT_ATOMIC_XOR;
    case MCA_BTL_ATOMIC_SWAP:
      return WEFT_ATOMIC_SWAP;
    default:
      return std::nullopt;
  }
}

std::uint32_t width_for(int flags) { return (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0 ? 4 : 8; }

// osc/rdma tries any operation on any word. After OPAL_ERR_NOT_SUPPORTED it gets, computes and puts under a lock.
bool is_supported(std::uint64_t address, int flags) {
  return (flags & MCA_BTL_ATOMIC_FLAG_FLOAT) == 0 && address % width_for(flags) == 0;
}

int atomic_fetch(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* endpoint, void* local,
                 std::uint64_t remote, Handle* local_handle, Handle* remote_handle, mca_btl_base_atomic_op_t op,
                 std::uint64_t operand, int flags, int /*order*/, Callback callback, void* context, void* data) {
  const std::optional<weft_atomic_op_t> known = translate(op);
  if (!known || !is_supported(remote, flags)) return OPAL_ERR_NOT_SUPPORTED;
  const weft_atomic_t atomic{*known, width_for(flags), operand, 0};
  return start_transfer({Action::kAtomic, &Peer::from(endpoint), local, local_handle, remote, remote_handle,
                         atomic.width, atomic, callback, context, data});
}

int atomic_post(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, std::uint64_t remote,
                Handle* remote_handle, mca_btl_base_atomic_op_t op, std::uint64_t operand, int flags, int order,
                Callback callback, void* context, void* data) {
  return atomic_fetch(module, endpoint, nullptr, remote, nullptr, remote_handle, op, operand, flags, order, callback,
                      context, data);
}

template <class Word>
void compare_swap_here(std::uint64_t address, Word compare, Word value, void* result) {
  std::atomic_ref(*reinterpret_cast<Word*>(address)).compare_exchange_strong(compare, value);
  std::memcpy(result, &compare, sizeof compare);
}

int compare_swap(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* endpoint, void* local,
                 std::uint64_t remote, Handle* local_handle, Handle* remote_handle, std::uint64_t compare,
                 std::uint64_t value, int flags, int /*order*/, Callback callback, void* context, void* data) {
  if (!is_supported(remote, flags)) return OPAL_ERR_NOT_SUPPORTED;
  const weft_atomic_t atomic{WEFT_ATOMIC_COMPARE_SWAP, width_for(flags), value, compare};
  const Request request{Action::kAtomic,
                        &Peer::from(endpoint),
                        local,
                        local_handle,
                        remote,
                        remote_handle,
                        atomic.width,
                        atomic,
                        callback,
                        context,
                        data};
  if (remote_handle != nullptr) return start_transfer(request);

  // With no handle, osc/rdma means a word that it has mapped into this process: the target has it at another address.
  if (atomic.width == 4) {
    compare_swap_here<std::uint32_t>(remote, compare, value, local);
  } else {
    compare_swap_here<std::uint64_t>(remote, compare, value, local);
  }
  request.call_back();
  return OPAL_SUCCESS;
}

int flush(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* /*endpoint*/) {
  flush_transfers();
  return OPAL_SUCCESS;
}

}  // namespace

void offer_one_sided(mca_btl_base_module_t& module) {
  module.btl_flags |=
      MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS | MCA_BTL_FLAGS_RDMA_FLUSH;
  module.btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND | MCA_BTL_ATOMIC_SUPPORTS_OR |
                            MCA_BTL_ATOMIC_SUPPORTS_XOR | MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP |
                            MCA_BTL_ATOMIC_SUPPORTS_32BIT | MCA_BTL_ATOMIC_SUPPORTS_GLOB;
  module.btl_registration_handle_size = sizeof(Handle);
  // Weft takes any local buffer, so osc/rdma need neither register it nor copy it through one of its own.
  module.btl_put_local_registration_threshold = SIZE_MAX;
  module.btl_get_local_registration_threshold = SIZE_MAX;
  // A long message is one get, whatever its size: Weft does the pipelining.
  module.btl_min_rdma_pipeline_size = SIZE_MAX;
  module.btl_rdma_pipeline_frag_size = SIZE_MAX;

  module.btl_register_mem = register_memory;
  module.btl_deregister_mem = deregister_memory;
  module.btl_put = copy<Action::kPut>;
  module.btl_get = copy<Action::kGet>;
  module.btl_atomic_op = atomic_post;
  module.btl_atomic_fop = atomic_fetch;
  module.btl_atomic_cswap = compare_swap;
  module.btl_flush = flush;
}

}  // namespace weft::btl
