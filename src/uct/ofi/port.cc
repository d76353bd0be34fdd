// Every call to a provider, with what each may demand.
#include "uct/ofi/port.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "ucs/sys/random.h"
#include "ucs/sys/signal_guard.h"
#include "ucs/sys/text.h"
#include "uct/ofi/ofi.h"

namespace weft::uct::ofi {
namespace {

using Kind = Request::Kind;

using Name = std::array<std::byte, 128>;

Name padded(Bytes name) {
  Name whole{};
  std::copy_n(name.begin(), std::min(name.size(), whole.size() - 1), whole.begin());
  return whole;
}

// In the order of weft_atomic_op_t.
constexpr std::array kAtomicOps{FI_SUM, FI_BAND, FI_BOR, FI_BXOR, FI_ATOMIC_WRITE, FI_CSWAP};

uint64_t access_for(uint32_t rights) {
  uint64_t access = FI_SEND | FI_WRITE;
  if ((rights & WEFT_ACCESS_LOCAL_WRITE) != 0) access |= FI_RECV | FI_READ;
  if ((rights & (WEFT_ACCESS_REMOTE_READ | WEFT_ACCESS_REMOTE_ATOMIC)) != 0) access |= FI_REMOTE_READ;
  if ((rights & (WEFT_ACCESS_REMOTE_WRITE | WEFT_ACCESS_REMOTE_ATOMIC)) != 0) access |= FI_REMOTE_WRITE;
  return access;
}

const char* name_of(Kind kind) {
  return std::array{"a receive", "a send", "an RMA write", "an RMA read", "an atomic"}[size_t(kind)];
}

}  // namespace

void Request::set_atomic(const weft_atomic_t& wanted) {
  op = wanted.op;
  width = wanted.width;
  const std::array<uint64_t, 3> words{wanted.operand, wanted.compare, 0};
  std::memcpy(local.data(), words.data(), sizeof words);
}

uint64_t Request::old_value_in(const std::byte* local) {
  return ByteReader({local + 2 * sizeof(uint64_t), sizeof(uint64_t)}).read<uint64_t>();
}

// ---- Opening

Status Port::check(ssize_t result, const char* attempt) const {
  if (result >= 0) [[likely]]
    return Status::kOk;
  if (result == -FI_EAGAIN) return Status::kNoResource;
  if (-result >= FI_ERRNO_OFFSET) {
    return fail(Status::kSystem, "cannot %s on %s: %s", attempt, name().c_str(), fi_strerror(int(-result)));
  }
  errno = int(-result);
  const Status status = ucs::fail_errno("cannot %s on %s", attempt, name().c_str());
  if (result != -FI_ENOMEM) return status;
  return fail(Status::kNoMemory, "%s. Check the locked-memory limit (ulimit -l), and see dmesg", last_error());
}

template <class Object, class Open>
Status Port::make(Owned<Object>& owner, const char* attempt, Open open) {
  Object* object = nullptr;
  WEFT_TRY(check(open(&object), attempt));
  owner.reset(object);
  return Status::kOk;
}

Status Port::open_domain() {
  fi_info* info = offer_.info.get();
  WEFT_TRY(make(fabric_, "open the fabric", [&](auto** out) { return fi_fabric(info->fabric_attr, out, nullptr); }));
  return make(domain_, "open a domain", [&](auto** out) { return fi_domain(fabric_.get(), info, out, nullptr); });
}

Status Port::open_queue() {
  fi_cq_attr shape{};
  shape.format = FI_CQ_FORMAT_MSG;
  const auto open_with = [&](fi_wait_obj waiting) {
    shape.wait_obj = waiting;
    return make(queue_, "open a completion queue",
                [&](auto** out) { return fi_cq_open(domain_.get(), &shape, out, nullptr); });
  };
  if (failed(open_with(FI_WAIT_FD))) return open_with(FI_WAIT_NONE);
  if (fi_control(&queue_->fid, FI_GETWAIT, &descriptor_) != 0) descriptor_ = -1;
  return Status::kOk;
}

Status Port::open() {
  const ucs::SignalGuard guard(kLibraryName);
  WEFT_TRY(open_domain());
  WEFT_TRY(open_queue());
  fi_av_attr shape{};
  shape.type = offer_.info->domain_attr->av_type;
  WEFT_TRY(make(addresses_, "open an address vector",
                [&](auto** out) { return fi_av_open(domain_.get(), &shape, out, nullptr); }));
  WEFT_TRY(make(endpoint_, "open an endpoint",
                [&](auto** out) { return fi_endpoint(domain_.get(), offer_.info.get(), out, nullptr); }));
  WEFT_TRY(check(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "bind an address vector"));
  WEFT_TRY(check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "bind a completion queue"));
  if (offer_.core == "efa") {  // which aborts on an error that it cannot queue
    fi_eq_attr plain{};
    WEFT_TRY(make(events_, "open an event queue",
                  [&](auto** out) { return fi_eq_open(fabric_.get(), &plain, out, nullptr); }));
    WEFT_TRY(check(fi_ep_bind(endpoint_.get(), &events_->fid, 0), "bind an event queue"));
  }
  WEFT_TRY(check(fi_enable(endpoint_.get()), "enable an endpoint"));

