// Native access to the peer's memory: mapping what Weft allocated, and cross-memory attach for the rest.
#include <algorithm>

#include "uct/shm/interface.h"
#include "uct/shm/link.h"

namespace weft::uct::shm {

Status ShmLink::attach(RemoteKey& key) {
  if (is_on_gpu(key.range.type())) return attach_gpu(key);
  ByteReader reader(key.parts.first(kCode).value_or(Bytes{}));
  const auto part = reader.read<KeyPart>();
  if (!reader.ok() || part.region.value == 0 || end_) return Status::kOk;
  if (peer_ == nullptr) {
    open();
    ask_for_segment(part.segment);  // now, so that one wait serves for both
    return Status::kInProgress;
  }

  NativeAccess native{
      .life = &peer_->life_of(part.region), .alive = part.region.value, .words = {part.address}, .keeps = {peer_}};
  if (part.segment.value != 0 && !native.is_stale()) {
    const Peer::Segment* segment = peer_->find_segment(part.segment);
    if (segment == nullptr) {
      ask_for_segment(part.segment);
      return Status::kInProgress;
    }
    if (segment->mapping && Range{.length = segment->mapping->size()}.covers(part.segment_offset, key.range.length)) {
      native.mapped = segment->mapping->data() + part.segment_offset;
      native.operations = kAllOperations;
      native.keeps[1] = segment->mapping;
    }
  }
  if (native.mapped == nullptr && allows_cma()) native.operations = kZcopyOperations;
  key.native = std::move(native);
  return Status::kOk;
}

void ShmLink::ask_for_segment(const Stamp& segment) {
  if (segment.value == 0 || std::ranges::find(wanted_segments_, segment.value) != wanted_segments_.end()) return;
  const Status status = ucs::without_exceptions([&] {
    wanted_segments_.push_back(segment.value);
    control_.send(Control::Kind::kWantSegment, ucs::bytes_of(segment));
    return Status::kOk;
  });
  if (failed(status)) control_.end(status);
}

bool ShmLink::allows_cma() const {
  if (!iface_.options().cma) return false;
  if (peer_->allows_cma()) return true;
  if (const char* reason = peer_->cma_denial(); reason != nullptr && !iface_.cma_noticed().exchange(true)) {
    iface_.worker().log().warn(
        "cma does not reach a peer, as %s. Long transfers go through shared buffers instead, which "
        "is slower; WEFT_TLS=^cma silences this",
        reason);
  }
  return false;
}

Status ShmLink::transfer(Operation& operation, Iov /*iov*/, RemoteKey& key, uint64_t address) {
  if (operation.data.gpu() != nullptr) return transfer_on_gpu(operation, key, address);
  if (!allows_cma()) {
    key.native.operations &= ~kZcopyOperations;
    return Status::kUnsupported;
  }
  const bool worth_sharing =
      operation.data.rest().size() == 1 && operation.data.remaining() >= iface_.options().share_size;
  if (worth_sharing) conclude_copies();  // a caller that streams need not progress in between
  const auto copy = worth_sharing ? std::ranges::find_if(copies_, &SharedCopy::is_free) : copies_.end();

  // Calls for help must not fill the ring of a peer that never progresses.
  Status status = Status::kOk;
  if (copy != copies_.end() && open() && express_.writer.position() - express_.writer.consumed() < max_inline_ * 2 &&
      express_.writer.reserve(0)) {
    status = share(*copy, operation, key, address);
  } else {
    Pieces local = operation.data;
    status =
        peer_->copy(operation.kind == Operation::Kind::kPut, local, key.native.words[0] + (address - key.range.origin));
  }
  if (status == Status::kUnsupported && !allows_cma()) key.native.operations &= ~kZcopyOperations;
  return status;
}

Status ShmLink::share(SharedCopy& copy, Operation& operation, const RemoteKey& key, uint64_t address) {
  const size_t index = &copy - copies_.data();
  copy.open(out_->jobs[index], operation, key.range.key, address, key.native.words[0] + (address - key.range.origin));
  publish(kHelp | index, 0);
  copy.work(*peer_);
  if (copy.is_settled()) return copy.conclude(*peer_);
  iface_.add_waiting(*this);
  return Status::kInProgress;
}

void ShmLink::conclude_copies() {
  for (SharedCopy& copy : copies_) {
    if (copy.is_free() || !copy.is_settled()) continue;
    const Status status = copy.conclude(*peer_);
    if (status == Status::kUnsupported) static_cast<void>(allows_cma());  // for its notice
    endpoint_->on_transferred(copy.operation(), status);
  }
}

void ShmLink::help() {
  if (!iface_.options().cma || !peer_->allows_cma()) return;
  for (CopyJob& job : in_->jobs) {
    if (help_with(job, *peer_, iface_.worker().regions())) iface_.worker().schedule(helper_);
  }
  wake_writer();
}

}  // namespace weft::uct::shm
