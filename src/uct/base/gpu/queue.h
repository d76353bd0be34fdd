// A stream of a worker's, and who waits for which of its work.
#pragma once

#include "uct/base/gpu/gpu.h"

namespace weft::uct {

class GpuQueue;
class Stager;

// Waits for some work of a queue. It is linked until its action runs, which is from progress.
struct Errand : ListNode<Errand> {
  explicit Errand(Action action) : on_end(action) {}

  // Blocks until the work touches memory no more. The action will not run.
  void abandon();

  Action on_end;
  GpuQueue* queue = nullptr;  // while the work is under way
  uint64_t mark = 0;
  ucs::Failure failure;
};

class GpuQueue {
 public:
  GpuQueue(Stager& stager, std::unique_ptr<GpuStream> stream) : stager_(stager), stream_(std::move(stream)) {}

  [[nodiscard]] GpuStream& stream() const { return *stream_; }

  // For all the work so far. A mark costs as much as a small copy, so it is left to the next poll unless one is made.
  void await(Errand& errand);
  void mark();

  // Hands the errands that are over to the stager.
  void poll();
  void finish();  // blocks until they all are
  // False if nothing would wake a sleeper.
  bool arm(Worker& worker);

  [[nodiscard]] bool is_idle() const { return errands_.empty(); }
  [[nodiscard]] uint64_t marks_ahead() const { return marked_ - passed_; }

 private:
  void fail_all(Status status);

  Stager& stager_;
  std::unique_ptr<GpuStream> stream_;
  List<Errand, Errand> errands_;
  uint64_t marked_ = 0;
  uint64_t passed_ = 0;
  uint64_t signalled_ = 0;  // the worker will be, by this mark
};

}  // namespace weft::uct
