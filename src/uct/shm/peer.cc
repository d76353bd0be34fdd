// Reaches into another process on this machine: through what it has shared, and by cross-memory attach.
#include "uct/shm/peer.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace weft::uct::shm {
namespace {

iovec remote_range(uint64_t address, size_t length) {
  return {reinterpret_cast<void*>(address), length};  // NOLINT(performance-no-int-to-ptr): it is the peer's pointer
}

}  // namespace

Result<std::shared_ptr<Peer>> Peer::create(const Introduction& introduction, std::span<ucs::Descriptor> descriptors,
                                           pid_t pid) {
  auto peer = std::make_shared<Peer>();
  peer->inbox_ = WEFT_TRY(ucs::Mapping::of_segment(descriptors[0], Inbox::kBulkOffset));
  peer->ledger_ = WEFT_TRY(ucs::Mapping::of_segment(descriptors[1], sizeof(Ledger)));
  peer->wakeup_ = ucs::Wakeup(std::move(descriptors[2]));
  peer->introduction_ = introduction;
  peer->pid_ = pid;
  if (pid == 0) peer->cma_ = Cma::kDenied;
  if (introduction.allows_cma == 0) peer->cma_ = Cma::kOff;
  return peer;
}

Status Peer::check() const {
  // In this order, as a worker that closes properly does so before its context's thread ends.
  const bool ended = (ledger().life.load(std::memory_order_acquire) & FUTEX_OWNER_DIED) != 0;
  if (inbox().closed.load(std::memory_order_relaxed) != 0)
    return fail(Status::kPeerClosed, "the peer has closed its worker");
  return ended ? peer_process_ended() : Status::kOk;
}

std::optional<Bytes> Peer::bulk_frame(BulkRecord record) const {
  const bool fits = record.length <= kMaxFrame && uint64_t{record.offset} + record.length <= inbox_.size();
  if (!fits || record.offset % 8 != 0) return std::nullopt;
  return Bytes(inbox_.data() + record.offset, record.length);
}

const std::atomic<uint64_t>& Peer::life_of(const Stamp& stamp) const {
  static constexpr std::atomic<uint64_t> kNeverValid = 0;
  const bool backed =
      stamp.slot < std::min<uint64_t>(ledger().slots_backed.load(std::memory_order_relaxed), Ledger::kSlots);
  return backed ? ledger().stamps[stamp.slot] : kNeverValid;
}

const Peer::Segment* Peer::find_segment(const Stamp& stamp) const {
  const auto found = segments_.find(stamp.value);
  return found == segments_.end() ? nullptr : &found->second;
}

void Peer::add_segment(const Stamp& stamp, const ucs::Descriptor& fd, const ucs::Log& log) {
  drop_freed_segments();
  const auto [place, is_new] = segments_.try_emplace(stamp.value, Segment{stamp, nullptr});
  if (!is_new || !fd) return;
  if (Result<ucs::Mapping> mapping = ucs::Mapping::of_segment(fd, 1); mapping.ok()) {
    place->second.mapping = std::make_shared<ucs::Mapping>(std::move(*mapping));
  } else {
    log.info("treating a peer's allocation as private memory: %s", last_error());
  }
}

// A mapping here keeps the owner's pages from going back to the system.
void Peer::drop_freed_segments() {
  std::erase_if(segments_, [&](const auto& entry) {
    return life_of(entry.second.stamp).load(std::memory_order_relaxed) != entry.first;
  });
}

bool Peer::allows_cma() {
  if (cma_ == Cma::kUntried) {
    std::byte byte{};
    const iovec local{&byte, 1};
    const bool works = copy_once(false, {&local, 1}, remote_range(introduction_.probe_address, 1)) == 1;
    denial_ = errno;
    if (!works && failed(check())) return false;  // no denial, only a peer that has gone
    cma_ = works ? Cma::kAllowed : Cma::kDenied;
  }
  return cma_ == Cma::kAllowed;
}

const char* Peer::cma_denial() const {
  // ESRCH says only that its main thread has ended, as that of a process that was just killed has.
  if (cma_ != Cma::kDenied || denial_ == ESRCH) return nullptr;
  if (denial_ == 0) return "it is in another PID namespace";
  if (denial_ == ENOSYS)
    return "a seccomp filter, or a kernel without CONFIG_CROSS_MEMORY_ATTACH, forbids process_vm_readv";
  return "process_vm_readv is not permitted: see Yama's kernel.yama.ptrace_scope, and a container's seccomp filter";
}

// Not through libc, whose wrappers the sanitizers intercept to look at ranges that are not this process's.
ssize_t Peer::copy_once(bool to_peer, std::span<const iovec> local, const iovec& remote) const {
  return syscall(to_peer ? SYS_process_vm_writev : SYS_process_vm_readv, pid_, local.data(), local.size(), &remote, 1L,
                 0L);
}

Status Peer::copy(bool to_peer, Pieces& local, uint64_t address) {
  while (local.remaining() != 0) {  // a call stops short at 2 GiB, and before a page that it cannot use
    WEFT_TRY(check());              // once the peer has ended, its pid may come to mean another process
    const ssize_t copied = copy_once(to_peer, local.rest(), remote_range(address, local.remaining()));
    if (copied > 0) {
      local.advance(copied);
      address += copied;
    } else if (copied == 0 || errno == EFAULT) {
      return fail(Status::kAccess,
                  "cannot copy %s 0x%" PRIx64
                  " in the peer: a page there, or of the local buffer, is not "
                  "mapped or is protected",
                  to_peer ? "to" : "from", address);
    } else if (errno == ENOMEM) {
      return ucs::fail_errno("cannot copy to or from the peer");
    } else {
      denial_ = errno;
      WEFT_TRY(check());
      cma_ = Cma::kDenied;
      return Status::kUnsupported;
    }
  }
  return Status::kOk;
}

}  // namespace weft::uct::shm
