// What a target needs once its peer writes to GPU memory.
//
// Frames take effect in their order, and fences and flushes rely on that. But a write to a GPU ends long after its
// frame has been read. Until then, whatever could show that it has not is held back.
#pragma once

#include <optional>

#include "uct/base/gpu/stager.h"

namespace weft::uct {

class GpuTarget {
 public:
  explicit GpuTarget(Endpoint& endpoint);
  ~GpuTarget() { reset(); }

  // For a put: room for some of the bytes that go to `to`, and then how many went there.
  Result<MutableBytes> room(const Region& region, std::byte* to, size_t length);
  Status on_placed(size_t length);

  Status apply(const Region& region, std::byte* word, const weft_atomic_t& atomic, bool fetch);

  // While the gate has kLanding.
  [[nodiscard]] bool must_hold(FrameType type, Bytes frame) const;
  Status hold(FrameType type, Bytes frame);
  [[nodiscard]] bool holds_frames() const { return !held_.empty(); }

  // The end of the link comes after its frames. False if none of them is left.
  bool hold_failure(Status status);

  // Goes on with what need wait no longer. Only from progress, as it may run handlers.
  Status resume();
  void reset();

  [[nodiscard]] std::string describe() const;

 private:
  struct HeldFrame : ListNode<> {
    FrameType type{};
    Spill spill;
  };

  Status prepare(Gpu& gpu);
  [[nodiscard]] bool may_pass(FrameType type, Bytes frame) const;
  void replay_one();

  Endpoint& endpoint_;
  LandingPtr landing_;
  std::shared_ptr<const Region> region_;  // between room and on_placed
  std::byte* to_ = nullptr;
  std::optional<uint32_t> atomic_;  // that is under way: how many bytes its answer has, if any

  ucs::ObjectPool<HeldFrame> frames_;
  List<HeldFrame> held_;
  bool is_replaying_ = false;
  ucs::Failure failure_;
};

}  // namespace weft::uct
