// Applies and answers the atomics that peers send as requests. Nothing in a request is trusted.
#include <cstring>

#include "arithmetic.h"
#include "atomic.h"
#include "endpoint.h"

namespace weft::ofi {
namespace {

int gpu_error() {
  log_warning(weft_last_error());
  return FI_EIO;
}

// Appends the old values to `answer`, and returns a positive code or zero.
int serve(Domain& domain, const weft_message_t& message, std::vector<std::byte>& answer) {
  AtomicRequest request{};
  if (message.length < sizeof request) return FI_EINVAL;
  std::memcpy(&request, message.data, sizeof request);
  const size_t size = element_size(request.type, request.op);
  const size_t length = size * request.count;
  const size_t arrays = size_t{request.has_operands()} + size_t{request.compares != 0};
  if (size == 0 || length > kAtomicSize || message.length != sizeof request + arrays * length) return FI_EINVAL;

  const uint64_t rights =
      !request.has_operands() ? FI_REMOTE_READ : FI_REMOTE_WRITE | (request.fetches != 0 ? FI_REMOTE_READ : 0);
  RegionTable& regions = domain.regions;
  const std::lock_guard lock(regions.mutex);
  const auto region = regions.by_key.find(request.key);
  std::byte* elements =
      region != regions.by_key.end() ? region->second->locate(request.address, length, rights) : nullptr;
  if (elements == nullptr) return FI_EACCES;

  // GPU memory is changed in a copy, which the lock keeps from every other atomic.
  std::vector<std::byte> copy(region->second->is_on_gpu() ? length : 0);
  std::byte* const on_gpu = copy.empty() ? nullptr : std::exchange(elements, copy.data());
  if (weft_memory_copy(domain.context(), copy.data(), on_gpu, copy.size()) != WEFT_OK) return gpu_error();

  answer.resize(sizeof(AtomicAnswer) + length);
  const std::byte* operands = static_cast<const std::byte*>(message.data) + sizeof request;
  const std::byte* compares = operands + (request.has_operands() ? length : 0);
  for (size_t offset = 0; offset < length; offset += size) {
    apply(request.type, request.op, elements + offset, request.has_operands() ? operands + offset : nullptr,
          request.compares != 0 ? compares + offset : nullptr, &answer[sizeof(AtomicAnswer) + offset]);
  }
  if (request.fetches == 0) answer.resize(sizeof(AtomicAnswer));
  if (request.has_operands() && weft_memory_copy(domain.context(), on_gpu, copy.data(), copy.size()) != WEFT_OK)
    return gpu_error();
  return 0;
}

// An answer that cannot be sent is dropped: its lane has failed at the other end too.
void on_answered(weft_completion_t* completion, weft_status_t /*status*/) {
  Operation& answer = Operation::of(completion);
  answer.endpoint.recycle(answer);
}

weft_status_t try_to_answer(Operation& answer) {
  const weft_status_t status = send_bytes(answer.reply, kAtomicAnswer, answer.bytes, answer.when_done(on_answered));
  if (status != WEFT_NO_RESOURCE && status != WEFT_IN_PROGRESS) on_answered(&answer, status);
  return status;
}

weft_status_t answer_later(weft_pending_t* pending, weft_status_t status) {
  Operation& answer = Operation::of(pending);
  if (status != WEFT_OK) {
    on_answered(&answer, status);
  } else if (try_to_answer(answer) == WEFT_NO_RESOURCE) {
    return WEFT_NO_RESOURCE;
  }
  weft_endpoint_release(answer.reply);
  return WEFT_OK;
}

}  // namespace

weft_status_t send_bytes(weft_endpoint_t* connection, unsigned handler, std::span<std::byte> bytes,
                         weft_completion_t* completion) {
  constexpr size_t kAlwaysShort = 128;
  if (bytes.size() <= kAlwaysShort) return weft_am_short(connection, handler, bytes.data(), bytes.size(), 0);
  const weft_iov_t piece = {bytes.data(), bytes.size(), nullptr};
  return weft_am_zcopy(connection, handler, &piece, 1, WEFT_HOST_BUFFER, completion);
}

void on_atomic_request(void* endpoint, const weft_message_t* message) {
  Endpoint& target = *static_cast<Endpoint*>(endpoint);
  guarded([&] {
    Operation& answer = target.spare_operation();
    answer.bytes.resize(sizeof(AtomicAnswer));
    // Answers are paired by their order, so even a lack of memory must get one.
    const int code = guarded([&] { return serve(*target.domain, *message, answer.bytes); });
    const AtomicAnswer header = {uint32_t(std::abs(code)), target.domain->has_gpus()};
    std::memcpy(answer.bytes.data(), &header, sizeof header);
    answer.reply = message->reply;
    answer.unlink();
    if (try_to_answer(answer) != WEFT_NO_RESOURCE) return;
    weft_endpoint_hold(answer.reply);
    weft_pending_add(answer.reply, answer.when_there_is_room(answer_later));
  });
}

}  // namespace weft::ofi
