// The C entry points for endpoints, remote keys and kept messages.
#include "ucp/wire.h"
#include "uct/api/awaited.h"
#include "uct/api/entry.h"

using namespace weft::uct;  // NOLINT(google-build-using-namespace)

namespace {

const Message& impl(const weft_message_t* message) { return static_cast<const Message&>(*message); }

const char* gpu_path_of(const Endpoint& endpoint) {
  const Worker& worker = endpoint.worker();
  if (!worker.has_gpus()) return worker.context().gpus().why_none().c_str();
  return worker.limits().emulate ? "staged through host memory, as WEFT_EMULATE is set"
                                 : endpoint.iface().gpu_path().description;
}

}  // namespace

weft_status_t weft_connect(weft_worker_t* worker, const void* address, size_t length,
                           const weft_endpoint_params_t* params, weft_endpoint_t** endpoint) {
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(address);
  WEFT_REQUIRE(endpoint);
  weft_endpoint_params_t known;
  WEFT_CHECK(read_params(params, known));
  WEFT_CHECK(check_flags(known.flags, WEFT_CONNECT_ANYWAY));
  return locked(impl(worker), [&] {
    *endpoint = WEFT_TRY(impl(worker).connect(weft::ucs::bytes_at(address, length), known));
    return Status::kOk;
  });
}

weft_status_t weft_endpoint_close(weft_endpoint_t* endpoint, unsigned flags, weft_completion_t* completion) {
  WEFT_REQUIRE(endpoint);
  if (impl(endpoint).worker().context().is_inherited()) return WEFT_OK;
  WEFT_CHECK(check_flags(flags, WEFT_CLOSE_FORCE));
  WEFT_CHECK(check_completion(completion));
  return locked(endpoint, [&](Endpoint& self) { return self.close(flags == WEFT_CLOSE_FORCE, completion); });
}

weft_status_t weft_endpoint_hold(weft_endpoint_t* endpoint) {
  WEFT_REQUIRE(endpoint);
  return locked(endpoint, [&](Endpoint& self) { return self.hold(); });
}

weft_status_t weft_endpoint_release(weft_endpoint_t* endpoint) {
  WEFT_REQUIRE(endpoint);
  if (impl(endpoint).worker().context().is_inherited()) return WEFT_OK;
  return locked(endpoint, [&](Endpoint& self) { return self.unhold(); });
}

weft_status_t weft_endpoint_query(weft_endpoint_t* endpoint, weft_endpoint_attr_t* attr) {
  WEFT_REQUIRE(endpoint);
  WEFT_REQUIRE(attr);
  return locked(endpoint, [&](const Endpoint& self) {
    const EndpointHandle::Origin& origin = self.handle().origin();
    return write_attr(attr, {.size = 0,
                             .peer = self.peer(),
                             .user_data = origin.user_data,
                             .status = to_public(self.status()),
                             .iface = &self.iface(),
                             .path = self.is_reply() ? "the way that the peer's messages came" : origin.path->c_str(),
                             .max_short = self.max_bcopy(),
                             .max_bcopy = self.max_bcopy(),
                             .max_am_zcopy = kLongestMessage,
                             .max_tag_short = weft::ucp::kLongestShort,
                             .gpu_path = gpu_path_of(self)});
  });
}

weft_status_t weft_pending_add(weft_endpoint_t* endpoint, weft_pending_t* request) {
  WEFT_REQUIRE(endpoint);
  WEFT_REQUIRE(request);
  WEFT_REQUIRE(request->callback);
  return locked(endpoint, [&](Endpoint& self) { return self.add_pending(*request); });
}

weft_status_t weft_endpoint_flush(weft_endpoint_t* endpoint, unsigned flags, weft_completion_t* completion) {
  WEFT_REQUIRE(endpoint);
  Worker& worker = impl(endpoint).worker();
  WEFT_CHECK(check_flush(worker, flags, completion));
  const auto start = [&](weft_completion_t* done) {
    return locked(endpoint, [&](Endpoint& self) { return self.flush(done); });
  };
  return flags == 0 ? start(completion) : Awaited().run(worker, start);
}

weft_status_t weft_endpoint_fence(weft_endpoint_t* endpoint, unsigned flags) {
  WEFT_REQUIRE(endpoint);
  WEFT_CHECK(check_flags(flags, 0));
  return locked(endpoint, [&](Endpoint& self) { return self.fence(); });
}

weft_status_t weft_message_keep(const weft_message_t* message, const weft_message_t** kept) {
  WEFT_REQUIRE(message);
  WEFT_REQUIRE(message->reply);
  WEFT_REQUIRE(kept);
  Worker& worker = impl(message->reply).worker();
  return locked(worker, [&] {
    *kept = WEFT_TRY(worker.messages().keep(impl(message)));
    return Status::kOk;
  });
}

weft_status_t weft_message_release(const weft_message_t* kept) {
  WEFT_REQUIRE(kept);
  WEFT_REQUIRE(kept->reply);
  Worker& worker = impl(kept->reply).worker();
  if (worker.context().is_inherited()) return WEFT_OK;
  return locked(worker, [&] { return worker.messages().release(impl(kept)); });
}

weft_status_t weft_rkey_unpack(weft_endpoint_t* endpoint, const void* packed, size_t length, weft_rkey_t** rkey) {
  WEFT_REQUIRE(endpoint);
  WEFT_REQUIRE(packed);
  WEFT_REQUIRE(rkey);
  return locked(endpoint, [&](Endpoint& self) {
    *rkey = WEFT_TRY(self.unpack_key(weft::ucs::bytes_at(packed, length)));
    return Status::kOk;
  });
}

weft_status_t weft_rkey_from_key(weft_endpoint_t* endpoint, uint64_t key, weft_rkey_t** rkey) {
  WEFT_REQUIRE(endpoint);
  WEFT_REQUIRE(rkey);
  return locked(endpoint, [&](Endpoint& self) {
    *rkey = WEFT_TRY(self.key_from_number(key));
    return Status::kOk;
  });
}

weft_status_t weft_rkey_release(weft_rkey_t* rkey) {
  if (rkey == nullptr || impl(rkey).endpoint.worker().context().is_inherited()) return WEFT_OK;
  Worker& worker = impl(rkey).endpoint.worker();
  const Worker::Call call(worker);
  worker.destroy_key(impl(rkey));
  return WEFT_OK;
}

weft_status_t weft_rkey_query(weft_rkey_t* rkey, weft_rkey_attr_t* attr) {
  WEFT_REQUIRE(rkey);
  WEFT_REQUIRE(attr);
  RemoteKey& key = impl(rkey);
  return locked(key.endpoint.worker(), [&] {
    key.endpoint.attach(key);
    const bool is_provisional = key.state != RemoteKey::State::kReady && !key.endpoint.gate().any(Gate::kShut);
    return write_attr(attr, {.size = 0,
                             .address = key.range.origin,
                             .length = key.range.length,
                             .access = key.range.access,
                             .native = key.native.operations,
                             .needs_progress = kAllOperations & ~key.native.operations,
                             .pointer = key.native.mapped,
                             .type = weft_memory_type_t(key.range.type() <= MemoryType::kLast ? key.range.type()
                                                                                              : MemoryType::kUnknown),
                             .gpu_native = key.native.gpu_operations,
                             .flags = is_provisional ? uint64_t{WEFT_RKEY_PROVISIONAL} : 0});
  });
}