  Name name{};
  size_t length = name.size() - 1;
  WEFT_TRY(check(fi_getname(&endpoint_->fid, name.data(), &length), "learn an endpoint's address"));
  while (length != 0 && name[length - 1] == std::byte{0}) --length;
  own_name_.assign(name.begin(), name.begin() + length);
  return Status::kOk;
}

bool Port::has_atomics(const Offer& offer) {
  if (!offer.has(FI_ATOMIC)) return false;
  Port port(offer);
  if (failed(port.open_domain())) return false;
  return std::ranges::all_of(kAtomicOps, [&](fi_op op) {
    const uint64_t family = op == FI_CSWAP ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC;
    fi_atomic_attr limits{};
    return fi_query_atomic(port.domain_.get(), FI_UINT32, op, &limits, family) == 0 &&
           fi_query_atomic(port.domain_.get(), FI_UINT64, op, &limits, family) == 0;
  });
}

// ---- Memory

class Port::Memory final : public DeviceMemory, public ListNode<> {
 public:
  explicit Memory(Port& port) : port_(port) {}
  ~Memory() override {
    const std::lock_guard lock(port_.mutex_);
    unlink();
    region.reset();
  }

  Owned<fid_mr> region;

 private:
  Port& port_;
};

Result<std::unique_ptr<ucs::Pinned>> Port::pin(std::byte* address, size_t length, uint32_t rights) {
  auto memory = std::make_unique<Memory>(*this);
  const size_t key_bits = 8 * std::clamp<size_t>(offer_.info->domain_attr->mr_key_size, 1, 8);
  const std::lock_guard lock(mutex_);
  if (is_shut()) return fail(Status::kSystem, "%s is out of order", name().c_str());
  fid_mr* region = nullptr;
  int result = -FI_ENOKEY;
  for (int attempt = 0; attempt < 8 && result == -FI_ENOKEY; ++attempt) {  // the key is taken
    const uint64_t key =
        offer_.demands(FI_MR_PROV_KEY) ? 0 : WEFT_TRY(ucs::random_value<uint64_t>()) >> (64 - key_bits);
    result = fi_mr_reg(domain_.get(), address, length, access_for(rights), 0, key, 0, &region, nullptr);
  }
  if (result == 0) memory->region.reset(region);
  if (result == 0 && offer_.demands(FI_MR_ENDPOINT)) {
    result = fi_mr_bind(region, &endpoint_->fid, 0);
    if (result == 0) result = fi_mr_enable(region);
  }
  if (result != 0)
    return check(result == -FI_EAGAIN ? -FI_ENOMEM : result, ("register " + ucs::format_size(length)).c_str());
  memory->local_key = reinterpret_cast<uintptr_t>(fi_mr_desc(region));
  memory->remote_key = fi_mr_key(region);
  memory->origin = offer_.demands(FI_MR_VIRT_ADDR) ? 0 : reinterpret_cast<uintptr_t>(address);
  memories_.push_back(*memory);
  return memory;
}

void Port::shut() {
  const std::lock_guard lock(mutex_);
  if (offer_.demands(FI_MR_ENDPOINT)) {  // or the endpoint would refuse to close
    for (Memory& memory : memories_) memory.region.reset();
  }
  endpoint_.reset();
  descriptor_ = -1;  // fi_trywait may reach for the endpoint
}

// ---- Peers

Result<fi_addr_t> Port::insert(Bytes name) {
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(addresses_.get(), padded(name).data(), 1, &peer, 0, nullptr) == 1) return peer;
  return fail(Status::kUnreachable, "the provider refuses the address %s", describe(name).c_str());
}

std::string Port::describe(Bytes name) const {
  std::array<char, 256> text{};
  size_t length = text.size() - 1;
  fi_av_straddr(addresses_.get(), padded(name).data(), text.data(), &length);
  return ucs::printable(text.data());
}

std::optional<ucs::IpAddress> Port::ip_in(Bytes name) const {
  alignas(sockaddr_storage) const Name whole = padded(name);
  return offer_.ip_in(whole.data());
}

// ---- Requests

template <class Call>
Status Port::submit(const char* attempt, Call call) {
  if (is_shut()) [[unlikely]]
    return Status::kNoResource;
  return check(call(), attempt);
}

