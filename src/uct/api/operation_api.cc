// The C entry points for messages, put, get and atomics.
#include "uct/api/entry.h"
#include "uct/base/atomics.h"

using namespace weft::uct;  // NOLINT(google-build-using-namespace)

namespace {

constexpr unsigned kPlainFlags = WEFT_MORE | kBufferFlags;
constexpr unsigned kZcopyFlags = kPlainFlags | WEFT_REMOTE_COMPLETE;

[[gnu::always_inline]] inline Status check_short(const EndpointHandle& endpoint, const void* data, size_t length,
                                                 unsigned flags) {
  WEFT_TRY(not_null(data != nullptr || length == 0, "the buffer"));
  WEFT_TRY(check_flags(flags, kPlainFlags));
  return check_length(length, endpoint.max_bcopy(), "max_short");
}

Status check_bcopy(const EndpointHandle& endpoint, size_t length, unsigned flags) {
  WEFT_TRY(check_flags(flags, WEFT_MORE));
  return check_length(length, endpoint.max_bcopy(), "max_bcopy");
}

[[gnu::always_inline]] inline Status check_key(weft_endpoint_t* endpoint, weft_rkey_t* rkey) {
  WEFT_TRY(not_null(endpoint != nullptr, "endpoint"));
  WEFT_TRY(not_null(rkey != nullptr, "rkey"));
  if (&impl(rkey).endpoint.handle() == endpoint) [[likely]]
    return Status::kOk;
  return fail(Status::kInvalid, "the remote key was made for another endpoint");
}

Status check_atomic(const weft_atomic_t* atomic, unsigned flags) {
  WEFT_TRY(not_null(atomic != nullptr, "atomic"));
  if (is_valid_atomic(uint32_t(atomic->op), atomic->width)) [[likely]]
    return check_flags(flags, kPlainFlags);
  return fail(Status::kInvalid, "op is %d and width %u: op must be a WEFT_ATOMIC_ value, and width 4 or 8",
              int(atomic->op), atomic->width);
}

// weft_am_short and weft_put_short set the message rate, so each first tries a path that calls nothing. Whatever that
// declines, a bad argument included, goes on to the general form.

// Such a path is bound by its branches, so this makes one of five tests. Subtracting 1 sets the top bit of a null.
[[gnu::always_inline]] inline bool may_go_express(weft_endpoint_t* endpoint, const void* data, unsigned flags,
                                                  uint64_t other_faults) {
  const uint64_t nulls = ((reinterpret_cast<uintptr_t>(endpoint) - 1) | (reinterpret_cast<uintptr_t>(data) - 1)) >> 63;
  return !weft::ucs::kDebugBuild && (nulls | (flags & ~unsigned{WEFT_MORE | WEFT_HOST_BUFFER}) | other_faults) == 0;
}

// These finish a call that holds the lock.
template <class Function>
[[gnu::always_inline]] inline weft_status_t and_unlock(Endpoint& endpoint, Function function) {
  const Status status = weft::ucs::without_exceptions(function);
  endpoint.worker().lock().unlock();
  return to_public(status);
}

[[gnu::noinline]] weft_status_t notify_and_unlock(Endpoint& endpoint) {
  endpoint.link().notify();
  endpoint.worker().lock().unlock();
  return WEFT_OK;
}

[[gnu::noinline]] weft_status_t send_and_unlock(Endpoint& endpoint, unsigned id, const void* data, size_t length,
                                                unsigned flags) {
  return and_unlock(endpoint, [&] { return endpoint.send_admitted(id, weft::ucs::bytes_at(data, length), flags); });
}

[[gnu::noinline]] weft_status_t put_and_unlock(Endpoint& endpoint, const void* data, size_t length, uint64_t address,
                                               const RemoteKey& key, unsigned flags) {
  return and_unlock(endpoint,
                    [&] { return endpoint.put_by_device(weft::ucs::bytes_at(data, length), address, key, flags); });
}

[[gnu::noinline]] weft_status_t am_short(weft_endpoint_t* endpoint, unsigned id, const void* data, size_t length,
                                         unsigned flags) {
  Status status = not_null(endpoint != nullptr, "endpoint");
  if (!failed(status)) status = check_handler_id(id);
  if (!failed(status)) status = check_short(impl(endpoint), data, length, flags);
  if (failed(status)) return refuse("weft_am_short", status);
  Worker& worker = impl(endpoint).worker();
  return locked(endpoint, [&](Endpoint& self) {
    return self.send_short(id, WEFT_TRY(short_data(worker, flags, data, length)), flags);
  });
}

[[gnu::noinline]] weft_status_t put_short(weft_endpoint_t* endpoint, const void* data, size_t length, uint64_t address,
                                          weft_rkey_t* rkey, unsigned flags) {
  Status status = check_key(endpoint, rkey);
  if (!failed(status)) status = check_short(impl(endpoint), data, length, flags);
  if (failed(status)) return refuse("weft_put_short", status);
  Worker& worker = impl(endpoint).worker();
  return locked(endpoint, [&](Endpoint& self) {
    return self.put_short(WEFT_TRY(short_data(worker, flags, data, length)), address, impl(rkey), flags);
  });
}

// For at most kFewBytes, with the arguments checked.
[[gnu::always_inline]] inline weft_status_t am_express(weft_endpoint_t* endpoint, unsigned id, const void* data,
                                                       size_t length, unsigned flags) {
  if (auto* seat = impl(endpoint).worker().lock().try_biased()) [[likely]] {
    Endpoint* self = impl(endpoint).if_awake();
    const auto result = self != nullptr ? self->send_express(id, data, length) : Endpoint::Express::kRefused;
    if (result == Endpoint::Express::kMustNotify) [[unlikely]]
      return notify_and_unlock(*self);
    if (result == Endpoint::Express::kNeedsLink) [[unlikely]]
      return send_and_unlock(*self, id, data, length, flags);
    seat->leave();
    if (result == Endpoint::Express::kSent) [[likely]]
      return WEFT_OK;
  }
  return am_short(endpoint, id, data, length, flags);
}

[[gnu::noinline]] weft_status_t am_of_any_length(weft_endpoint_t* endpoint, unsigned id, const void* data,
                                                 size_t length, unsigned flags) {
  const bool is_few = length <= weft::ucs::kFewBytes && may_go_express(endpoint, data, flags, id / WEFT_HANDLER_COUNT);
  return is_few ? am_express(endpoint, id, data, length, flags) : am_short(endpoint, id, data, length, flags);
}

}  // namespace

