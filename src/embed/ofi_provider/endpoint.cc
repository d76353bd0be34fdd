// An RDM endpoint: one Weft worker, its lanes to peers, and the start and end of every operation.
#include "endpoint.h"

#include <algorithm>
#include <cstring>

#include "atomic.h"
#include "message.h"
#include "rma.h"

namespace weft::ofi {
namespace {

int get_name(fid_t handle, void* buffer, size_t* length) {
  Endpoint& endpoint = Endpoint::of(handle);
  return static_cast<int>(endpoint.enter([&] {
    Address address{};
    size_t used = address.size();
    require_ok(weft_worker_address(endpoint.worker(), address.data(), &used));
    const size_t room = std::exchange(*length, address.size());
    if (buffer != nullptr) std::memcpy(buffer, address.data(), std::min(room, address.size()));
    return room < address.size() ? -FI_ETOOSMALL : 0;
  }));
}

int get_option(fid_t handle, int level, int name, void* value, size_t* length) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
  if (std::exchange(*length, sizeof(size_t)) < sizeof(size_t)) return -FI_ETOOSMALL;
  const std::lock_guard lock(Endpoint::of(handle).domain->mutex);
  *static_cast<size_t*>(value) = Endpoint::of(handle).min_multi_receive;
  return 0;
}

int set_option(fid_t handle, int level, int name, const void* value, size_t length) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
  if (length != sizeof(size_t)) return -FI_EINVAL;
  const std::lock_guard lock(Endpoint::of(handle).domain->mutex);
  Endpoint::of(handle).min_multi_receive = *static_cast<const size_t*>(value);
  return 0;
}

void on_failure(void* /*arg*/, weft_endpoint_t* connection, weft_status_t status, const char* message) {
  if (Lane* lane = Lane::of(connection)) lane->on_failure(status, message);
}

fi_ops_ep table = {
    .size = sizeof table,
    .cancel = cancel_receive,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = kUnsupported,
    .rx_ctx = kUnsupported,
    .rx_size_left = kUnsupported,
    .tx_size_left = kUnsupported,
};

fi_ops_cm connection_table = {
    .size = sizeof connection_table,
    .setname = kUnsupported,
    .getname = get_name,
    .getpeer = kUnsupported,
    .connect = kUnsupported,
    .listen = kUnsupported,
    .accept = kUnsupported,
    .reject = kUnsupported,
    .shutdown = kUnsupported,
    .join = kUnsupported,
};

}  // namespace

// ---- Setting up

Endpoint::Endpoint(Domain& owner, const fi_info& info, void* context)
    : Object(FI_CLASS_EP, context), domain(use(owner)), caps(granted_caps(info.caps)) {
  check_offered(info);
  if (info.tx_attr != nullptr) transmitting.flags = info.tx_attr->op_flags;
  if (info.rx_attr != nullptr) receiving.flags = info.rx_attr->op_flags;
  ops = &table;
  cm = &connection_table;
  msg = &untagged_table;
  tagged = &tagged_table;
  rma = &rma_table;
  atomic = &atomic_table;

  const weft_worker_params_t params = {
      .size = sizeof params, .thread_mode = WEFT_THREAD_SERIALIZED, .on_error = on_failure};
  weft_worker_t* created = nullptr;
  require_started(weft_worker_create(owner.context(), &params, &created));
  worker_.reset(created);
  weft_worker_attr_t attr = {.size = sizeof attr};
  require_ok(weft_worker_query(created, &attr));
  descriptor_ = attr.fd;
  require_ok(weft_worker_set_handler(created, kAtomicRequest, on_atomic_request, this));
  require_ok(weft_worker_set_handler(created, kAtomicAnswer, on_atomic_answer, this));
  require_ok(weft_worker_set_handler(created, kRemoteData, on_remote_data, this));
}

// What is under way ends with no trace: it is not counted, and its entries leave the queues with the pool.
Endpoint::~Endpoint() {
  const std::lock_guard lock(domain->mutex);
  const auto deadline = std::chrono::steady_clock::now() + Lane::kTimeForInjected;
  // NOLINTNEXTLINE(modernize-loop-convert): waiting progresses, which may add a lane
  for (size_t peer = 0; peer < lanes_[Lane::kMessages].size(); ++peer) {
    if (Lane* lane = lanes_[Lane::kMessages][peer].get()) lane->await_injected(deadline);
  }
  for (Side* side : {&transmitting, &receiving}) {
    if (side->queue) side->queue->detach(*this);
  }
  for (const Use<Counter>& counter : counters_) {
    if (counter) counter->detach(*this);
  }
  if (addresses_) std::erase(addresses_->endpoints, this);
  for (Operation& operation : operations_) operation.counter = nullptr;
  receiving.is_ready = is_armed_ = false;
  worker_.reset();
  operations_.clear();
}

int Endpoint::bind(fid_t other, uint64_t flags) {
  const std::lock_guard lock(domain->mutex);
  require(!is_enabled_, FI_EOPBADSTATE, "an endpoint cannot be bound once it is enabled");
  const auto is_ours = [&](const auto* object) { return object != nullptr && object->domain == domain; };
  if (auto* queue = CompletionQueue::try_of(other); is_ours(queue)) {
    bind_queue(*queue, flags);
  } else if (auto* counter = Counter::try_of(other); is_ours(counter)) {
    bind_counter(*counter, flags);
  } else if (auto* addresses = AddressVector::try_of(other); is_ours(addresses)) {
    require(!addresses_, FI_EINVAL, "the endpoint has an address vector already");
    addresses->endpoints.push_back(this);
    addresses_ = use(*addresses);
  } else {
    require(other != nullptr && other->fclass == FI_CLASS_EQ, FI_EINVAL,
            "an endpoint binds to the queues, counters and address vectors of its own domain");
  }
  return 0;
}

