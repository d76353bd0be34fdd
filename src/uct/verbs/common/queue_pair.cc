// The attributes that each state of a queue pair requires, as ibv_modify_qp(3) lists them.
#include "uct/verbs/common/queue_pair.h"

#include <algorithm>
#include <cmath>

#include "ucs/sys/random.h"

namespace weft::uct::verbs {
namespace {

// With its headers, a request of this size fills three of mlx5's 64-byte blocks.
constexpr uint32_t kWantedInline = 156;

constexpr uint32_t kSequenceMask = (1 << 24) - 1;
constexpr int kMostReads = 16;

// Soft-RoCE takes 7 for "for ever", and would never report a dead peer.
constexpr uint8_t kRetries = 6;

// A receiver with no buffer posted is asked again every 0.12 ms, for ever: being slow or stopped is not being dead.
constexpr uint8_t kNotReadyPause = 7;
constexpr uint8_t kNotReadyRetries = 7;

// The device waits 4.096 us times 2 to this power. Zero would be for ever.
uint8_t timeout_code(Duration timeout) {
  return uint8_t(std::clamp(std::round(std::log2(std::max(ucs::to_seconds(timeout) / 4.096e-6, 1.0))), 1.0, 31.0));
}

Status modify(ibv_qp* pair, ibv_qp_attr& attributes, ibv_qp_state state, int mask, const char* attempt,
              const Port& port) {
  attributes.qp_state = state;
  const int error = ibv_modify_qp(pair, &attributes, IBV_QP_STATE | mask);
  return error == 0 ? Status::kOk : refused(error, attempt, port.name());
}

Status bind_to(const Port& port, ibv_qp* pair, ibv_qp_attr& attributes, int mask) {
  attributes.port_num = port.number();
  attributes.pkey_index = port.partition_index();
  return modify(pair, attributes, IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | mask, "bind a queue pair", port);
}

}  // namespace

// No attribute says how much a device takes inline, and some refuse a queue pair that asks for more.
Result<QueuePair> QueuePair::create(const Port& port, const Shape& shape) {
  for (uint32_t max_inline = kWantedInline;; max_inline = max_inline > 32 ? max_inline / 2 : 0) {
    ibv_qp_init_attr attributes{};
    attributes.qp_type = shape.type;
    attributes.send_cq = attributes.recv_cq = shape.completions;
    attributes.srq = shape.shared_receives;
    attributes.cap = {.max_send_wr = shape.sends,
                      .max_recv_wr = shape.receives,
                      .max_send_sge = 1,
                      .max_recv_sge = shape.receives != 0 ? 1U : 0U,
                      .max_inline_data = max_inline};
    errno = EINVAL;  // bnxt_re refuses without setting it
    ibv_qp* pair = ibv_create_qp(port.device().domain(), &attributes);
    if (pair != nullptr) return QueuePair{Owned<ibv_qp>(pair), attributes.cap.max_inline_data};
    if (errno != EINVAL || max_inline == 0) return refused(errno, "create a queue pair", port.name());
  }
}

Status QueuePair::start_datagrams(const Port& port) const {
  ibv_qp_attr attributes{};
  attributes.qkey = kDatagramKey;
  WEFT_TRY(bind_to(port, handle.get(), attributes, IBV_QP_QKEY));
  WEFT_TRY(modify(handle.get(), attributes, IBV_QPS_RTR, 0, "start a queue pair", port));
  return modify(handle.get(), attributes, IBV_QPS_RTS, IBV_QP_SQ_PSN, "start a queue pair", port);
}

// A random first sequence keeps out the packets of an earlier queue pair that had the same number.
Result<QueuePair::Terms> QueuePair::terms(const Port& port) const {
  return Terms{handle->qp_num, WEFT_TRY(ucs::random_value<uint32_t>()) & kSequenceMask,
               uint32_t(std::min(port.device().limits().max_qp_rd_atom, kMostReads))};
}

Status QueuePair::connect(const Port& port, const Location& peer, const Terms& own, const Terms& peers,
                          Duration timeout) const {
  ibv_qp_attr attributes{};
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  if (port.device().has_atomics()) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  WEFT_TRY(bind_to(port, handle.get(), attributes, IBV_QP_ACCESS_FLAGS));

  attributes.ah_attr = port.route_to(peer);
  attributes.path_mtu = std::min(port.location().mtu, peer.mtu);
  attributes.dest_qp_num = peers.number;
  attributes.rq_psn = peers.first_sequence & kSequenceMask;
  attributes.max_dest_rd_atomic = own.reads;
  attributes.min_rnr_timer = kNotReadyPause;
  WEFT_TRY(modify(
      handle.get(), attributes, IBV_QPS_RTR,
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
      ("connect a queue pair to " + peer.text()).c_str(), port));

  attributes.sq_psn = own.first_sequence;
  attributes.timeout = timeout_code(timeout);
  attributes.retry_cnt = kRetries;
  attributes.rnr_retry = kNotReadyRetries;
  attributes.max_rd_atomic = std::min<uint32_t>(peers.reads, port.device().limits().max_qp_init_rd_atom);
  return modify(handle.get(), attributes, IBV_QPS_RTS,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
                "start a queue pair", port);
}

void QueuePair::move_to(ibv_qp_state state) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  ibv_modify_qp(handle.get(), &attributes, IBV_QP_STATE);  // it fails only on a device that has itself stopped
}

}  // namespace weft::uct::verbs
