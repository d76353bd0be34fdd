// A completion queue: the operations that have ended, in that order, whether well or not.
#include "completion_queue.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "endpoint.h"

namespace weft::ofi {
namespace {

// An error entry's prov_errno is its code, and its err_data is Weft's message.
const char* explain(fid_cq* /*queue*/, int code, const void* text, char* buffer, size_t length) {
  const char* reason = static_cast<const char*>(text);
  if (reason == nullptr || *reason == '\0') reason = fi_strerror(code);
  if (buffer == nullptr || length == 0) return reason;
  std::snprintf(buffer, length, "%s", reason);
  return buffer;
}

// A wait condition is only a hint, and is passed over.
fi_ops_cq table = {
    .size = sizeof table,
    .read = [](fid_cq* queue, void* entries,
               size_t count) { return CompletionQueue::of(queue).read(entries, count, nullptr); },
    .readfrom = [](fid_cq* queue, auto... rest) { return CompletionQueue::of(queue).read(rest...); },
    .readerr = [](fid_cq* queue, fi_cq_err_entry* entry,
                  uint64_t) { return CompletionQueue::of(queue).read_error(*entry); },
    .sread = [](fid_cq* queue, void* entries, size_t count, const void*,
                int timeout) { return CompletionQueue::of(queue).wait_and_read(entries, count, nullptr, timeout); },
    .sreadfrom = [](fid_cq* queue, void* entries, size_t count, fi_addr_t* sources, const void*,
                    int timeout) { return CompletionQueue::of(queue).wait_and_read(entries, count, sources, timeout); },
    .signal = [](fid_cq* queue) { return CompletionQueue::of(queue).signal(); },
    .strerror = explain,
};

}  // namespace

CompletionQueue::CompletionQueue(Domain& owner, fi_cq_attr& attr, void* context)
    : Object(FI_CLASS_CQ, context), Waitable(owner, attr.wait_obj) {
  require((attr.flags & ~FI_AFFINITY) == 0, FI_EBADFLAGS, "a completion queue takes no flag but FI_AFFINITY");
  require(attr.format <= FI_CQ_FORMAT_TAGGED, FI_ENOSYS, "the completion format is unknown");
  if (attr.format == FI_CQ_FORMAT_UNSPEC) attr.format = FI_CQ_FORMAT_CONTEXT;
  format_ = attr.format;
  ops = &table;
}

// Each format is the start of the next.
template <class Entry>
size_t CompletionQueue::take_as(void* entries, size_t count, fi_addr_t* sources) {
  size_t taken = 0;
  for (; taken < count && !ended_.empty() && ended_.front().error == 0; ++taken) {
    Operation& operation = ended_.front();
    std::memcpy(static_cast<Entry*>(entries) + taken, &operation.entry, sizeof(Entry));
    if (sources != nullptr) sources[taken] = operation.endpoint.source_of(operation);
    operation.endpoint.recycle(operation);
  }
  return taken;
}

ssize_t CompletionQueue::take(void* entries, size_t count, fi_addr_t* sources) {
  if (ended_.empty()) return -FI_EAGAIN;
  if (ended_.front().error != 0) return -FI_EAVAIL;
  if (format_ == FI_CQ_FORMAT_TAGGED) return take_as<fi_cq_tagged_entry>(entries, count, sources);
  if (format_ == FI_CQ_FORMAT_DATA) return take_as<fi_cq_data_entry>(entries, count, sources);
  if (format_ == FI_CQ_FORMAT_MSG) return take_as<fi_cq_msg_entry>(entries, count, sources);
  return take_as<fi_cq_entry>(entries, count, sources);
}

ssize_t CompletionQueue::read(void* entries, size_t count, fi_addr_t* sources) {
  std::unique_lock lock(domain->mutex);
  const bool found_work = progress();
  const ssize_t result = take(entries, count, sources);
  lock.unlock();
  after_poll(found_work || result > 0);  // A peek that found nothing is no work.
  return result;
}

ssize_t CompletionQueue::wait_and_read(void* entries, size_t count, fi_addr_t* sources, int timeout) {
  if (!can_wait()) return -FI_EINVAL;
  return guarded([&] {
    // A signal ends every wait that is under way, or else the next one.
    const unsigned heard = signals_heard_;
    ssize_t result = -FI_EAGAIN;
    wait_until(timeout, [&] {
      if (result == -FI_EAGAIN) result = take(entries, count, sources);
      return result != -FI_EAGAIN || signals_ != heard;
    });
    if (result == -FI_EAGAIN) signals_heard_ = signals_.load();
    return result;
  });
}

ssize_t CompletionQueue::read_error(fi_cq_err_entry& entry) {
  const std::lock_guard lock(domain->mutex);
  if (ended_.empty() || ended_.front().error == 0) return -FI_EAGAIN;
  Operation& operation = ended_.front();
  std::memcpy(&entry, &operation.entry, sizeof operation.entry);
  entry.olen = operation.overflow;
  entry.err = entry.prov_errno = operation.error;

  if (entry.err_data_size == 0 || entry.err_data == nullptr || entry.err_data == error_text_.data()) {
    entry.err_data = error_text_.data();
    entry.err_data_size = error_text_.size();
  }
  const size_t length = std::min({operation.bytes.size(), entry.err_data_size - 1, kErrorTextSize - 1});
  *std::copy_n(operation.bytes.begin(), length, static_cast<std::byte*>(entry.err_data)) = std::byte{0};
  entry.err_data_size = length + 1;
  operation.endpoint.recycle(operation);
  return 1;
}

// It takes no lock, as under FI_THREAD_DOMAIN there is none, and the caller is not the thread that waits.
int CompletionQueue::signal() {
  if (!can_wait()) return -FI_EINVAL;
  ++signals_;
  ring();
  return 0;
}

int CompletionQueue::try_wait() {
  return try_wait_until([this] { return !ended_.empty(); });
}

}  // namespace weft::ofi
