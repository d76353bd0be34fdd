// The receives of one space that wait for a message.
//
// Each is hashed by what its filter looks at. A message is looked up once for each pattern that is in use, and takes
// the oldest of what those find. So its cost depends on how many patterns there are, and not on how many receives.
#pragma once

#include <algorithm>
#include <vector>

#include "ucp/chains.h"
#include "ucp/receive.h"

namespace weft::ucp {

class PostedQueue {
 public:
  // It throws if a new pattern finds no memory, and then nothing has changed.
  void add(Receive& receive) {
    receive.pattern_index = index_of(receive.filter.pattern);
    receive.sequence = added_++;
    receive.queue = this;
    ++patterns_[receive.pattern_index].receives;
    chains_.add(receive, size_++);
  }

  void remove(Receive& receive) {
    receive.unlink();
    --patterns_[receive.pattern_index].receives;
    --size_;
    while (patterns_.size() > kPatternsKept && patterns_.back().receives == 0) patterns_.pop_back();
  }

  // The oldest that matches, or null.
  [[nodiscard]] Receive* find(uint64_t tag, WorkerId sender) const {
    Receive* oldest = nullptr;
    for (const PatternUse& use : patterns_) {
      if (use.receives == 0) continue;
      for (Receive& receive : chains_.of(use.pattern.hash(tag, sender))) {
        if (!receive.filter.matches(tag, sender)) continue;
        if (oldest == nullptr || receive.sequence < oldest->sequence) oldest = &receive;
        break;
      }
    }
    return oldest;
  }

  // In no order. It may remove the one that it is given.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& chain : chains_.all()) {
      for (Receive& receive : chain) visit(receive);
    }
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t changes() const { return 2 * added_ - size_; }

 private:
  // So many stay though no receive has them, as the next one usually does.
  static constexpr size_t kPatternsKept = 4;

  struct PatternUse {
    Pattern pattern;
    size_t receives = 0;
  };

  uint32_t index_of(const Pattern& pattern) {
    for (const PatternUse& use : patterns_) {
      if (use.pattern == pattern) return &use - patterns_.data();
    }
    auto unused = std::ranges::find(patterns_, 0U, &PatternUse::receives);
    if (unused == patterns_.end()) unused = patterns_.emplace(unused);
    unused->pattern = pattern;
    return unused - patterns_.begin();
  }

  std::vector<PatternUse> patterns_;
  size_t size_ = 0;
  uint64_t added_ = 0;
  Chains<Receive> chains_;
};

}  // namespace weft::ucp
