// The checks that the C entry points share.
#include "uct/api/entry.h"

#include "uct/base/gpu/stager.h"

namespace weft::uct {
namespace {

constexpr size_t kLargestStruct = 1024;

}  // namespace

weft_status_t refuse(const char* function, Status status) {
  return to_public(fail(status, "%s: %s", function, last_error()));
}

Status look_up(const Worker& worker, unsigned flags, Buffers& buffers) noexcept {
  const MemoryType stated = (flags & WEFT_HOST_BUFFER) != 0 ? MemoryType::kHost : MemoryType::kUnknown;
  return ucs::without_exceptions([&] {
    buffers.placement = WEFT_TRY(worker.context().gpus().place(buffers.iov, stated));
    return Status::kOk;
  });
}

Result<Bytes> fetch_short(Worker& worker, unsigned flags, Bytes data) {
  const weft_iov_t piece{const_cast<std::byte*>(data.data()), data.size(), nullptr};
  Buffers buffers{{&piece, 1}, data.size()};
  WEFT_TRY(look_up(worker, flags, buffers));
  return buffers.gpu() != nullptr ? worker.stager().copy_to_host(*buffers.gpu(), data) : data;
}

Status check_struct_size(size_t size, size_t least) {
  if (size >= least && size <= kLargestStruct) return Status::kOk;
  return fail(Status::kInvalid, "the struct's size field is %zu: set it to the struct's sizeof, which is %zu", size,
              least);
}

Status read_params(const void* given, MutableBytes params) {
  std::ranges::fill(params, std::byte{0});
  if (given == nullptr) return Status::kOk;
  const size_t size = *static_cast<const size_t*>(given);
  WEFT_TRY(check_struct_size(size, params.size()));
  const Bytes unknown = ucs::bytes_at(given, size).subspan(params.size());
  if (std::ranges::any_of(unknown, [](std::byte byte) { return byte != std::byte{0}; })) {
    return fail(Status::kUnsupported,
                "the struct's size is %zu, and it sets fields past the %zu bytes that Weft %s knows", size,
                params.size(), weft_version());
  }
  std::memcpy(params.data(), given, params.size());
  return Status::kOk;
}

}  // namespace weft::uct
