// The receives of one space that wait for a message.
//
// Most are matched in the order of their posting, so they start in a plain list. Those that a message passes over are
// hashed, each by what its filter looks at. A message is looked up once for each pattern in the table, and takes the
// oldest of what those find. So its cost depends on how many patterns there are, and not on how many receives.
#pragma once

#include <vector>

#include "ucp/chains.h"
#include "ucp/receive.h"

namespace weft::ucp {

class PostedQueue {
 public:
  void add(Receive& receive) {
    receive.queue = this;
    receive.sequence = added_++;
    recent_.push_back(receive);
  }

  void remove(Receive& receive) {
    receive.unlink();
    ++removed_;
    if (receive.pattern_index != Receive::kNotHashed) [[unlikely]]
      forget_pattern(receive);
  }

  // The oldest that matches, or null.
  Receive* find(uint64_t tag, WorkerId sender) {
    if (hashed_ == 0 && !recent_.empty() && recent_.front().filter.matches(tag, sender)) [[likely]]
      return &recent_.front();
    return empty() ? nullptr : search(tag, sender);
  }

  // In no order. It may remove the one that it is given.
  template <class Visit>
  void for_each(Visit visit) const {
    for (Receive& receive : recent_) visit(receive);
    for (const auto& chain : chains_.all()) {
      for (Receive& receive : chain) visit(receive);
    }
  }

  [[nodiscard]] bool empty() const { return added_ == removed_; }
  [[nodiscard]] size_t size() const { return added_ - removed_; }
  [[nodiscard]] uint64_t changes() const { return added_ + removed_; }

 private:
  struct PatternUse {
    Pattern pattern;
    size_t receives = 0;
  };

  Receive* search(uint64_t tag, WorkerId sender);
  [[nodiscard]] Receive* look_up(uint64_t tag, WorkerId sender) const;
  Status hash(Receive& receive);
  void forget_pattern(const Receive& receive);

  List<Receive> recent_;  // all newer than the hashed ones
  uint64_t added_ = 0;
  uint64_t removed_ = 0;
  size_t hashed_ = 0;
  std::vector<PatternUse> patterns_;
  Chains<Receive> chains_;
};

}  // namespace weft::ucp
