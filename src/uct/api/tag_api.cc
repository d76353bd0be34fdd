// The C entry points for tagged messages.
#include "ucp/tags.h"
#include "uct/api/entry.h"

using namespace weft::uct;  // NOLINT(google-build-using-namespace)
using weft::ucp::Tags;

namespace {

Status check_space(uint32_t space) {
  if (space < WEFT_TAG_SPACES) [[likely]]
    return Status::kOk;
  return fail(Status::kInvalid, "there is no tag space %u: they go from 0 to %d", space, WEFT_TAG_SPACES - 1);
}

[[gnu::always_inline]] inline Status check_filter(weft_worker_t* worker, const weft_tag_filter_t* filter) {
  WEFT_TRY(not_null(worker != nullptr, "worker"));
  WEFT_TRY(not_null(filter != nullptr, "filter"));
  if (filter->source != nullptr && &impl(filter->source).worker() != worker) [[unlikely]]
    return fail(Status::kInvalid, "the filter's source is an endpoint of another worker");
  WEFT_TRY(check_flags(filter->flags, 0));
  return check_space(filter->space);
}

Status check_callback(const weft_receive_t* receive) {
  return not_null(receive == nullptr || receive->callback != nullptr, "the receive's callback");
}

}  // namespace

weft_status_t weft_tag_send(weft_endpoint_t* endpoint, const weft_envelope_t* envelope, const weft_iov_t* iov,
                            size_t iov_count, unsigned flags, weft_completion_t* completion) {
  Buffers buffers;
  WEFT_REQUIRE(endpoint);
  WEFT_REQUIRE(envelope);
  WEFT_CHECK(check_space(envelope->space));
  WEFT_CHECK(read_iov(impl(endpoint).worker(), iov, iov_count, flags, buffers));
  WEFT_CHECK(check_flags(flags, WEFT_MORE | WEFT_REMOTE_COMPLETE | WEFT_MATCH_COMPLETE | kBufferFlags));
  WEFT_CHECK(check_completion(completion));
  Worker& worker = impl(endpoint).worker();
  return locked(endpoint,
                [&](Endpoint& self) { return Tags::of(worker).send(self, *envelope, buffers, flags, completion); });
}

[[gnu::flatten]] weft_status_t weft_tag_send_short(weft_endpoint_t* endpoint, const weft_envelope_t* envelope,
                                                   const void* data, size_t length, unsigned flags) {
  WEFT_REQUIRE(endpoint);
  WEFT_REQUIRE(envelope);
  WEFT_CHECK(check_space(envelope->space));
  WEFT_CHECK(not_null(data != nullptr || length == 0, "the buffer"));
  WEFT_CHECK(check_length(length, weft::ucp::kLongestShort, "max_tag_short"));
  WEFT_CHECK(check_flags(flags, WEFT_MORE | kBufferFlags));
  Worker& worker = impl(endpoint).worker();
  return locked(endpoint, [&](Endpoint& self) {
    return Tags::send_short(self, *envelope, WEFT_TRY(short_data(worker, flags, data, length)), flags);
  });
}

[[gnu::flatten]] weft_status_t weft_tag_receive(weft_worker_t* worker, const weft_tag_filter_t* filter,
                                                const weft_iov_t* iov, size_t iov_count, unsigned flags,
                                                weft_receive_t* receive) {
  Buffers buffers;
  WEFT_CHECK(check_filter(worker, filter));
  WEFT_CHECK(read_iov(impl(worker), iov, iov_count, flags, buffers));
  WEFT_CHECK(check_flags(flags, kBufferFlags));
  WEFT_REQUIRE(receive);
  WEFT_CHECK(check_callback(receive));
  return locked(impl(worker), [&] { return Tags::of(impl(worker)).post(*filter, buffers, *receive); });
}

weft_status_t weft_tag_cancel(weft_worker_t* worker, weft_receive_t* receive) {
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(receive);
  return locked(impl(worker), [&] { return Tags::of(impl(worker)).cancel(*receive); });
}

weft_status_t weft_tag_probe(weft_worker_t* worker, const weft_tag_filter_t* filter, weft_tag_info_t* info,
                             size_t info_size, weft_claim_t** claim) {
  WEFT_CHECK(check_filter(worker, filter));
  WEFT_REQUIRE(info);
  WEFT_CHECK(check_struct_size(info_size, sizeof *info));
  return locked(impl(worker), [&] {
    weft::ucp::Message* message = WEFT_TRY(Tags::of(impl(worker)).probe(*filter, claim != nullptr));
    std::memset(static_cast<void*>(info), 0, info_size);
    *info = message->info;
    if (claim != nullptr) *claim = message;
    return Status::kOk;
  });
}

weft_status_t weft_tag_receive_claimed(weft_worker_t* worker, weft_claim_t* claim, const weft_iov_t* iov,
                                       size_t iov_count, unsigned flags, weft_receive_t* receive) {
  Buffers buffers;
  WEFT_REQUIRE(worker);
  WEFT_REQUIRE(claim);
  WEFT_CHECK(read_iov(impl(worker), iov, iov_count, flags, buffers));
  WEFT_CHECK(check_flags(flags, kBufferFlags));
  WEFT_CHECK(check_callback(receive));
  return locked(impl(worker), [&] {
    return Tags::of(impl(worker)).receive_claimed(static_cast<weft::ucp::Message&>(*claim), buffers, receive);
  });
}
