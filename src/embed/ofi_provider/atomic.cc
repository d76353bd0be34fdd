// Starts atomics, and takes their answers.
#include "atomic.h"

#include <cstring>
#include <optional>

#include "arithmetic.h"
#include "endpoint.h"

namespace weft::ofi {
namespace {

// Which of libfabric's three families of calls it came by. Each takes every operation, which is more than the manual
// asks: one that compares does so with zero if the call brings nothing else. MPICH 5 looks up an operation's validity
// by MPI's numbering in a table that has libfabric's, and uses no atomic at all unless it finds those pairs valid too.
enum Family : uint64_t { kPlain = 0, kFetch = FI_FETCH_ATOMIC, kCompare = FI_COMPARE_ATOMIC };

using Arrays = std::span<const fi_ioc>;

struct Atomic {
  // The arrays that say how many elements there are: a read need not have operands.
  [[nodiscard]] Arrays measure() const { return op == FI_ATOMIC_READ && family != kPlain ? results : operands; }

  Family family;
  fi_datatype type;
  fi_op op;
  uint64_t address;
  uint64_t key;
  Arrays operands;
  Arrays results = {};
  Arrays compares = {};
};

size_t count_of_elements(Arrays arrays, size_t size) {
  require(arrays.size() <= kIovLimit, FI_EINVAL, "the atomic has more pieces than iov_limit");
  size_t count = 0;
  for (const fi_ioc& array : arrays) {
    require(array.count <= kAtomicSize / size - count, FI_EMSGSIZE,
            "the atomic has more elements than fi_atomicvalid allows");
    count += array.count;
  }
  return count;
}

// ---- As Weft's own

std::optional<weft_atomic_op_t> native_op(const Atomic& atomic, size_t size, size_t count) {
  const bool is_word = atomic.type >= FI_INT32 && atomic.type <= FI_UINT64 && count == 1 && atomic.address % size == 0;
  if (!is_word || atomic.operands.size() != 1 || atomic.results.size() != 1 || atomic.compares.size() > 1) return {};
  if (atomic.op == FI_SUM) return WEFT_ATOMIC_ADD;
  if (atomic.op == FI_BAND) return WEFT_ATOMIC_AND;
  if (atomic.op == FI_BOR) return WEFT_ATOMIC_OR;
  if (atomic.op == FI_BXOR) return WEFT_ATOMIC_XOR;
  if (atomic.op == FI_ATOMIC_WRITE) return WEFT_ATOMIC_SWAP;
  if (atomic.op == FI_CSWAP) return WEFT_ATOMIC_COMPARE_SWAP;
  return {};
}

weft_status_t post_native(Lane& lane, Operation& operation, const Atomic& atomic, weft_atomic_op_t op, size_t size) {
  weft_status_t status = WEFT_OK;
  weft_rkey_t* key = lane.remote_key(atomic.key, status);
  if (key == nullptr) return status;
  weft_atomic_t native = {.op = op, .width = static_cast<uint32_t>(size)};
  std::memcpy(&native.operand, atomic.operands[0].addr, size);
  if (atomic.family == kCompare) std::memcpy(&native.compare, atomic.compares[0].addr, size);
  lane.order_atomic_through(key);
  return weft_atomic_fetch(lane.connection, &native, atomic.results[0].addr, atomic.address, key, WEFT_HOST_BUFFER,
                           &operation);
}

// ---- As a request

weft_status_t post_request(Lane& lane, Operation& operation, const Atomic& atomic, size_t size, size_t count) {
  const AtomicRequest request = {
      atomic.key,          atomic.address,          uint16_t(count),          uint16_t(atomic.type),
      uint16_t(atomic.op), atomic.family != kPlain, atomic.family == kCompare};
  operation.bytes.clear();
  const Domain& domain = *operation.endpoint.domain;
  domain.append(operation.bytes, &request, sizeof request);
  for (const Arrays arrays : {request.has_operands() ? atomic.operands : Arrays(), atomic.compares}) {
    for (const fi_ioc& array : arrays) domain.append(operation.bytes, array.addr, array.count * size);
  }
  operation.buffers.clear();
  for (const fi_ioc& array : atomic.results) operation.buffers.push_back({array.addr, array.count * size});
  operation.room = request.fetches != 0 ? count * size : 0;

  lane.order_atomic_through(nullptr);
  // It needs no completion: the answer, or the lane's failure, says that Weft is done with the bytes.
  const weft_status_t status = send_bytes(lane.connection, kAtomicRequest, operation.bytes, nullptr);
  if (status < WEFT_OK) return status;
  lane.unanswered.push_back(operation);
  return WEFT_IN_PROGRESS;
}

// ---- libfabric's calls

ssize_t start(Endpoint& endpoint, const Atomic& atomic, const Request& request) {
  const size_t size = element_size(atomic.type, atomic.op);
  require(size != 0, FI_EOPNOTSUPP, "the type has no such atomic operation");
  require((request.flags & FI_REMOTE_CQ_DATA) == 0, FI_EBADFLAGS, "an atomic carries no remote CQ data");
  const size_t count = count_of_elements(atomic.measure(), size);
  require((atomic.family == kPlain || count_of_elements(atomic.results, size) == count) &&
              (atomic.family != kCompare || count_of_elements(atomic.compares, size) == count),
          FI_EINVAL, "the atomic's arrays differ in length");

  const uint64_t kind = FI_ATOMIC | (atomic.family == kPlain ? FI_WRITE : FI_READ);
  return endpoint.transmit(Lane::kMemory, kind, request, [&](Lane& lane, Operation& operation) {
    operation.flags &= ~FI_DELIVERY_COMPLETE;  // The answer proves it.
    // The target's provider could not keep its own atomics on GPU memory apart from Weft's.
    const bool is_all_host = lane.lacks_gpus && endpoint.domain->buffer_flag() == WEFT_HOST_BUFFER;
    const std::optional<weft_atomic_op_t> op = is_all_host ? native_op(atomic, size, count) : std::nullopt;
    return op ? post_native(lane, operation, atomic, *op, size) : post_request(lane, operation, atomic, size, count);
  });
}

ssize_t start_by_default(fid_ep* handle, const Atomic& atomic, fi_addr_t peer, void* context, uint64_t flags = 0) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] { return start(endpoint, atomic, {peer, context, flags | endpoint.transmitting.flags}); });
}

