// Posts requests, and retires them as they complete.
#include "uct/verbs/common/send_queue.h"

namespace weft::uct::verbs {
namespace {

const char* name_of(ibv_wr_opcode opcode) {
  if (opcode == IBV_WR_SEND) return "a send";
  if (opcode == IBV_WR_RDMA_WRITE) return "an RDMA write";
  return opcode == IBV_WR_RDMA_READ ? "an RDMA read" : "an atomic";
}

}  // namespace

Status explain_failure(const char* operation, const ibv_wc& completion) {
  const auto [status, cause] = [&]() -> std::pair<Status, const char*> {
    switch (completion.status) {
      case IBV_WC_RETRY_EXC_ERR:
        return {Status::kPeerLost, "the peer's process has ended, or the network between loses its packets"};
      case IBV_WC_REM_ACCESS_ERR:
        return {Status::kAccess, "the key was released, or does not allow the access"};
      case IBV_WC_WR_FLUSH_ERR:
        return {Status::kPeerLost,
                "the connection had failed: the device refused an access by the peer, or its port is down"};
      case IBV_WC_REM_INV_REQ_ERR:
      case IBV_WC_REM_OP_ERR:
      case IBV_WC_LOC_LEN_ERR:
      case IBV_WC_BAD_RESP_ERR:
        return {Status::kProtocol, "the two devices disagree, as on the MTU or on atomics: see dmesg on both"};
      case IBV_WC_LOC_PROT_ERR:
        return {Status::kInvalid, "a local buffer's registration was released while it was in use"};
      case IBV_WC_LOC_QP_OP_ERR:
        return {Status::kSystem, "this side's port is down, or has no route to the peer"};
      default:
        return {Status::kSystem, "the device or its driver is at fault: see dmesg"};
    }
  }();
  return fail(status, "%s ended with \"%s\" (vendor code 0x%x). Most likely %s", operation,
              ibv_wc_status_str(completion.status), completion.vendor_err, cause);
}

// ---- The chain

SendChain::SendChain(size_t completions, const PacketHome& home, const char* name)
    : room_(completions), scarce_room_(completions / 2), scraps_({name, kLongestSignal, 4}, home) {
  for (size_t i = 0; i < kLongest; ++i) {
    requests_[i].sg_list = &pieces_[i];
    requests_[i].next = &requests_[i] + 1;
  }
}

// Only the last of a chain is signalled. So must every one be once room is scarce, or idle queues could keep it all.
void SendChain::post() {
  SendQueue& queue = *queue_;
  ibv_send_wr& last = requests_[length_ - 1];
  last.next = nullptr;
  if (std::exchange(needs_signal_, false) || room_ <= scarce_room_ ||
      queue.posted_ - queue.signalled_ >= std::min(SendQueue::kRequestsPerSignal, queue.depth_ / 2)) {
    last.send_flags |= IBV_SEND_SIGNALED;
    queue.signalled_ = queue.posted_;
  }
  ibv_send_wr* refused_request = nullptr;
  const int error = ibv_post_send(queue.pair_, requests_.data(), &refused_request);
  last.next = &last + 1;
  length_ = 0;
  while (inlined_count_ != 0) inlined_[--inlined_count_]->release();
  if (error == 0) [[likely]]
    return;
  errno = error;
  queue.fail_with(ucs::fail_errno("the device refused to post a request"));
}

// ---- A queue

SendQueue::SendQueue(SendChain& chain, const QueuePair& pair, size_t depth, Owner& owner)
    : chain_(chain),
      pair_(pair.handle.get()),
      max_inline_(pair.max_inline),
      owner_(&owner),
      depth_(std::bit_floor(depth)),
      slots_(depth_, Slot{this}) {}

SendQueue::~SendQueue() {
  while (completed_ != posted_) retire(slot_of(completed_), false);
}

void SendQueue::take_chain() {
  chain_.ring();
  chain_.queue_ = this;
}

void SendQueue::add(const Request& request, Packet& packet, void* token) {
  packet.hold();
  const ibv_sge piece = piece_of(packet.bytes(), uint32_t(packet.local_key));
  if (packet.length <= max_inline_ && token == nullptr) {
    append(request, piece, IBV_SEND_INLINE);
    chain_.inlined_[chain_.inlined_count_++] = &packet;
    return;
  }
  add(request, piece, token);
  slot_of(posted_ - 1).packet = &packet;
}

void SendQueue::add(const Request& request, const ibv_sge& piece, void* token) {
  append(request, piece, 0);
  slot_of(posted_ - 1).token = token;
  last_holder_ = posted_;
  chain_.needs_signal_ = true;
}

bool SendQueue::add_scrap(const Request& request, Bytes bytes) {
  Packet* scrap = chain_.take_scrap();
  if (scrap == nullptr) return false;
  ucs::copy_bytes(scrap->data(), bytes.data(), bytes.size());
  scrap->length = bytes.size();
  add(request, *scrap);
  scrap->release();
  return true;
}

// Requests complete in order, so one completion speaks for the unsignalled ones before it.
void SendQueue::complete(const ibv_wc& completion) {
  Slot& last = *reinterpret_cast<Slot*>(completion.wr_id & ~kMark);  // NOLINT(performance-no-int-to-ptr)
  SendQueue& queue = *last.queue;
  const uint64_t before = queue.completed_ + ((&last - &queue.slot_of(queue.completed_)) & (queue.depth_ - 1));
  while (queue.completed_ < std::min(before, queue.last_holder_)) queue.retire(queue.slot_of(queue.completed_), true);
  queue.chain_.room_ += before - std::exchange(queue.completed_, before);
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    if (queue.owner_ != nullptr) queue.fail_with(explain_failure(name_of(last.opcode), completion));
  }
  queue.retire(last, completion.status == IBV_WC_SUCCESS);
  if (queue.owner_ != nullptr) queue.owner_->on_room();
}

void SendQueue::retire(Slot& slot, bool has_succeeded) {
  ++completed_;
  ++chain_.room_;
  void* token = std::exchange(slot.token, nullptr);
  if (token != nullptr && has_succeeded && owner_ != nullptr) owner_->on_done(token);
  if (slot.packet != nullptr) std::exchange(slot.packet, nullptr)->release();
}

void SendQueue::fail_with(Status status) {
  if (owner_ != nullptr) std::exchange(owner_, nullptr)->on_broken(status);
}

}  // namespace weft::uct::verbs
