// What the C entry points share: checking arguments, structs that can grow, and keeping exceptions in.
#pragma once

#include <algorithm>
#include <cstring>

#include "uct/base/endpoint.h"

namespace weft::uct {

static_assert(to_public(Status::kNoResource) == WEFT_NO_RESOURCE && to_public(Status::kAccess) == WEFT_ERR_ACCESS &&
              to_public(Status::kExists) == WEFT_ERR_EXISTS && int(ucs::ThreadMode::kMulti) == WEFT_THREAD_MULTI &&
              int(MemoryType::kLast) == WEFT_MEMORY_TYPE_CUDA_MANAGED);

inline Context& impl(weft_context_t* handle) { return static_cast<Context&>(*handle); }
inline Worker& impl(weft_worker_t* handle) { return static_cast<Worker&>(*handle); }
inline Interface& impl(weft_interface_t* handle) { return static_cast<Interface&>(*handle); }
inline EndpointHandle& impl(weft_endpoint_t* handle) { return static_cast<EndpointHandle&>(*handle); }
inline Region& impl(weft_memory_t* handle) { return static_cast<Region&>(*handle); }
inline RemoteKey& impl(weft_rkey_t* handle) { return static_cast<RemoteKey&>(*handle); }

// Puts the name of the public function before the message of an argument that it refuses.
[[gnu::cold]] weft_status_t refuse(const char* function, Status status);

// Refuses the call if a check fails.
#define WEFT_CHECK(check)                                                                     \
  if (const ::weft::ucs::Status checked = (check); ::weft::ucs::failed(checked)) [[unlikely]] \
  return ::weft::uct::refuse(__func__, checked)

// Refuses the call if the argument is null, and names it.
#define WEFT_REQUIRE(argument) WEFT_CHECK(::weft::uct::not_null((argument) != nullptr, #argument))

inline Status not_null(bool present, const char* name) {
  if (present) [[likely]]
    return Status::kOk;
  static_cast<void>(fail(Status::kInvalid, "%s is null", name));
  return Status::kInvalid;  // as a constant, so that the compiler knows that the caller goes no further
}

inline Status check_flags(uint64_t flags, uint64_t allowed) {
  if ((flags & ~allowed) == 0) [[likely]]
    return Status::kOk;
  return fail(Status::kInvalid, "it does not take the flags 0x%" PRIx64, flags & ~allowed);
}

inline Status check_index(size_t index, size_t count) {
  return index < count ? Status::kOk : fail(Status::kNotFound, "there are only %zu", count);
}

inline Status check_handler_id(unsigned id) {
  if (id < WEFT_HANDLER_COUNT) [[likely]]
    return Status::kOk;
  return fail(Status::kInvalid, "there is no handler id %u: they go from 0 to %d", id, WEFT_HANDLER_COUNT - 1);
}

inline Status check_completion(const weft_completion_t* completion) {
  return not_null(completion == nullptr || completion->callback != nullptr, "the completion's callback");
}

inline Status check_length(size_t length, size_t limit, const char* name) {
  if (length <= limit) [[likely]]
    return Status::kOk;
  return fail(Status::kTooLarge, "%zu bytes are more than the endpoint's %s of %zu", length, name, limit);
}

// ---- Local buffers

inline constexpr unsigned kBufferFlags = WEFT_HOST_BUFFER | WEFT_ANY_BUFFER;

// For a call whose buffer is host memory unless the caller says otherwise.
constexpr unsigned host_by_default(unsigned flags) {
  return (flags & WEFT_ANY_BUFFER) != 0 ? flags : flags | WEFT_HOST_BUFFER;
}

[[gnu::always_inline]] inline bool needs_look_up(const Worker& worker, unsigned flags) {
  return (ucs::kDebugBuild || (flags & WEFT_HOST_BUFFER) == 0) && worker.has_gpus();
}

Status look_up(const Worker& worker, unsigned flags, Buffers& buffers) noexcept;

// Finds out which pieces lie in GPU memory.
[[gnu::always_inline]] inline Status place(const Worker& worker, unsigned flags, Buffers& buffers) {
  if (!needs_look_up(worker, flags) || worker.context().gpus().is_surely_host(buffers.iov)) return Status::kOk;
  return look_up(worker, flags, buffers);
}

// Checks the pieces, and fills in the buffers.
[[gnu::always_inline]] inline Status read_iov(const Worker& worker, const weft_iov_t* iov, size_t count, unsigned flags,
                                              Buffers& buffers) {
  WEFT_TRY(not_null(iov != nullptr || count == 0, "iov"));
  if (count > WEFT_IOV_MAX)
    return fail(Status::kTooLarge, "%zu pieces are more than WEFT_IOV_MAX, %d", count, WEFT_IOV_MAX);
  buffers.iov = {iov, count};
  for (const weft_iov_t& piece : buffers.iov) {
    WEFT_TRY(not_null(piece.buffer != nullptr || piece.length == 0, "a piece's buffer"));
    if (__builtin_add_overflow(buffers.length, piece.length, &buffers.length) || buffers.length > PTRDIFF_MAX) {
      return fail(Status::kTooLarge, "the pieces are longer than the address space");
    }
  }
  return place(worker, flags, buffers);
}

Result<Bytes> fetch_short(Worker& worker, unsigned flags, Bytes data);

// The data of a short send, in host memory. It needs the worker's lock.
[[gnu::always_inline]] inline Result<Bytes> short_data(Worker& worker, unsigned flags, const void* data,
                                                       size_t length) {
  if (needs_look_up(worker, host_by_default(flags))) [[unlikely]]
    return fetch_short(worker, host_by_default(flags), ucs::bytes_at(data, length));
  return ucs::bytes_at(data, length);
}

// ---- Structs

// A struct's size may be anything from that of the first release up. When a struct grows, pass that size as `least`.
Status check_struct_size(size_t size, size_t least);

// A caller built against a later header may pass more fields, so long as it leaves them at their defaults.
Status read_params(const void* given, MutableBytes params);

template <class Params>
Status read_params(const Params* given, Params& params) {
  return read_params(given, std::as_writable_bytes(std::span(&params, 1)));
}

// Fields that this library does not know become zero.
template <class Attr>
Status write_attr(Attr* out, Attr attr) {
  attr.size = out->size;
  WEFT_TRY(check_struct_size(attr.size, sizeof attr));
  std::memset(static_cast<void*>(out), 0, attr.size);
  *out = attr;
  return Status::kOk;
}

// ---- Calls

template <class Function>
weft_status_t guarded(Function function) noexcept {
  return to_public(ucs::without_exceptions(function));
}

// Runs a call with its worker's lock held.
template <class Function>
[[gnu::always_inline]] inline weft_status_t locked(Worker& worker, Function function) noexcept {
  const Worker::Call call(worker);
  return to_public(ucs::without_exceptions(function));
}

// The same for `function(endpoint)`, once that is awake.
template <class Function>
[[gnu::always_inline]] inline weft_status_t locked(weft_endpoint_t* handle, Function function) noexcept {
  return locked(
      impl(handle).worker(), [&]() __attribute__((always_inline)) { return function(*WEFT_TRY(impl(handle).wake())); });
}

}  // namespace weft::uct
