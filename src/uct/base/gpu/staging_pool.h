// A worker's pinned buffers, and the queue for them.
//
// No buffer may wait for a peer while another user waits for it, or two peers that flood each other would stop for
// good. Data on its way to a GPU waits only for the GPU. Data on its way out can be read again, so whoever finds its
// link full gives its buffers up on demand.
#pragma once

#include <vector>

#include "ucs/memory/mapping.h"
#include "ucs/memory/pool.h"
#include "uct/base/gpu/queue.h"

namespace weft::uct {

class PinnedChunks final : public ucs::ChunkSource {
 public:
  Result<std::byte*> allocate(size_t size, size_t alignment) override;
  void release(MutableBytes chunk) override;
  [[nodiscard]] size_t round_up(size_t size) const override { return ucs::align_up(size, ucs::page_size()); }

  Gpu* gpu = nullptr;  // which pins the next

 private:
  struct Chunk {
    ucs::Mapping pages;
    std::unique_ptr<ucs::Pinned> pin;
  };

  std::vector<std::unique_ptr<Chunk>> chunks_;
};

class StagingPool;

// Whoever takes buffers.
class StagingUser : public ListNode<StagingUser> {  // while it is starved, or its link is full
 public:
  virtual void on_turn() = 0;  // one StagingPool::take will succeed
  virtual void on_filled() {}  // the errand of a buffer that it keeps is over
  virtual void give_up_buffers() {}

 protected:
  ~StagingUser() = default;
};

struct StagingBuffer : ListNode<> {
  StagingBuffer(StagingPool& owner, MutableBytes memory) : pool(owner), room(memory) {}
  void on_end();

  StagingPool& pool;
  const MutableBytes room;
  size_t used = 0;
  StagingUser* keeper = nullptr;  // without one, it goes back to the pool at the end of its errand
  Errand errand{Action::bind<&StagingBuffer::on_end>(this)};
};

class StagingPool {
 public:
  explicit StagingPool(Worker& worker);

  // After kNoResource, the user is in the queue.
  Result<StagingBuffer*> take(StagingUser& user, Gpu& gpu);
  void put(StagingBuffer& buffer);

  void note_full_link(StagingUser& user);

  [[nodiscard]] bool has_free() const { return starved_.empty() && memory_.in_use() < count_; }
  // For data whose turn has not come, and which therefore cannot be relied on to leave.
  [[nodiscard]] bool has_spare() const { return starved_.empty() && memory_.in_use() < count_ / 2; }

  [[nodiscard]] size_t buffer_size() const { return size_; }
  [[nodiscard]] size_t bytes_pinned() const { return memory_.capacity() * size_; }
  [[nodiscard]] uint64_t waits() const { return waits_; }
  [[nodiscard]] std::string describe() const;

 private:
  void serve();

  Worker& worker_;
  const size_t count_;
  const size_t size_;
  PinnedChunks chunks_;
  ucs::MemoryPool memory_;
  ucs::ObjectPool<StagingBuffer> buffers_;

  List<StagingUser, StagingUser> starved_;
  List<StagingUser, StagingUser> with_full_links_;
  StagingUser* turn_ = nullptr;
  uint64_t waits_ = 0;
  ucs::Callback server_{Action::bind<&StagingPool::serve>(this)};
};

}  // namespace weft::uct