// A single word gets a copy of the path in which its length is a constant.
weft_status_t weft_am_short(weft_endpoint_t* endpoint, unsigned id, const void* data, size_t length, unsigned flags) {
  if (!may_go_express(endpoint, data, flags, id / WEFT_HANDLER_COUNT | (length ^ sizeof(uint64_t)))) [[unlikely]] {
    return am_of_any_length(endpoint, id, data, length, flags);
  }
  return am_express(endpoint, id, data, sizeof(uint64_t), flags);
}

weft_status_t weft_am_bcopy(weft_endpoint_t* endpoint, unsigned id, weft_pack_t pack, void* arg, size_t length,
                            unsigned flags) {
  WEFT_REQUIRE(endpoint);
  WEFT_REQUIRE(pack);
  WEFT_CHECK(check_handler_id(id));
  WEFT_CHECK(check_bcopy(impl(endpoint), length, flags));
  return locked(endpoint, [&](Endpoint& self) { return self.send_bcopy(id, {pack, arg, length}, flags); });
}

weft_status_t weft_am_zcopy(weft_endpoint_t* endpoint, unsigned id, const weft_iov_t* iov, size_t iov_count,
                            unsigned flags, weft_completion_t* completion) {
  Buffers buffers;
  WEFT_REQUIRE(endpoint);
  WEFT_CHECK(check_handler_id(id));
  WEFT_CHECK(read_iov(impl(endpoint).worker(), iov, iov_count, flags, buffers));
  WEFT_CHECK(check_length(buffers.length, kLongestMessage, "max_am_zcopy"));
  WEFT_CHECK(check_flags(flags, kZcopyFlags));
  WEFT_CHECK(check_completion(completion));
  return locked(endpoint, [&](Endpoint& self) { return self.send_zcopy(id, buffers, flags, completion); });
}

weft_status_t weft_put_short(weft_endpoint_t* endpoint, const void* data, size_t length, uint64_t remote_address,
                             weft_rkey_t* rkey, unsigned flags) {
  if (length <= weft::ucs::kFewBytes && may_go_express(endpoint, data, flags, rkey == nullptr ? 1 : 0) &&
      &impl(rkey).endpoint.handle() == endpoint) [[likely]] {
    if (auto* seat = impl(endpoint).worker().lock().try_biased()) [[likely]] {
      Endpoint& self = impl(rkey).endpoint;
      const bool done = self.put_express(data, length, remote_address, impl(rkey));
      if (!done && self.admits_device_put(length, remote_address, impl(rkey)))
        return put_and_unlock(self, data, length, remote_address, impl(rkey), flags);
      seat->leave();
      if (done) [[likely]]
        return WEFT_OK;
    }
  }
  return put_short(endpoint, data, length, remote_address, rkey, flags);
}