Status Port::inject(Bytes packet, fi_addr_t peer) {
  return submit("send", [&] { return fi_inject(endpoint_.get(), packet.data(), packet.size(), peer); });
}

// A write completes at its target, as nothing else would tell a flush, and no order is assumed.
Status Port::post(Request& request) {
  if (request.kind == Kind::kAtomic) return submit("post an atomic", [&] { return post_atomic(request); });
  fid_ep* endpoint = endpoint_.get();
  const iovec local{request.local.data(), request.local.size()};
  void* descriptor = reinterpret_cast<void*>(request.local_key);  // NOLINT(performance-no-int-to-ptr)
  fi_context2* context = &request;
  if (request.kind == Kind::kReceive || request.kind == Kind::kSend) {
    const fi_msg message{&local, &descriptor, 1, request.peer, context, 0};
    return request.kind == Kind::kSend
               ? submit("send", [&] { return fi_sendmsg(endpoint, &message, FI_COMPLETION | FI_INJECT_COMPLETE); })
               : submit("post a receive", [&] { return fi_recvmsg(endpoint, &message, FI_COMPLETION); });
  }
  const fi_rma_iov remote{request.remote.address, local.iov_len, request.remote.key};
  const fi_msg_rma message{&local, &descriptor, 1, request.peer, &remote, 1, context, 0};
  return request.kind == Kind::kWrite
             ? submit("write", [&] { return fi_writemsg(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE); })
             : submit("read", [&] { return fi_readmsg(endpoint, &message, FI_COMPLETION); });
}

// It always fetches, so that its completion proves it done. On cxi, only delivery-complete shows it to the target's
// CPU.
ssize_t Port::post_atomic(Request& request) {
  const auto word = [&](size_t index) { return fi_ioc{request.local.data() + index * sizeof(uint64_t), 1}; };
  const fi_ioc operand = word(0);
  const fi_ioc compare = word(1);
  fi_ioc old = word(2);
  void* descriptor = reinterpret_cast<void*>(request.local_key);  // NOLINT(performance-no-int-to-ptr)
  const fi_rma_ioc remote{request.remote.address, 1, request.remote.key};
  const fi_msg_atomic message{&operand,
                              &descriptor,
                              1,
                              request.peer,
                              &remote,
                              1,
                              request.width == 8 ? FI_UINT64 : FI_UINT32,
                              kAtomicOps[request.op],
                              static_cast<fi_context2*>(&request),
                              0};
  constexpr uint64_t kFlags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
  if (message.op != FI_CSWAP) return fi_fetch_atomicmsg(endpoint_.get(), &message, &old, &descriptor, 1, kFlags);
  return fi_compare_atomicmsg(endpoint_.get(), &message, &compare, &descriptor, 1, &old, &descriptor, 1, kFlags);
}

// ---- Completions

size_t Port::poll(const Handler& handler) {
  std::array<fi_cq_msg_entry, 16> entries;
  const ssize_t count = is_shut() ? 0 : fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (count <= 0) return count == -FI_EAVAIL ? take_error(handler) : 0;
  for (const fi_cq_msg_entry& entry : std::span(entries).first(count)) {
    if (auto* context = static_cast<fi_context2*>(entry.op_context)) {
      handler(static_cast<Request&>(*context), entry.len, Status::kOk);
    }
  }
  return count;
}

// One without a context is for an inject. Its link finds out that the packet is missing.
size_t Port::take_error(const Handler& handler) {
  fi_cq_err_entry entry{};
  if (fi_cq_readerr(queue_.get(), &entry, 0) != 1) return 0;
  if (entry.op_context == nullptr) return 1;
  auto& request = static_cast<Request&>(*static_cast<fi_context2*>(entry.op_context));
  const int error = std::abs(entry.err);
  const bool is_refusal = request.kind > Kind::kSend &&
                          (error == FI_EACCES || error == FI_EKEYREJECTED || error == FI_ENOKEY || error == FI_EINVAL);
  const char* cause = "the peer's process has ended, or the network between has failed";
  if (request.kind > Kind::kSend)
    cause = "the key was released, the peer's process has ended, or the network has failed";
  if (is_refusal) cause = "the key was released, or does not allow the access";
  std::array<char, 128> space{};
  const char* detail = fi_cq_strerror(queue_.get(), entry.prov_errno, entry.err_data, space.data(), space.size());
  handler(request, 0,
          fail(is_refusal ? Status::kAccess : Status::kPeerLost,
               "%s ended with \"%s\" (the provider says: %s). Most likely %s", name_of(request.kind),
               fi_strerror(error), detail != nullptr ? detail : "nothing", cause));
  return 1;
}

bool Port::arm() {
  fid* queue = &queue_->fid;
  return descriptor_ >= 0 && fi_trywait(fabric_.get(), &queue, 1) == 0;
}

}  // namespace weft::uct::ofi
