// Cuts a transfer into chunks that either process claims.
#include "uct/shm/shared_copy.h"

#include <thread>

#include "uct/base/operation.h"

namespace weft::uct::shm {
namespace {

constexpr uint64_t kUnit = 4096;  // 32 bits of these are more than a process can map

// Chunks shrink as the job nears its end, so that both sides finish together. Each costs a system call.
constexpr uint32_t kFewestUnits = 16;
constexpr uint32_t kMostUnits = 256;

constexpr uint64_t kBytesPerHelp = 4 << 20;

// A helper that is inside the system call needs far less, even when it must first get its core back.
constexpr Duration kRevokePatience = std::chrono::seconds(1);

enum Trouble : uint16_t { kHelperFailed = 1, kRevoked = 2 };

enum class End { kFront, kBack };

struct Chunk {
  [[nodiscard]] uint64_t offset() const { return first * kUnit; }
  [[nodiscard]] uint64_t length(uint64_t total) const { return std::min(units * kUnit, total - offset()); }

  uint32_t first = 0;
  uint32_t units = 0;
};

uint32_t units_in(uint64_t length) { return (length + kUnit - 1) / kUnit; }

uint64_t span_of(uint32_t first, uint32_t end) { return uint64_t{end} << 32 | first; }

// A claim needs no generation: the helper reads the job only after claiming, and then the job cannot be used again.
Chunk claim(CopyJob& job, End from) {
  uint64_t span = job.unclaimed.load(std::memory_order_relaxed);
  for (;;) {
    const auto first = uint32_t(span);
    const auto end = uint32_t(span >> 32);
    if (first >= end) return {};
    const uint32_t left = end - first;
    // Whoever comes first to a short job leaves half of it.
    const uint32_t fewest = first == 0 && from == End::kFront ? std::min(kFewestUnits, (left + 1) / 2) : kFewestUnits;
    const uint32_t units = std::min(left, std::clamp(left / 3, fewest, kMostUnits));
    const uint64_t rest = from == End::kFront ? span_of(first + units, end) : span_of(first, end - units);
    if (job.unclaimed.compare_exchange_weak(span, rest, std::memory_order_acquire)) {  // pairs with SharedCopy::open
      return {from == End::kFront ? first : end - units, units};
    }
  }
}

bool copy_as_helper(CopyJob& job, Chunk chunk, const Peer& peer, RegionReader& regions) {
  const bool is_put = job.is_put != 0;
  const uint64_t length = chunk.length(job.length);
  const uint64_t address = job.remote_address + chunk.offset();
  Result<RegionReader::Pin> region =
      regions.pin(job.key, address, length, is_put ? WEFT_ACCESS_REMOTE_WRITE : WEFT_ACCESS_REMOTE_READ);
  if (!region.ok() || failed(peer.check())) return false;

  // Sequentially consistent with revoke: either we see its mark, or its zero replaces this length.
  job.chunk.iov_base =
      reinterpret_cast<void*>(job.initiator_address + chunk.offset());  // NOLINT(performance-no-int-to-ptr)
  std::atomic_ref(job.chunk.iov_len).store(length);
  if (job.trouble.load() != 0) return false;
  const iovec local{(*region)->at(address), length};
  return peer.copy_once(!is_put, {&local, 1}, job.chunk) == ssize_t(length);
}

}  // namespace

void SharedCopy::open(CopyJob& job, Operation& operation, uint64_t key, uint64_t remote_address, uint64_t address) {
  job_ = &job;
  operation_ = &operation;
  local_ = operation.data.front(SIZE_MAX);
  address_ = address;

  job.helped.store(0, std::memory_order_relaxed);
  job.trouble.store(0, std::memory_order_relaxed);
  job.is_put = operation.kind == Operation::Kind::kPut ? 1 : 0;
  job.key = key;
  job.remote_address = remote_address;
  job.initiator_address = reinterpret_cast<uintptr_t>(local_.data());
  job.length = local_.size();

  const uint32_t units = units_in(local_.size());
  job.unclaimed.store(span_of(0, units), std::memory_order_release);  // pairs with claim
  own_units_ = 0;
}

void SharedCopy::work(Peer& peer) {
  for (Chunk chunk; !failure_ && (chunk = claim(*job_, End::kFront)).units != 0;) {
    own_units_ += chunk.units;
    failure_.capture(copy(peer, chunk.offset(), chunk.length(local_.size())));
  }
  if (failure_) claim_rest();
}

void SharedCopy::claim_rest() {
  const uint64_t span = job_->unclaimed.exchange(0, std::memory_order_relaxed);
  own_units_ += uint32_t(span >> 32) - uint32_t(span);
}

Status SharedCopy::copy(Peer& peer, uint64_t offset, uint64_t length) const {
  Pieces part;
  part.assign(std::array{weft_iov_t{&local_[offset], length, nullptr}});
  return peer.copy(operation_->kind == Operation::Kind::kPut, part, address_ + offset);
}

// Sequentially consistent, for an initiator that has announced its sleep. Pairs with help_with.
bool SharedCopy::is_settled() const { return own_units_ + job_->helped.load() == units_in(local_.size()); }

Status SharedCopy::conclude(Peer& peer) {
  const bool helper_failed = std::exchange(job_, nullptr)->trouble.load(std::memory_order_relaxed) != 0;
  if (failure_) return std::exchange(failure_, {}).raise();
  return helper_failed ? copy(peer, own_units_ * kUnit, local_.size() - own_units_ * kUnit) : Status::kOk;
}

// A helper that has been stopped may go on much later. It cannot be stopped inside the system call, so it is before it,
// and the kernel has yet to read the chunk's length, which is now zero.
void SharedCopy::revoke(const Peer& peer) {
  claim_rest();
  job_->trouble.fetch_or(kRevoked);
  std::atomic_ref(job_->chunk.iov_len).store(0);
  for (const Time end = ucs::after(kRevokePatience); !is_settled() && !failed(peer.check()) && ucs::now() < end;) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  job_ = nullptr;
}

bool help_with(CopyJob& job, const Peer& peer, RegionReader& regions) {
  for (uint64_t total = 0; total < kBytesPerHelp;) {
    if (job.trouble.load(std::memory_order_relaxed) != 0) return false;
    const Chunk chunk = claim(job, End::kBack);
    if (chunk.units == 0) return false;
    if (!copy_as_helper(job, chunk, peer, regions)) job.trouble.fetch_or(kHelperFailed, std::memory_order_relaxed);
    job.helped.fetch_add(chunk.units);  // pairs with is_settled
    total += chunk.units * kUnit;
  }
  return true;
}

}  // namespace weft::uct::shm
