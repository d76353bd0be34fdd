// The program's own definitions of some verbs, which the dynamic linker prefers to libibverbs'.
#include "verbs/faults.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <string_view>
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
std::atomic<decltype(ibv_context_ops::post_recv)> real_post_recv;
std::atomic<decltype(ibv_context_ops::post_srq_recv)> real_post_srq_recv;
std::atomic<decltype(ibv_context_ops::poll_cq)> real_poll_cq;
std::atomic<decltype(verbs_context::query_port)> real_query_port;

// The pipe stands for the context's descriptor until a port is queried, as queues need the real one.
struct StagedEvents {
  ibv_context* context;
  int real_descriptor;
  std::array<int, 2> pipe;
};
std::vector<StagedEvents> staged_events;  // the latest first

const StagedEvents& events_of(ibv_context* context) {
  return *std::ranges::find(staged_events, context, &StagedEvents::context);
}

bool is_refused(std::string_view function) {
  const char* refused = faults().refused_call;
  if (refused == nullptr || function != refused || faults().good_calls-- > 0) return false;
  errno = EIO;
  return true;
}

// Gives Soft-RoCE the route that it needs, to its own first routable GID.
void reroute(ibv_context* context, ibv_ah_attr& route) {
  if (faults().on_route) faults().on_route(route);
  if (faults().partitions.empty()) return;
  route = {.grh = {.dgid = {}, .flow_label = 0, .sgid_index = 1, .hop_limit = 1, .traffic_class = 0},
           .dlid = 0,
           .sl = 0,
           .src_path_bits = 0,
           .static_rate = 0,
           .is_global = 1,
           .port_num = route.port_num};
  real<decltype(ibv_query_gid)>("ibv_query_gid")(context, route.port_num, 1, &route.grh.dgid);
}

int post_recv(ibv_qp* pair, ibv_recv_wr* first, ibv_recv_wr** refused) {
  *refused = first;
  return is_refused("ibv_post_recv") ? EIO : real_post_recv.load()(pair, first, refused);
}

int post_srq_recv(ibv_srq* queue, ibv_recv_wr* first, ibv_recv_wr** refused) {
  *refused = first;
  return is_refused("ibv_post_srq_recv") ? EIO : real_post_srq_recv.load()(queue, first, refused);
}

int poll_cq(ibv_cq* queue, int most, ibv_wc* completions) {
  const int count = faults().holds_completions ? 0 : real_poll_cq.load()(queue, most, completions);
  for (ibv_wc* each = completions; each < completions + count; ++each) {
    if (each->status == IBV_WC_SUCCESS && each->opcode >= IBV_WC_RDMA_READ && each->opcode <= IBV_WC_FETCH_ADD) {
      each->status = faults().next_status.exchange(IBV_WC_SUCCESS);
    } else if (each->status == IBV_WC_SUCCESS && each->opcode == IBV_WC_RECV) {
      each->status = faults().next_receive_status.exchange(IBV_WC_SUCCESS);
    }
  }
  return count;
}

int post_send(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
  DeviceFaults& all = faults();
  if (is_refused("ibv_post_send")) return EIO;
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
  if (is_refused("ibv_query_port")) return EIO;
  if (faults().has_staged_events) context->async_fd = events_of(context).real_descriptor;
  const int error = real_query_port.load()(context, port, attributes, size);
  if (faults().longest_message != 0) attributes->max_msg_sz = faults().longest_message;
  if (faults().partitions.empty()) return error;
  attributes->link_layer = IBV_LINK_LAYER_INFINIBAND;
  attributes->lid = faults().lid;
  attributes->flags = faults().needs_global_route ? IBV_QPF_GRH_REQUIRED : 0;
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

void raise_event(ibv_event_type type) {
  const ibv_async_event event = {.element = {.port_num = 1}, .event_type = type};
  for (const StagedEvents& each : staged_events) {
    if (write(each.pipe[1], &event, sizeof event) < 0) std::abort();
  }
}

}  // namespace weft::test

using namespace weft::test;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ibv_fork_status ibv_is_fork_initialized() {
  if (faults().no_fork_safety) return IBV_FORK_DISABLED;
  return real<decltype(ibv_is_fork_initialized)>(__func__, "IBVERBS_1.13")();
}

int ibv_fork_init() { return faults().no_fork_safety ? EINVAL : real<decltype(ibv_fork_init)>(__func__)(); }

