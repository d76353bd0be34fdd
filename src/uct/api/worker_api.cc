// The C entry points for workers and their interfaces.
#include "ucp/tags.h"
#include "uct/api/awaited.h"
#include "uct/api/entry.h"

using namespace weft::uct;  // NOLINT(google-build-using-namespace)

weft_status_t weft_worker_create(weft_context_t* context, const weft_worker_params_t* params, weft_worker_t** worker) {
  WEFT_REQUIRE(context);
  WEFT_REQUIRE(worker);
  weft_worker_params_t known;
  WEFT_CHECK(read_params(params, known));
  if (const auto mode = uint32_t(known.thread_mode); mode > WEFT_THREAD_MULTI) {
    return refuse(__func__, fail(Status::kInvalid,
                                 "%d is no thread mode: thread_mode must be WEFT_THREAD_SINGLE, "
                                 "WEFT_THREAD_SERIALIZED or WEFT_THREAD_MULTI",
                                 int(mode)));
  }
  return guarded([&] {
    *worker = WEFT_TRY(Worker::create(impl(context), known, weft::ucp::Tags::create)).release();
    return Status::kOk;
  });
}

weft_status_t weft_worker_destroy(weft_worker_t* worker) {
  if (worker == nullptr || impl(worker).context().is_inherited()) return WEFT_OK;
  if (impl(worker).is_progressing()) {
    return refuse(__func__,
                  fail(Status::kInvalid, "a worker cannot be destroyed from its own callback, nor while one runs"));
  }
  delete &impl(worker);
  return WEFT_OK;
}

weft_status_t weft_worker_query(weft_worker_t* worker, weft_worker_attr_t* attr) {
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(attr);
  const Worker& self = impl(worker);
  WEFT_CHECK(write_attr(attr, {.size = 0,
                               .id = self.identity().id,
                               .thread_mode = weft_thread_mode_t(self.thread_mode()),
                               .address_length = self.address_length(),
                               .interface_count = self.interfaces().size(),
                               .fd = self.sleep_set().fd(),
                               .reserved = 0}));
  return WEFT_OK;
}

weft_status_t weft_worker_address(weft_worker_t* worker, void* buffer, size_t* length) {
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(buffer);
  WEFT_REQUIRE(length);
  return guarded([&] {
    *length = WEFT_TRY(impl(worker).pack_address({static_cast<std::byte*>(buffer), *length}));
    return Status::kOk;
  });
}

weft_status_t weft_address_worker_id(const void* address, size_t length, uint64_t* id) {
  WEFT_REQUIRE(address);
  WEFT_REQUIRE(id);
  return guarded([&] {
    *id = WEFT_TRY(Address::unpack(weft::ucs::bytes_at(address, length))).id;
    return Status::kOk;
  });
}

unsigned weft_worker_progress(weft_worker_t* worker) {
  if (worker != nullptr) [[likely]]
    return impl(worker).progress();
  refuse(__func__, not_null(false, "worker"));
  return 0;
}

weft_status_t weft_worker_arm(weft_worker_t* worker) {
  WEFT_REQUIRE(worker);
  return to_public(impl(worker).sleepers().arm());
}

weft_status_t weft_worker_wait(weft_worker_t* worker, weft_condition_t done, void* arg, int64_t timeout_ns) {
  WEFT_REQUIRE(worker);
  if (timeout_ns < WEFT_FOREVER) {
    return refuse(__func__,
                  fail(Status::kInvalid, "the timeout is %" PRId64 " ns; for none, pass WEFT_FOREVER", timeout_ns));
  }
  return to_public(
      impl(worker).sleepers().wait(done, arg, timeout_ns == WEFT_FOREVER ? Duration::max() : Duration(timeout_ns)));
}

weft_status_t weft_worker_signal(weft_worker_t* worker) {
  WEFT_REQUIRE(worker);
  impl(worker).signal();
  return WEFT_OK;
}

