// Checks accesses to a registered range, and packs its key.
#include "uct/base/region.h"

#include <algorithm>

#include "uct/base/atomics.h"

namespace weft::uct {
namespace {

const char* name_of(uint32_t right) {
  if (right == WEFT_ACCESS_REMOTE_READ) return "WEFT_ACCESS_REMOTE_READ";
  return right == WEFT_ACCESS_REMOTE_WRITE ? "WEFT_ACCESS_REMOTE_WRITE" : "WEFT_ACCESS_REMOTE_ATOMIC";
}

}  // namespace

Status Range::check(uint64_t address, uint64_t bytes, uint32_t right) const {
  if ((access & right) != right) return fail(Status::kAccess, "the range was registered without %s", name_of(right));
  if (covers(address, bytes)) return Status::kOk;
  return fail(Status::kAccess,
              "%" PRIu64 " bytes at 0x%" PRIx64 " lie outside the key's range of %" PRIu64 " bytes at 0x%" PRIx64,
              bytes, address, length, origin);
}

Result<Parts> unpack_key(Bytes packed, Range& range) {
  return open_envelope(kKeyEnvelope, packed.first(std::min<size_t>(packed.size(), WEFT_PACKED_KEY_MAX)),
                       std::as_writable_bytes(std::span(&range, 1)));
}

Result<uint64_t> Region::apply(std::byte* word, const weft_atomic_t& atomic) const {
  if (atomics_ != nullptr) return atomics_->apply(word, atomic);
  return apply_atomic(word, atomic.op, atomic.width, atomic.operand, atomic.compare);
}

void Region::finish_gpu_work() const {
  if (gpu() == nullptr) return;
  const std::lock_guard lock(gpu_mutex_);
  if (has_had_gpu_work_) gpu()->wait_for_streams();
}

const MemoryDomain::Registration* Region::registration(TransportCode code) const {
  const auto found = std::ranges::find(registrations_, code, &DomainRegistration::code);
  return found != registrations_.end() ? found->registration.get() : nullptr;
}

Result<size_t> Region::pack_key(MutableBytes buffer) const {
  EnvelopeWriter writer(kKeyEnvelope, buffer.first(std::min<size_t>(buffer.size(), WEFT_PACKED_KEY_MAX)));
  writer.write(range_);
  bool complete = true;
  for (const auto& [code, registration] : registrations_) complete &= registration->add_key_parts(writer);
  complete |= buffer.size() >= WEFT_PACKED_KEY_COMPACT;
  if (const std::optional<size_t> length = writer.finish(); length && complete) return *length;
  return fail(Status::kTooLarge, "the key does not fit in %zu bytes; %d are always enough", buffer.size(),
              WEFT_PACKED_KEY_COMPACT);
}

}  // namespace weft::uct