weft_status_t weft_put_bcopy(weft_endpoint_t* endpoint, weft_pack_t pack, void* arg, size_t length,
                             uint64_t remote_address, weft_rkey_t* rkey, unsigned flags) {
  WEFT_CHECK(check_key(endpoint, rkey));
  WEFT_REQUIRE(pack);
  WEFT_CHECK(check_bcopy(impl(endpoint), length, flags));
  return locked(endpoint, [&](Endpoint& self) {
    return self.put_bcopy({pack, arg, length}, remote_address, impl(rkey), flags);
  });
}

weft_status_t weft_put_zcopy(weft_endpoint_t* endpoint, const weft_iov_t* iov, size_t iov_count,
                             uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                             weft_completion_t* completion) {
  Buffers buffers;
  WEFT_CHECK(check_key(endpoint, rkey));
  WEFT_CHECK(read_iov(impl(endpoint).worker(), iov, iov_count, flags, buffers));
  WEFT_CHECK(check_flags(flags, kZcopyFlags));
  WEFT_CHECK(check_completion(completion));
  return locked(endpoint,
                [&](Endpoint& self) { return self.put_zcopy(buffers, remote_address, impl(rkey), flags, completion); });
}

weft_status_t weft_get_short(weft_endpoint_t* endpoint, void* buffer, size_t length, uint64_t remote_address,
                             weft_rkey_t* rkey, unsigned flags, weft_completion_t* completion) {
  WEFT_CHECK(check_key(endpoint, rkey));
  WEFT_CHECK(check_short(impl(endpoint), buffer, length, flags));
  WEFT_CHECK(check_completion(completion));
  const weft_iov_t piece{buffer, length, nullptr};
  Buffers buffers{{&piece, 1}, length};
  WEFT_CHECK(place(impl(endpoint).worker(), host_by_default(flags), buffers));
  return locked(endpoint, [&](Endpoint& self) {
    return self.get(WEFT_OP_GET_SHORT, buffers, remote_address, impl(rkey), completion);
  });
}

weft_status_t weft_get_bcopy(weft_endpoint_t* endpoint, weft_unpack_t unpack, void* arg, size_t length,
                             uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                             weft_completion_t* completion) {
  WEFT_CHECK(check_key(endpoint, rkey));
  WEFT_REQUIRE(unpack);
  WEFT_CHECK(check_bcopy(impl(endpoint), length, flags));
  WEFT_CHECK(check_completion(completion));
  return locked(endpoint, [&](Endpoint& self) {
    return self.get_bcopy({unpack, arg, length}, remote_address, impl(rkey), completion);
  });
}

weft_status_t weft_get_zcopy(weft_endpoint_t* endpoint, const weft_iov_t* iov, size_t iov_count,
                             uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                             weft_completion_t* completion) {
  Buffers buffers;
  WEFT_CHECK(check_key(endpoint, rkey));
  WEFT_CHECK(read_iov(impl(endpoint).worker(), iov, iov_count, flags, buffers));
  WEFT_CHECK(check_flags(flags, kPlainFlags));
  WEFT_CHECK(check_completion(completion));
  return locked(endpoint, [&](Endpoint& self) {
    return self.get(WEFT_OP_GET_ZCOPY, buffers, remote_address, impl(rkey), completion);
  });
}

weft_status_t weft_atomic_post(weft_endpoint_t* endpoint, const weft_atomic_t* atomic, uint64_t remote_address,
                               weft_rkey_t* rkey, unsigned flags) {
  WEFT_CHECK(check_key(endpoint, rkey));
  WEFT_CHECK(check_atomic(atomic, flags));
  return locked(endpoint,
                [&](Endpoint& self) { return self.atomic(*atomic, {}, remote_address, impl(rkey), flags, nullptr); });
}

weft_status_t weft_atomic_fetch(weft_endpoint_t* endpoint, const weft_atomic_t* atomic, void* result,
                                uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                                weft_completion_t* completion) {
  WEFT_CHECK(check_key(endpoint, rkey));
  WEFT_CHECK(check_atomic(atomic, flags));
  WEFT_REQUIRE(result);
  WEFT_CHECK(check_completion(completion));
  const weft_iov_t piece{result, atomic->width, nullptr};
  Buffers buffers{{&piece, 1}, piece.length};
  WEFT_CHECK(place(impl(endpoint).worker(), host_by_default(flags), buffers));
  return locked(endpoint, [&](Endpoint& self) {
    return self.atomic(*atomic, buffers, remote_address, impl(rkey), flags, completion);
  });
}
