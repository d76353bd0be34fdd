// Data on its way into GPU memory.
//
// A receiver must always be able to take the next frame. So where no staging buffer is free, bytes are spilled to plain
// memory, and the worker stops reading its links until they have gone on. Its senders then feel back-pressure.
#pragma once

#include "uct/base/gpu/staging_pool.h"
#include "uct/base/message_store.h"

namespace weft::uct {

struct GpuQueues;

// Bytes in plain memory that wait for a GPU. Together they hold back the worker's input.
class Spill {
 public:
  Spill() = default;
  Spill(Spill&& other) noexcept : stager_(other.stager_), stored_(std::exchange(other.stored_, nullptr)) {}
  Spill& operator=(Spill other) noexcept {
    std::swap(stager_, other.stager_);
    std::swap(stored_, other.stored_);
    return *this;
  }
  ~Spill();
  static Result<Spill> create(Stager& stager, size_t length);

  explicit operator bool() const { return stored_ != nullptr; }
  [[nodiscard]] MutableBytes bytes() const { return {stored_->bytes(), stored_->length}; }

 private:
  Stager* stager_ = nullptr;
  StoredMessage* stored_ = nullptr;
};

// The writes to one GPU whose end somebody awaits. Nothing that is asked of it waits, and its first error stays in
// status(). Destroying it cancels what it can, and blocks for the rest.
class Landing {
 public:
  // The action runs from progress, each time that it ceases to be busy, and may destroy it.
  Landing(Stager& stager, GpuQueues& queues, Action on_landed)
      : stager_(stager), queues_(queues), on_landed_(on_landed) {}
  ~Landing();

  // Room in host memory for some of `length` bytes. Commit follows before the worker does anything else.
  MutableBytes room(size_t length);
  // With a region, nothing is written once that has been released.
  void commit(std::byte* to, size_t length, const Region* region = nullptr);
  // The next bytes may lie in another allocation, though they follow these.
  void end_run();

  // These two are only for one that is not busy.
  Status copy(Pieces local, const std::shared_ptr<std::byte>& remote, bool to_remote);  // between GPU buffers
  Status apply(const Region& region, std::byte* word, const weft_atomic_t& atomic);
  [[nodiscard]] uint64_t old_value() const { return *old_value_; }

  [[nodiscard]] Gpu& gpu() const;
  [[nodiscard]] bool reaches_peer() const { return mapping_ != nullptr; }
  [[nodiscard]] bool is_busy() const { return runs_ != 0 || errand_.linked(); }
  Status status() const { return errand_.failure.raise(); }

 private:
  friend class Inflow;
  friend struct RetireLanding;

  void on_run_over(Status status);
  void on_end();

  Stager& stager_;
  GpuQueues& queues_;
  Action on_landed_;
  size_t runs_ = 0;  // that the GPU has not been given yet
  Errand errand_{Action::bind<&Landing::on_end>(this)};
  std::shared_ptr<std::byte> mapping_;
  uint64_t* old_value_ = nullptr;
};

// Takes the writes of all a worker's landings through the staging buffers, in order. Neighbours become one copy.
class Inflow final : private StagingUser {
 public:
  Inflow(Stager& stager, const ucs::Log& log) : stager_(stager), spills_("GPU spills", log) {}

  MutableBytes room(Landing& landing, size_t length);
  void commit(Landing& landing, std::byte* to, size_t length, const Region* region);
  void end_run();
  void flush();
  void cancel(Landing& landing);

 private:
  struct Run {
    Landing* landing = nullptr;
    std::byte* to = nullptr;
    Bytes bytes;
    std::shared_ptr<const Region> region;
  };

  struct SpilledRun : Run, ListNode<> {
    Spill spill;
    bool is_last = false;  // of its neighbours
  };

  void on_turn() override;
  Result<MutableBytes> staging_room(Landing& landing, size_t length);
  void stage(Landing& landing, std::byte* to, size_t length, const Region* region);
  void issue();

  Stager& stager_;
  StagingBuffer* buffer_ = nullptr;  // that is being filled
  GpuQueues* queues_ = nullptr;      // of its GPU
  unsigned copies_ = 0;              // from it
  Run open_;                         // at its end

  Spill offered_;  // by room, instead of the buffer
  ucs::ObjectPool<SpilledRun> spills_;
  List<SpilledRun> spilled_;
  std::array<std::byte, 4096> unwanted_;  // for a landing that has failed
};

}  // namespace weft::uct
