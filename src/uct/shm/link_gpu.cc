// Direct copies between GPU buffers of this process and of the peer.
#include <unistd.h>

#include "uct/shm/interface.h"
#include "uct/shm/link.h"

namespace weft::uct::shm {
namespace {

// All zeros if the key has none.
GpuKeyPart part_of(const RemoteKey& key) {
  ByteReader reader(key.parts.first(kCode).value_or(Bytes{}));
  const auto part = reader.read<GpuKeyPart>();
  return reader.ok() ? part : GpuKeyPart{};
}

}  // namespace

// A driver does not let a process map its own memory, and it need not.
bool ShmLink::is_within_process() const { return pid_ == getpid(); }

// Mapping waits for the first copy, which says on which GPU, and which a process without one never makes.
Status ShmLink::attach_gpu(RemoteKey& key) {
  const GpuKeyPart part = part_of(key);
  if (part.region.value == 0 || end_) return Status::kOk;
  if (peer_ == nullptr) {
    open();
    return Status::kInProgress;
  }
  key.native = {.life = &peer_->life_of(part.region), .alive = part.region.value, .keeps = {peer_}};
  const bool both_share = iface_.worker().context().gpus().shares() && part.share.owner != 0;
  if (both_share && (part.share.size != 0 || is_within_process())) key.native.gpu_operations = kZcopyOperations;
  return Status::kOk;
}

Status ShmLink::transfer_on_gpu(Operation& operation, RemoteKey& key, uint64_t address) {
  if (!operation.data.is_all_on_gpu()) return Status::kUnsupported;
  WEFT_TRY(check_peer());
  const GpuKeyPart part = part_of(key);
  const uint64_t theirs = part.address + (address - key.range.origin);
  if (is_within_process()) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return endpoint_->initiator().copy_on_gpu(operation, {peer_, reinterpret_cast<std::byte*>(theirs)});
  }
  Gpus& gpus = iface_.worker().context().gpus();
  gpu_owner_ = part.share.owner;
  auto mapped = gpus.map(*operation.data.gpu(), part.share, theirs, operation.data.remaining());
  if (mapped.ok()) return endpoint_->initiator().copy_on_gpu(operation, *mapped);
  gpus.note_unmapped();
  key.native.gpu_operations = 0;
  return Status::kUnsupported;
}

Interface::GpuPath ShmInterface::gpu_path() const {
  if (!worker().context().gpus().shares()) return {false, "staged through host memory, as cuda_ipc is not in use"};
  return {true, "copied directly between GPU buffers by cuda_ipc, and otherwise staged through host memory"};
}

}  // namespace weft::uct::shm