ibv_device** ibv_get_device_list(int* count) {
  if (is_refused(__func__)) return nullptr;
  ibv_device** list = real<decltype(ibv_get_device_list)>(__func__)(count);
  if (faults().no_device) *count = 0;
  for (int i = 0; faults().is_iwarp && i < *count; ++i) list[i]->transport_type = IBV_TRANSPORT_IWARP;
  if (faults().copies_of_device == 0) return list;
  *count = faults().copies_of_device;
  auto** copies = static_cast<ibv_device**>(std::calloc(*count + 1, sizeof(void*)));
  std::fill_n(copies, *count, *list);
  real<decltype(ibv_free_device_list)>("ibv_free_device_list")(list);
  return copies;
}

void ibv_free_device_list(ibv_device** list) {
  if (faults().copies_of_device != 0) return std::free(static_cast<void*>(list));
  real<decltype(ibv_free_device_list)>(__func__)(list);
}

ibv_context* ibv_open_device(ibv_device* device) {
  if (is_refused(__func__)) return nullptr;
  ibv_context* context = real<decltype(ibv_open_device)>(__func__)(device);
  if (context == nullptr) return nullptr;
  real_post_send = std::exchange(context->ops.post_send, post_send);
  real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
  real_post_recv = std::exchange(context->ops.post_recv, post_recv);
  real_post_srq_recv = std::exchange(context->ops.post_srq_recv, post_srq_recv);
  real_poll_cq = std::exchange(context->ops.poll_cq, poll_cq);
  if (std::array<int, 2> ends{}; faults().has_staged_events && pipe2(ends.data(), O_CLOEXEC) == 0) {
    staged_events.insert(staged_events.begin(), {context, std::exchange(context->async_fd, ends[0]), ends});
  }
  return context;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (!faults().has_staged_events) return real<decltype(ibv_get_async_event)>(__func__)(context, event);
  return read(events_of(context).pipe[0], event, sizeof *event) > 0 ? 0 : -1;
}

void ibv_ack_async_event(ibv_async_event* event) {
  if (!faults().has_staged_events) real<decltype(ibv_ack_async_event)>(__func__)(event);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
  if (is_refused(__func__)) return EIO;
  const int error = real<decltype(ibv_query_device)>(__func__)(context, limits);
  if (faults().longest_completion_queue != 0) limits->max_cqe = faults().longest_completion_queue;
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

int ibv_query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid) {
  if (is_refused(__func__)) return -1;
  const int error = real<decltype(ibv_query_gid)>(__func__)(context, port, index, gid);
  if (!faults().partitions.empty() && index == 0) gid->global.interface_id = htobe64(faults().lid);
  return error;
}

// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*,readability-identifier-naming): ibv_query_gid_ex calls it
int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port, std::uint32_t index, ibv_gid_entry* entry,
                      std::uint32_t flags, std::size_t size) {
  if (is_refused("ibv_query_gid_ex")) return EIO;
  if (faults().gids.empty()) {
    return real<decltype(_ibv_query_gid_ex)>(__func__, "IBVERBS_1.11")(context, port, index, entry, flags, size);
  }
  if (index >= faults().gids.size()) return ENODATA;
  *entry = faults().gids[index];
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return is_refused(__func__) ? nullptr : real<decltype(ibv_alloc_pd)>(__func__)(context);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return is_refused(__func__) ? nullptr : real<decltype(ibv_create_comp_channel)>(__func__, "IBVERBS_1.0")(context);
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel, int vector) {
  if (is_refused(__func__)) return nullptr;
  return real<decltype(ibv_create_cq)>(__func__)(context, entries, owner, channel, vector);
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* given) {
  if (is_refused(__func__)) return nullptr;
  ibv_ah_attr route = *given;
  reroute(domain->context, route);
  return real<decltype(ibv_create_ah)>(__func__)(domain, &route);
}

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* given, int mask) {
  if (mask != IBV_QP_STATE || given->qp_state == IBV_QPS_RTR) {  // stopping one is never refused
    if (is_refused(__func__)) return EIO;
  }
  ibv_qp_attr attributes = *given;
  if ((mask & IBV_QP_AV) != 0) reroute(pair->context, attributes.ah_attr);
  if ((mask & IBV_QP_TIMEOUT) != 0 && faults().on_timeout) faults().on_timeout(attributes);
  if ((mask & IBV_QP_PKEY_INDEX) != 0 && !faults().partitions.empty()) {
    faults().partition_index = std::exchange(attributes.pkey_index, 0);
  }
  return real<decltype(ibv_modify_qp)>(__func__)(pair, &attributes, mask);
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* attributes) {
  if (is_refused(__func__)) return nullptr;
  if (faults().no_shared_queue) return refuse<ibv_srq>(EOPNOTSUPP);
  return real<decltype(ibv_create_srq)>(__func__)(domain, attributes);
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) {
  if (is_refused(__func__)) return nullptr;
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
