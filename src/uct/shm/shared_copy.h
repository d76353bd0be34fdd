// A put or get on private memory that both processes copy, each on its own core.
//
// The initiator describes the transfer in a CopyJob, and asks for help through the ring. It then claims chunks from the
// front and the helper from the back, so each core keeps the same part of a buffer that is used again. The helper takes
// part only if it happens to be progressing: the initiator never waits for more than the one chunk that the helper has
// already claimed.
#pragma once

#include "uct/base/region_table.h"
#include "uct/shm/layout.h"
#include "uct/shm/peer.h"

namespace weft::uct::shm {

// The initiator's side of one job.
class SharedCopy {
 public:
  [[nodiscard]] bool is_free() const { return job_ == nullptr; }

  // Opens the job to the helper. `address` is where the range lies in the peer's process.
  void open(CopyJob& job, Operation& operation, uint64_t key, uint64_t remote_address, uint64_t address);

  // Copies chunks until none is unclaimed.
  void work(Peer& peer);

  // Whether the helper has no chunk in hand.
  [[nodiscard]] bool is_settled() const;

  // Once settled: makes up for what the helper could not do, frees the job, and gives the operation's result.
  Status conclude(Peer& peer);

  // Frees the job at once. When it returns, the helper no longer touches the initiator's buffer.
  void revoke(const Peer& peer);

  [[nodiscard]] Operation& operation() const { return *operation_; }

 private:
  Status copy(Peer& peer, uint64_t offset, uint64_t length) const;
  void claim_rest();

  CopyJob* job_ = nullptr;
  Operation* operation_ = nullptr;
  MutableBytes local_;
  uint64_t address_ = 0;
  uint32_t own_units_ = 0;
  ucs::Failure failure_;
};

// The helper's side. It stops after a few megabytes, and returns true if there is more to do.
bool help_with(CopyJob& job, const Peer& peer, RegionReader& regions);

}  // namespace weft::uct::shm
