// Posts receive buffers in batches.
#include "uct/verbs/common/receive_queue.h"

namespace weft::uct::verbs {

Status ReceiveQueue::fill_to(size_t count) {
  WEFT_TRY(pool_.open());
  target_ = std::clamp(count, target_, shape_.depth);
  int error = 0;
  while (count_ < target_ && (error = post_batch()) == 0) {
  }
  if (count_ != 0) return Status::kOk;
  errno = error;
  return ucs::fail_errno("cannot post a receive buffer: check the locked-memory limit (ulimit -l), and see dmesg");
}

void ReceiveQueue::post_more() {
  if (count_ <= target_ / 4) target_ = std::min(2 * target_, shape_.depth);
  while (count_ < target_ && post_batch() == 0) {
  }
}

// Returns an errno, or zero.
int ReceiveQueue::post_batch() {
  std::array<ibv_recv_wr, kBatch> requests;
  std::array<ibv_sge, kBatch> pieces;
  std::array<Packet*, kBatch> packets;
  size_t length = 0;
  for (; length < std::min(kBatch, target_ - count_) && (packets[length] = pool_.get()) != nullptr; ++length) {
    Packet& packet = *packets[length];
    packet.poster = this;
    pieces[length] = {reinterpret_cast<uintptr_t>(packet.data() - shape_.headroom), shape_.headroom + shape_.capacity,
                      uint32_t(packet.local_key)};
    requests[length] = {reinterpret_cast<uintptr_t>(&packet), requests.data() + length + 1, &pieces[length], 1};
  }
  if (length == 0) return ENOMEM;
  requests[length - 1].next = nullptr;

  ibv_recv_wr* refused_request = requests.data();
  const int error = shape_.shared != nullptr ? ibv_post_srq_recv(shape_.shared, requests.data(), &refused_request)
                                             : ibv_post_recv(shape_.pair, requests.data(), &refused_request);
  const size_t accepted = error == 0 || refused_request == nullptr ? length : refused_request - requests.data();
  for (Packet* packet : std::span(packets).first(accepted)) posted_.push_back(*packet);
  for (Packet* packet : std::span(packets).subspan(accepted, length - accepted)) packet->release();
  count_ += accepted;
  return error;
}

}  // namespace weft::uct::verbs
