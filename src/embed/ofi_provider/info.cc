// What the provider claims, and how that is fitted to an application's hints.
#include "info.h"

#include <strings.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

#include "failure.h"

namespace weft::ofi {
namespace {

constexpr uint64_t kMessages = FI_MSG | FI_TAGGED;
constexpr uint64_t kMemory = FI_RMA | FI_ATOMIC;
constexpr uint64_t kMessageDirections = FI_SEND | FI_RECV;
constexpr uint64_t kMemoryDirections = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t kReach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr uint64_t kTransmitCaps = kMessages | kMemory | FI_SEND | FI_READ | FI_WRITE | FI_HMEM;
constexpr uint64_t kReceiveCaps = kMessages | kMemory | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV |
                                  FI_MULTI_RECV | FI_SOURCE | FI_HMEM;
constexpr uint64_t kCaps = kTransmitCaps | kReceiveCaps | kReach;
constexpr uint64_t kDefaultCaps = kCaps & ~FI_HMEM;  // which has each buffer looked up

constexpr uint64_t kOrder =
    FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

// The two modes from before libfabric 1.5, whose names are deprecated.
constexpr int kBasicMode = 1;
constexpr int kScalableMode = 2;
// With all three, a region can be registered with an RDMA device.
constexpr int kUsefulModes = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

constexpr uint32_t kProtocol = FI_PROV_SPECIFIC | 0x57454654;  // "WEFT"
constexpr uint64_t kUnstructuredTag = 0xaaaaaaaaaaaaaaaa;
constexpr size_t kMany = 1 << 20;  // for what only memory limits

constexpr fi_tx_attr kTransmit = {.caps = kTransmitCaps,
                                  .msg_order = kOrder,
                                  .inject_size = kInjectSize,
                                  .size = kQueueSize,
                                  .iov_limit = kIovLimit,
                                  .rma_iov_limit = 1};

constexpr fi_rx_attr kReceive = {.caps = kReceiveCaps, .msg_order = kOrder, .size = kMany, .iov_limit = kIovLimit};

// The order sizes hold for what kOrder orders: atomics, of any size.
constexpr fi_ep_attr kEndpoint = {.type = FI_EP_RDM,
                                  .protocol = kProtocol,
                                  .protocol_version = 1,
                                  .max_msg_size = PTRDIFF_MAX,
                                  .max_order_raw_size = SIZE_MAX,
                                  .max_order_war_size = SIZE_MAX,
                                  .max_order_waw_size = SIZE_MAX,
                                  .mem_tag_format = kUnstructuredTag,
                                  .tx_ctx_cnt = 1,
                                  .rx_ctx_cnt = 1};

constexpr fi_domain_attr kDomain = {.threading = FI_THREAD_SAFE,
                                    .control_progress = FI_PROGRESS_AUTO,
                                    .data_progress = FI_PROGRESS_MANUAL,
                                    .resource_mgmt = FI_RM_ENABLED,
                                    .av_type = FI_AV_TABLE,
                                    .mr_key_size = sizeof(uint64_t),
                                    .cq_data_size = sizeof(uint64_t),
                                    .cq_cnt = 1024,
                                    .ep_cnt = 1024,
                                    .tx_ctx_cnt = 1024,
                                    .rx_ctx_cnt = 1024,
                                    .max_ep_tx_ctx = 1,
                                    .max_ep_rx_ctx = 1,
                                    .cntr_cnt = 1024,
                                    .mr_iov_limit = 1,
                                    .caps = kReach,
                                    .max_err_data = kErrorTextSize,
                                    .mr_cnt = kMany};

// ---- Checking

void offered(bool condition, const char* reason) { require(condition, FI_ENODATA, reason); }

void at_most(const char* field, size_t wanted, size_t limit) {
  if (wanted <= limit) return;
  throw Failure(FI_ENODATA,
                std::string(field) + " is " + std::to_string(wanted) + ", and the limit is " + std::to_string(limit));
}

void among(const char* field, uint64_t wanted, uint64_t supported, fi_type type) {
  const uint64_t missing = wanted & ~supported;
  if (missing == 0) return;
  std::array<char, 256> names{};
  fi_tostr_r(names.data(), names.size(), &missing, type);
  throw Failure(FI_ENODATA, std::string(field) + " asks for what is not supported: " + names.data());
}

bool names_weft(const char* name) { return name == nullptr || strcasecmp(name, kName) == 0; }

void check(const fi_tx_attr& wanted) {
  among("tx_attr->caps", wanted.caps, kCaps, FI_TYPE_CAPS);
  among("tx_attr->op_flags", wanted.op_flags, kTransmitFlags, FI_TYPE_OP_FLAGS);
  among("tx_attr->msg_order", wanted.msg_order, kOrder, FI_TYPE_MSG_ORDER);
  offered(wanted.comp_order == 0, "tx_attr->comp_order is set, but operations complete in any order");
  at_most("tx_attr->inject_size", wanted.inject_size, kTransmit.inject_size);
  at_most("tx_attr->size", wanted.size, kTransmit.size);
  at_most("tx_attr->iov_limit", wanted.iov_limit, kTransmit.iov_limit);
  at_most("tx_attr->rma_iov_limit", wanted.rma_iov_limit, kTransmit.rma_iov_limit);
}

void check(const fi_rx_attr& wanted) {
  among("rx_attr->caps", wanted.caps, kCaps, FI_TYPE_CAPS);
  among("rx_attr->op_flags", wanted.op_flags, kReceiveFlags, FI_TYPE_OP_FLAGS);
  among("rx_attr->msg_order", wanted.msg_order, kOrder, FI_TYPE_MSG_ORDER);
  offered(wanted.comp_order == 0, "rx_attr->comp_order is set, but receives complete in any order");
  at_most("rx_attr->size", wanted.size, kReceive.size);
  at_most("rx_attr->iov_limit", wanted.iov_limit, kReceive.iov_limit);
}

void check(const fi_ep_attr& wanted) {
  // Offering another type would make ofi_rxm or ofi_rxd layer itself on top.
  offered(wanted.type == FI_EP_UNSPEC || wanted.type == FI_EP_RDM, "ep_attr->type is not FI_EP_RDM");
  offered(wanted.protocol == FI_PROTO_UNSPEC || wanted.protocol == kProtocol, "ep_attr->protocol is another's");
  at_most("ep_attr->protocol_version", wanted.protocol_version, kEndpoint.protocol_version);
  at_most("ep_attr->max_msg_size", wanted.max_msg_size, kEndpoint.max_msg_size);
  at_most("ep_attr->tx_ctx_cnt", wanted.tx_ctx_cnt, 1);
  at_most("ep_attr->rx_ctx_cnt", wanted.rx_ctx_cnt, 1);
  at_most("ep_attr->auth_key_size", wanted.auth_key_size, 0);
}

void check(const fi_domain_attr& wanted) {
  offered(names_weft(wanted.name), "domain_attr->name is another's");
  offered(wanted.data_progress != FI_PROGRESS_AUTO, "domain_attr->data_progress is automatic, and Weft's is manual");
  among("domain_attr->caps", wanted.caps, kDomain.caps, FI_TYPE_CAPS);
  at_most("domain_attr->mr_key_size", wanted.mr_key_size, kDomain.mr_key_size);
  at_most("domain_attr->cq_data_size", wanted.cq_data_size, kDomain.cq_data_size);
  at_most("domain_attr->cq_cnt", wanted.cq_cnt, kDomain.cq_cnt);
  at_most("domain_attr->ep_cnt", wanted.ep_cnt, kDomain.ep_cnt);
  at_most("domain_attr->tx_ctx_cnt", wanted.tx_ctx_cnt, kDomain.tx_ctx_cnt);
  at_most("domain_attr->rx_ctx_cnt", wanted.rx_ctx_cnt, kDomain.rx_ctx_cnt);
  at_most("domain_attr->max_ep_tx_ctx", wanted.max_ep_tx_ctx, 1);
  at_most("domain_attr->max_ep_rx_ctx", wanted.max_ep_rx_ctx, 1);
  at_most("domain_attr->max_ep_stx_ctx", wanted.max_ep_stx_ctx, 0);
  at_most("domain_attr->max_ep_srx_ctx", wanted.max_ep_srx_ctx, 0);
  at_most("domain_attr->cntr_cnt", wanted.cntr_cnt, kDomain.cntr_cnt);
  at_most("domain_attr->mr_iov_limit", wanted.mr_iov_limit, kDomain.mr_iov_limit);
  at_most("domain_attr->auth_key_size", wanted.auth_key_size, 0);
  at_most("domain_attr->mr_cnt", wanted.mr_cnt, kDomain.mr_cnt);
}

// ---- Answering

// fi_freeinfo frees it.
template <class Byte>
Byte* copy_of(const Byte* data, size_t length) {
  void* copy = std::malloc(length);
  if (copy == nullptr) throw std::bad_alloc();
  return static_cast<Byte*>(std::memcpy(copy, data, length));
}

template <class Value>
void prefer(Value& granted, Value wanted) {
  if (wanted != Value{}) granted = wanted;
}

void fit(fi_domain_attr& domain, const fi_domain_attr& wanted, uint64_t caps) {
  prefer(domain.threading, wanted.threading);
  prefer(domain.control_progress, wanted.control_progress);
  prefer(domain.av_type, wanted.av_type);
  if (wanted.mr_mode == kBasicMode || wanted.mr_mode == kScalableMode) {
    domain.mr_mode = wanted.mr_mode;
  } else if ((caps & kMemory) != 0) {
    domain.mr_mode = wanted.mr_mode & kUsefulModes;
  }
  if ((caps & FI_HMEM) != 0) domain.mr_mode |= wanted.mr_mode & FI_MR_HMEM;
}

void fit(fi_info& info, const fi_info& hints) {
  info.caps = granted_caps(hints.caps);
  info.tx_attr->caps &= info.caps;
  info.rx_attr->caps &= info.caps;
  if (hints.tx_attr != nullptr) info.tx_attr->op_flags = hints.tx_attr->op_flags;
  if (hints.rx_attr != nullptr) info.rx_attr->op_flags = hints.rx_attr->op_flags;
  if (hints.ep_attr != nullptr) prefer(info.ep_attr->mem_tag_format, hints.ep_attr->mem_tag_format);
  if (hints.domain_attr != nullptr) fit(*info.domain_attr, *hints.domain_attr, info.caps);
  if (hints.dest_addr != nullptr) {
    info.dest_addr = copy_of(hints.dest_addr, hints.dest_addrlen);
    info.dest_addrlen = hints.dest_addrlen;
  }
}

// With no hints this is all that the provider can do but FI_HMEM: MPICH asks that way first, and then asks for what it
// was told.
fi_info* describe(const fi_info* hints) {
  std::unique_ptr<fi_info, decltype(&fi_freeinfo)> info(fi_allocinfo(), fi_freeinfo);
  if (!info) throw std::bad_alloc();
  *info->tx_attr = kTransmit;
  *info->rx_attr = kReceive;
  *info->ep_attr = kEndpoint;
  *info->domain_attr = kDomain;
  info->domain_attr->name = copy_of(kName, std::strlen(kName) + 1);
  info->fabric_attr->name = copy_of(kName, std::strlen(kName) + 1);
  fit(*info, hints != nullptr ? *hints : fi_info{});
  return info.release();
}

}  // namespace

int memory_mode_bits(int mode) { return mode == kBasicMode ? kUsefulModes : mode & kUsefulModes; }

uint64_t granted_caps(uint64_t wanted) {
  if (wanted == 0) return kDefaultCaps;
  uint64_t caps = wanted | kReach;
  if ((caps & (kMessages | kMemory)) == 0) caps |= kMessages | kMemory;
  if ((caps & kMessages) != 0 && (caps & kMessageDirections) == 0) caps |= kMessageDirections;
  if ((caps & kMemory) != 0 && (caps & kMemoryDirections) == 0) caps |= kMemoryDirections;
  return caps;
}

void check_offered(const fi_info& wanted) {
  if (wanted.ep_attr != nullptr) check(*wanted.ep_attr);
  among("caps", wanted.caps, kCaps, FI_TYPE_CAPS);
  offered(wanted.addr_format == FI_FORMAT_UNSPEC, "addr_format is not FI_FORMAT_UNSPEC");
  offered(wanted.src_addr == nullptr, "src_addr is set, but an endpoint chooses its own address");
  uint64_t id = 0;
  offered(wanted.dest_addr == nullptr || weft_address_worker_id(wanted.dest_addr, wanted.dest_addrlen, &id) == WEFT_OK,
          "dest_addr is not an address of Weft's");
  offered(wanted.fabric_attr == nullptr || names_weft(wanted.fabric_attr->name), "fabric_attr->name is another's");
  if (wanted.tx_attr != nullptr) check(*wanted.tx_attr);
  if (wanted.rx_attr != nullptr) check(*wanted.rx_attr);
  if (wanted.domain_attr != nullptr) check(*wanted.domain_attr);
}

int get_info(uint32_t version, const char* node, const char* service, uint64_t /*flags*/, const fi_info* hints,
             fi_info** info) {
  *info = nullptr;
  try {
    offered(version >= FI_VERSION(1, 5), "the API version is older than 1.5");
    offered(node == nullptr && service == nullptr, "a node or service is named, but addresses come from fi_getname");
    if (hints != nullptr) check_offered(*hints);
    *info = describe(hints);
    return 0;
  } catch (const Failure& unmet) {
    log_info(unmet.what());  // No warning: the hints may well be meant for another provider.
    return -unmet.code;
  } catch (...) {
    return caught();
  }
}

}  // namespace weft::ofi
