// Data on its way out of GPU memory. Some is copied to staging buffers while the link takes what was copied before.
#pragma once

#include "uct/base/gpu/staging_pool.h"

namespace weft::uct {

struct GpuQueues;

// Destroying it blocks until the GPU reads its source no more.
class Outflow final : private StagingUser, public ListNode<Outflow> {
 public:
  // For the first `length` bytes of `source`. With a region, nothing is read once that has been released.
  Outflow(Endpoint& endpoint, GpuQueues& queues, const Pieces& source, size_t length, const Region* region);
  ~Outflow() { stop(); }

  // Gives up its buffers and its place in the queue for them.
  void stop();

  // While other data is ahead of it on the link: gets its first bytes ready, if a buffer can be spared.
  Status read_ahead();

  // Sends what it can. After kNoResource, Endpoint::on_writable says when to go on. A type that is not one of data
  // takes it all in one frame.
  Status send(FrameType type);

  [[nodiscard]] size_t remaining() const { return unsent_.remaining(); }
  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }

 private:
  friend struct RetireOutflow;

  void on_turn() override;
  void on_filled() override;
  void give_up_buffers() override;

  [[nodiscard]] bool is_queued() const { return StagingUser::linked(); }
  Status read();
  Status read_one();
  Status fill(StagingBuffer& buffer);
  void put_back(StagingBuffer& buffer);

  Endpoint& endpoint_;
  Stager& stager_;
  GpuQueues& queues_;
  const std::shared_ptr<const Region> region_;
  const size_t chunk_;  // how much goes in one buffer
  Pieces unsent_;
  Pieces unread_;
  List<StagingBuffer> buffers_;
  size_t buffer_count_ = 0;
  size_t sent_of_first_ = 0;
  ucs::Failure failure_;
};

}  // namespace weft::uct