weft_status_t weft_worker_describe(weft_worker_t* worker, char* buffer, size_t* length) {
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(length);
  if (*length != 0) {
    WEFT_REQUIRE(buffer);
  }
  return guarded([&] {
    const std::string text = impl(worker).describe();
    const size_t room = std::exchange(*length, text.size() + 1);
    if (room != 0) buffer[text.copy(buffer, room - 1)] = '\0';
    return room > text.size() ? Status::kOk
                              : fail(Status::kTooLarge, "the text needs %zu bytes, not %zu", *length, room);
  });
}

weft_status_t weft_worker_set_handler(weft_worker_t* worker, unsigned id, weft_handler_t handler, void* arg) {
  WEFT_REQUIRE(worker);
  WEFT_CHECK(check_handler_id(id));
  const Worker::Call call(impl(worker));
  impl(worker).handler(id) = {handler, arg};
  return WEFT_OK;
}

weft_status_t weft_worker_flush(weft_worker_t* worker, unsigned flags, weft_completion_t* completion) {
  WEFT_REQUIRE(worker);
  Worker& self = impl(worker);
  WEFT_CHECK(check_flush(self, flags, completion));
  const auto start = [&](weft_completion_t* done) { return locked(self, [&] { return self.flush(done); }); };
  return flags == 0 ? start(completion) : Awaited().run(self, start);
}

weft_status_t weft_worker_fence(weft_worker_t* worker, unsigned flags) {
  WEFT_REQUIRE(worker);
  WEFT_CHECK(check_flags(flags, 0));
  const Worker::Call call(impl(worker));
  impl(worker).fence();
  return WEFT_OK;
}

weft_status_t weft_worker_interface(weft_worker_t* worker, size_t index, weft_interface_t** iface) {
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(iface);
  WEFT_CHECK(check_index(index, impl(worker).interfaces().size()));
  *iface = impl(worker).interfaces()[index].get();
  return WEFT_OK;
}

weft_status_t weft_interface_query(weft_interface_t* iface, weft_interface_attr_t* attr) {
  WEFT_REQUIRE(iface);
  WEFT_REQUIRE(attr);
  const Interface::Properties& properties = impl(iface).properties();
  const uint32_t allowed = impl(iface).worker().limits().emulate ? 0 : kAllOperations;
  WEFT_CHECK(write_attr(attr, {.size = 0,
                               .transport = properties.transport,
                               .device = properties.device.c_str(),
                               .max_short = impl(iface).max_bcopy(),
                               .max_bcopy = impl(iface).max_bcopy(),
                               .max_am_zcopy = kLongestMessage,
                               .native_allocated = properties.native_allocated & allowed,
                               .native_registered = properties.native_registered & allowed,
                               .latency = properties.latency,
                               .bandwidth = properties.bandwidth,
                               .max_tag_short = weft::ucp::kLongestShort,
                               .has_atomics = properties.has_atomics ? 1 : 0,
                               .reserved = 0}));
  return WEFT_OK;
}

weft_status_t weft_interface_counters(weft_interface_t* iface, weft_counters_t* counters) {
  WEFT_REQUIRE(iface);
  WEFT_REQUIRE(counters);
  Worker& worker = impl(iface).worker();
  return locked(worker, [&] {
    const Counters total = worker.counters(impl(iface));
    return write_attr(counters, {.size = 0,
                                 .am_sent = total.sent.count,
                                 .am_sent_bytes = total.sent.payload_bytes(),
                                 .am_received = total.received.count,
                                 .am_received_bytes = total.received.payload_bytes(),
                                 .puts = total.puts.count,
                                 .put_bytes = total.puts.bytes,
                                 .gets = total.gets.count,
                                 .get_bytes = total.gets.bytes,
                                 .atomics = total.atomics.count,
                                 .emulated = total.emulated,
                                 .no_resource = total.no_resource,
                                 .pending = total.pending});
  });
}