void Endpoint::bind_queue(CompletionQueue& queue, uint64_t flags) {
  require((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) == 0 && (flags & (FI_TRANSMIT | FI_RECV)) != 0,
          FI_EBADFLAGS, "a completion queue is bound for FI_TRANSMIT, FI_RECV or both");
  const std::array<std::pair<uint64_t, Side*>, 2> sides = {{{FI_TRANSMIT, &transmitting}, {FI_RECV, &receiving}}};
  for (const auto& [direction, side] : sides) {
    require((flags & direction) == 0 || !side->queue, FI_EINVAL, "that direction has a completion queue already");
  }
  queue.attach(*this);
  for (const auto& [direction, side] : sides) {
    if ((flags & direction) == 0) continue;
    side->queue = use(queue);
    side->forced_flags = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
  }
}

void Endpoint::bind_counter(Counter& counter, uint64_t flags) {
  require(flags != 0 && (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE)) == 0, FI_EBADFLAGS,
          "a counter is bound for FI_SEND, FI_RECV, FI_READ or FI_WRITE");
  for (const uint64_t kind : kCounted) {
    require((flags & kind) == 0 || counter_for(kind) == nullptr, FI_EINVAL, "those operations have a counter already");
  }
  counter.attach(*this);
  for (const uint64_t kind : kCounted) {
    if ((flags & kind) != 0) counters_[counter_slot(kind)] = use(counter);
  }
}

void Endpoint::enable() {
  require(addresses_ != nullptr, FI_ENOAV, "the endpoint has no address vector");
  require(transmitting.queue || receiving.queue, FI_ENOCQ, "the endpoint has no completion queue");
  for (Side* side : {&transmitting, &receiving}) side->is_ready = side->queue != nullptr;
  is_enabled_ = true;
}

int Endpoint::control(int command, void* argument) {
  const std::lock_guard lock(domain->mutex);
  if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG) {
    return access_flags(command, *static_cast<uint64_t*>(argument));
  }
  if (command != FI_ENABLE) return -FI_ENOSYS;
  enable();
  return 0;
}

int Endpoint::access_flags(int command, uint64_t& flags) {
  const uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
  require(direction == FI_TRANSMIT || direction == FI_RECV, FI_EINVAL, "name either FI_TRANSMIT or FI_RECV");
  Side& side = direction == FI_TRANSMIT ? transmitting : receiving;
  if (command == FI_GETOPSFLAG) {
    flags = side.flags;
    return 0;
  }
  const uint64_t allowed = direction == FI_TRANSMIT ? kTransmitFlags : kReceiveFlags;
  require((flags & ~(direction | allowed)) == 0, FI_EBADFLAGS, "a default flag is not supported");
  side.flags = flags & allowed;
  return 0;
}

// ---- Operations

Operation& Endpoint::grow_pool() {
  recycle(operations_.emplace_back(*this));
  return spare_.front();
}

void Endpoint::fail(Operation& operation, int code, const char* message) {
  operation.error = code;
  operation.bytes.clear();
  guarded([&] {
    const auto* text = reinterpret_cast<const std::byte*>(message);
    operation.bytes.assign(text, text + std::strlen(message));
  });
  if (operation.lane != nullptr) --operation.lane->under_way;
  if (operation.counter != nullptr) operation.counter->count(Counter::kErrors);
  queue_for(operation).push(operation);
}

fi_addr_t Endpoint::source_of(const Operation& operation) const {
  return (caps & FI_SOURCE) != 0 && operation.sender != 0 ? addresses_->index_of(operation.sender) : FI_ADDR_NOTAVAIL;
}

// ---- Lanes

Lane* Endpoint::connect(Operation& operation, Lane::Kind kind, fi_addr_t peer) {
  try {
    const std::optional<Address> address = addresses_->find(peer);
    if (!address) throw Failure(FI_EADDRNOTAVAIL, "address " + std::to_string(peer) + " is not in the address vector");
    auto& lanes = lanes_[kind];
    if (peer >= lanes.size()) lanes.resize(peer + 1);
    if (!lanes[peer]) lanes[peer] = std::make_unique<Lane>(*this, kind);
    lanes[peer]->connect(*address);
    return lanes[peer].get();
  } catch (const Failure& failure) {
    fail(operation, failure.code, failure.what());
    return nullptr;
  }
}

// The lanes stay, as Weft may still owe them callbacks, and serve whoever gets the index next.
void Endpoint::forget(fi_addr_t peer) {
  for (auto& lanes : lanes_) {
    if (peer < lanes.size() && lanes[peer]) lanes[peer]->disconnect();
  }
}

// ---- Progress

void Endpoint::flush_soon(Lane& lane) {
  lane.next_to_flush = std::exchange(to_flush_, &lane);
  if (std::exchange(is_armed_, false)) weft_worker_signal(worker());  // The only thread to progress may be asleep.
}

void Endpoint::start_flushes() {
  for (Lane** place = &to_flush_; *place != nullptr;) {
    if ((*place)->flush()) {
      place = &(*place)->next_to_flush;
    } else {
      *place = (*place)->next_to_flush;
    }
  }
}

// The caller should read its queue before it tries again, but need not.
ssize_t Endpoint::try_again() {
  progress();
  return -FI_EAGAIN;
}

bool Endpoint::arm() {
  start_flushes();
  is_armed_ = weft_worker_arm(worker()) == WEFT_OK;
  // Arming silences the descriptor, which a thread that sleeps on another of our queues may not have heard yet.
  if (!is_armed_) weft_worker_signal(worker());
  return is_armed_;
}

}  // namespace weft::ofi