ssize_t start_message(fid_ep* handle, Family family, const fi_msg_atomic& message, Arrays results, Arrays compares,
                      uint64_t flags) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.enter([&] {
    require(message.rma_iov_count == 1, FI_EINVAL, "an atomic has one remote range (rma_iov_limit)");
    const fi_rma_ioc& range = message.rma_iov[0];
    const Atomic atomic = {family,     message.datatype, message.op,
                           range.addr, range.key,        {message.msg_iov, message.iov_count},
                           results,    compares};
    require(count_of_elements(atomic.measure(), 1) <= range.count, FI_EINVAL,
            "the local arrays are longer than the remote range");
    return start(endpoint, atomic, {message.addr, message.context, flags});
  });
}

// Lasts until the end of the statement.
std::array<fi_ioc, 1> one(const void* elements, size_t count) { return {{{const_cast<void*>(elements), count}}}; }

template <Family kFamily>
int most_elements(fid_ep* /*handle*/, fi_datatype type, fi_op op, size_t* count) {
  fi_atomic_attr attr{};
  const int result = query_atomic(nullptr, type, op, &attr, kFamily);
  if (result == 0 && count != nullptr) *count = attr.count;
  return result;
}

}  // namespace

int query_atomic(fid_domain* /*domain*/, fi_datatype type, fi_op op, fi_atomic_attr* attr, uint64_t flags) {
  if ((flags & FI_TAGGED) != 0) return -FI_EOPNOTSUPP;
  if (flags != kPlain && flags != kFetch && flags != kCompare) return -FI_EBADFLAGS;
  const size_t size = element_size(type, op);
  if (size == 0) return -FI_EOPNOTSUPP;
  if (attr != nullptr) *attr = {.count = kAtomicSize / size, .size = size};
  return 0;
}

