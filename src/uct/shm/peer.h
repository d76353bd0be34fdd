// What this worker has of another on the same machine. All the links between the two share it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <unordered_map>

#include "ucs/memory/mapping.h"
#include "ucs/sys/log.h"
#include "uct/base/pieces.h"
#include "uct/shm/control.h"
#include "uct/shm/layout.h"

namespace weft::uct::shm {

class Peer {
 public:
  // The descriptors are its inbox, ledger and eventfd. The pid is the kernel's word, and 0 if it has none here.
  static Result<std::shared_ptr<Peer>> create(const Introduction& introduction, std::span<ucs::Descriptor> descriptors,
                                              pid_t pid);

  // Tells it that a ring which it does not poll has a record.
  void ring(uint64_t bell) const {
    inbox().doorbell.fetch_or(
        bell);  // sequentially consistent with ShmInterface::arm: it sees this, or we see it asleep
    wake();
  }

  void wake() const {
    if (inbox().asleep.load() != 0 && inbox().asleep.exchange(0) != 0) wakeup_.ring();
  }

  // Fails once its worker is closed or its process has ended. It costs two loads.
  Status check() const;

  // Nothing if the record points outside its inbox.
  [[nodiscard]] std::optional<Bytes> bulk_frame(BulkRecord record) const;

  // The word that holds the stamp's value while it is valid. One that never does, if the slot is none of the ledger's.
  [[nodiscard]] const std::atomic<uint64_t>& life_of(const Stamp& stamp) const;

  struct Segment {
    Stamp stamp;
    std::shared_ptr<const ucs::Mapping> mapping;  // null if it could not be had
  };
  // Null if it has not been asked for, or the answer is still to come.
  [[nodiscard]] const Segment* find_segment(const Stamp& stamp) const;
  void add_segment(const Stamp& stamp, const ucs::Descriptor& fd, const ucs::Log& log);
  void drop_freed_segments();

  // Tries cross-memory attach the first time.
  bool allows_cma();
  // Why the kernel denies it; null if it does not.
  [[nodiscard]] const char* cma_denial() const;

  // All of `local`, to or from its memory. kUnsupported if the kernel has come to deny it.
  Status copy(bool to_peer, Pieces& local, uint64_t address);

  // One system call, for a range that the kernel reads from `remote` itself. Returns the bytes copied, or -1.
  [[nodiscard]] ssize_t copy_once(bool to_peer, std::span<const iovec> local, const iovec& remote) const;

  [[nodiscard]] bool has_heavy_fences() const { return introduction_.heavy_fences != 0; }

 private:
  enum class Cma { kUntried, kAllowed, kDenied, kOff };

  [[nodiscard]] Inbox& inbox() const { return *inbox_.at<Inbox>(); }
  [[nodiscard]] const Ledger& ledger() const { return *ledger_.at<Ledger>(); }

  ucs::Mapping inbox_;
  ucs::Mapping ledger_;
  ucs::Wakeup wakeup_;
  Introduction introduction_{};
  pid_t pid_ = 0;
  Cma cma_ = Cma::kUntried;
  int denial_ = 0;  // an errno, or 0 for want of a pid
  std::unordered_map<uint64_t, Segment> segments_;
};

}  // namespace weft::uct::shm
