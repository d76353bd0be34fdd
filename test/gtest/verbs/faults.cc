// The program's own definitions of some verbs, which the dynamic linker prefers to libibverbs'.
#include "verbs/faults.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#undef ibv_query_port

namespace weft::test {
namespace {

// With no version, dlsym would give the oldest.
template <class Function>
Function* real(const char* name, const char* version = "IBVERBS_1.1") {
  return reinterpret_cast<Function*>(dlvsym(RTLD_NEXT, name, version));
}

template <class Object>
Object* refuse(int error) {
  errno = error;
  return nullptr;
}

template <class Number>
void raise_to(std::atomic<Number>& record, Number value) {
  if (value > record) record = value;
}

std::atomic<decltype(ibv_context_ops::post_send)> real_post_send;
std::atomic<decltype(verbs_context::query_port)> real_query_port;

int post_send(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
  DeviceFaults& all = faults();
  int chain = 0;
  for (const ibv_send_wr* request = first; request != nullptr; request = request->next, ++chain) {
    if ((request->send_flags & IBV_SEND_INLINE) != 0 && request->num_sge != 0) {
      if (all.no_inline) return EINVAL;
      ++all.inlined;
    }
    if (const std::lock_guard lock(all.watching); all.on_request) all.on_request(pair, *request);
    if (all.one_piece && request->num_sge > 1) return EINVAL;
    if (all.no_atomics && request->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) return EINVAL;
    if ((request->send_flags & IBV_SEND_SIGNALED) != 0) ++all.signalled;
    if (request->num_sge != 0) raise_to<std::size_t>(all.longest_request, request->sg_list->length);
  }
  ++all.doorbells;
  all.requests += chain;
  raise_to(all.longest_chain, chain);
  return real_post_send.load()(pair, first, refused);
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes, std::size_t size) {
  const int error = real_query_port.load()(context, port, attributes, size);
  if (faults().longest_message != 0) attributes->max_msg_sz = faults().longest_message;
  if (faults().partitions.empty()) return error;
  attributes->link_layer = IBV_LINK_LAYER_INFINIBAND;
  attributes->lid = 17;
  attributes->pkey_tbl_len = faults().partitions.size();
  attributes->active_width = 2;   // four lanes
  attributes->active_speed = 32;  // EDR
  return error;
}

}  // namespace

DeviceFaults& faults() {
  static DeviceFaults all;
  return all;
}

}  // namespace weft::test

using namespace weft::test;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = real<decltype(ibv_open_device)>(__func__)(device);
  if (context == nullptr) return nullptr;
  real_post_send = std::exchange(context->ops.post_send, post_send);
  real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
  const int error = real<decltype(ibv_query_device)>(__func__)(context, limits);
  if (faults().no_shared_queue) limits->max_srq = limits->max_srq_wr = limits->max_srq_sge = 0;
  if (faults().one_piece) limits->max_sge = limits->max_sge_rd = 1;
  if (faults().no_atomics) limits->atomic_cap = IBV_ATOMIC_NONE;
  return error;
}

int ibv_query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* key) {
  if (faults().partitions.empty()) return real<decltype(ibv_query_pkey)>(__func__)(context, port, index, key);
  *key = htobe16(faults().partitions.at(index));
  return 0;
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* attributes) {
  if (faults().no_shared_queue) return refuse<ibv_srq>(EOPNOTSUPP);
  return real<decltype(ibv_create_srq)>(__func__)(domain, attributes);
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) {
  ibv_qp_cap& wanted = attributes->cap;
  if (faults().no_inline && wanted.max_inline_data != 0) return nullptr;  // with no errno, as bnxt_re
  if (faults().one_piece && std::max(wanted.max_send_sge, wanted.max_recv_sge) > 1) return refuse<ibv_qp>(EINVAL);
  ibv_qp* pair = real<decltype(ibv_create_qp)>(__func__)(domain, attributes);
  if (faults().no_inline) wanted.max_inline_data = 0;
  if (pair != nullptr) ++faults().queue_pairs;
  return pair;
}

int ibv_destroy_qp(ibv_qp* pair) {
  --faults().queue_pairs;
  return real<decltype(ibv_destroy_qp)>(__func__)(pair);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, std::size_t length, std::uint64_t iova, unsigned rights) {
  const int number = ++faults().registrations;
  if (number >= faults().first_refused && number <= faults().last_refused) return refuse<ibv_mr>(faults().error);
  if (length > faults().longest_registration) return refuse<ibv_mr>(ENOMEM);
  ibv_mr* region = real<decltype(ibv_reg_mr_iova2)>(__func__, "IBVERBS_1.8")(domain, address, length, iova, rights);
  if (region != nullptr) ++faults().registered;
  return region;
}

// Soft-RoCE takes no dma-buf. With TEST_DMA_BUF, it takes those of test/cuda's stand-in.
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset, std::size_t length, std::uint64_t iova, int fd,
                          int rights) {
  if (std::getenv("TEST_DMA_BUF") == nullptr) {
    return real<decltype(ibv_reg_dmabuf_mr)>(__func__, "IBVERBS_1.12")(domain, offset, length, iova, fd, rights);
  }
  std::byte* bytes = nullptr;
  if (pread(fd, static_cast<void*>(&bytes), sizeof bytes, 0) < 0) return nullptr;
  if ((offset ^ iova) % getpagesize() != 0) return refuse<ibv_mr>(EINVAL);
  return ibv_reg_mr_iova2(domain, bytes + offset, length, iova, rights);
}

int ibv_dereg_mr(ibv_mr* region) {
  --faults().registered;
  return real<decltype(ibv_dereg_mr)>(__func__)(region);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