// Answers come in the order of their requests.
void on_atomic_answer(void* endpoint, const weft_message_t* message) {
  Endpoint& initiator = *static_cast<Endpoint*>(endpoint);
  Lane* lane = Lane::of(message->reply);
  if (lane == nullptr || lane->unanswered.empty())
    return log_warning("a peer answered an atomic that was not asked for");
  Operation& operation = lane->unanswered.front();
  AtomicAnswer answer = {FI_EIO, 1};
  if (message->length >= sizeof answer) std::memcpy(&answer, message->data, sizeof answer);
  lane->lacks_gpus = answer.has_gpus == 0;
  if (answer.error == FI_EACCES) {
    return initiator.fail(operation, FI_EACCES,
                          "the target refused the atomic: its key is unknown, its range is "
                          "outside the region or unmapped, or the region lacks a right");
  }
  if (answer.error != 0 || message->length != sizeof answer + operation.room) {
    return initiator.fail(operation, FI_EIO,
                          "the target could not read or apply the atomic, or its answer is malformed");
  }
  const std::byte* old = static_cast<const std::byte*>(message->data) + sizeof answer;
  const auto copy_results = [&] {
    for (const iovec& buffer : operation.buffers) {
      initiator.domain->copy(buffer.iov_base, old, buffer.iov_len);
      old += buffer.iov_len;
    }
    return 0;
  };
  guarded(copy_results) == 0 ? initiator.succeed(operation) : initiator.fail(operation, FI_EIO, weft_last_error());
}

// clang-format off
fi_ops_atomic atomic_table = {
    .size = sizeof atomic_table,
    .write = [](fid_ep* ep, const void* operands, size_t count, void*, fi_addr_t peer, uint64_t address, uint64_t key,
                fi_datatype type, fi_op op, void* context) {
      return start_by_default(ep, {kPlain, type, op, address, key, one(operands, count)}, peer, context);
    },
    .writev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, fi_addr_t peer, uint64_t address,
                 uint64_t key, fi_datatype type, fi_op op, void* context) {
      return start_by_default(ep, {kPlain, type, op, address, key, {operands, count}}, peer, context);
    },
    .writemsg = [](fid_ep* ep, const fi_msg_atomic* message, uint64_t flags) {
      return start_message(ep, kPlain, *message, {}, {}, flags);
    },
    .inject = [](fid_ep* ep, const void* operands, size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                 fi_datatype type, fi_op op) {
      return start_by_default(ep, {kPlain, type, op, address, key, one(operands, count)}, peer, nullptr, kInjected);
    },
    .readwrite = [](fid_ep* ep, const void* operands, size_t count, void*, void* results, void*, fi_addr_t peer,
                    uint64_t address, uint64_t key, fi_datatype type, fi_op op, void* context) {
      return start_by_default(ep, {kFetch, type, op, address, key, one(operands, count), one(results, count)}, peer,
                              context);
    },
    .readwritev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, fi_ioc* results, void**,
                     size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype type, fi_op op,
                     void* context) {
      return start_by_default(ep, {kFetch, type, op, address, key, {operands, count}, {results, result_count}}, peer,
                              context);
    },
    .readwritemsg = [](fid_ep* ep, const fi_msg_atomic* message, fi_ioc* results, void**, size_t result_count,
                       uint64_t flags) {
      return start_message(ep, kFetch, *message, {results, result_count}, {}, flags);
    },
    .compwrite = [](fid_ep* ep, const void* operands, size_t count, void*, const void* compares, void*, void* results,
                    void*, fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype type, fi_op op, void* context) {
      return start_by_default(ep, {kCompare, type, op, address, key, one(operands, count), one(results, count),
                                   one(compares, count)}, peer, context);
    },
    .compwritev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, const fi_ioc* compares, void**,
                     size_t compare_count, fi_ioc* results, void**, size_t result_count, fi_addr_t peer,
                     uint64_t address, uint64_t key, fi_datatype type, fi_op op, void* context) {
      return start_by_default(ep, {kCompare, type, op, address, key, {operands, count}, {results, result_count},
                                   {compares, compare_count}}, peer, context);
    },
    .compwritemsg = [](fid_ep* ep, const fi_msg_atomic* message, const fi_ioc* compares, void**, size_t compare_count,
                       fi_ioc* results, void**, size_t result_count, uint64_t flags) {
      return start_message(ep, kCompare, *message, {results, result_count}, {compares, compare_count}, flags);
    },
    .writevalid = most_elements<kPlain>,
    .readwritevalid = most_elements<kFetch>,
    .compwritevalid = most_elements<kCompare>,
};
// clang-format on

}  // namespace weft::ofi
