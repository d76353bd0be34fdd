// Searches the posted receives, and hashes those that are passed over.
#include "ucp/posted_queue.h"

#include <algorithm>

namespace weft::ucp {

Receive* PostedQueue::search(uint64_t tag, WorkerId sender) {
  if (Receive* receive = look_up(tag, sender)) return receive;
  bool can_hash = true;  // without memory, the rest stay in the list
  for (Receive& receive : recent_) {
    if (receive.filter.matches(tag, sender)) return &receive;
    can_hash = can_hash && !failed(ucs::without_exceptions([&] { return hash(receive); }));
  }
  return nullptr;
}

Receive* PostedQueue::look_up(uint64_t tag, WorkerId sender) const {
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

Status PostedQueue::hash(Receive& receive) {
  auto use = std::ranges::find(patterns_, receive.filter.pattern, &PatternUse::pattern);
  if (use == patterns_.end()) use = std::ranges::find(patterns_, 0U, &PatternUse::receives);
  if (use == patterns_.end()) use = patterns_.emplace(use);
  use->pattern = receive.filter.pattern;
  ++use->receives;
  receive.pattern_index = use - patterns_.begin();
  chains_.add(receive, hashed_++);
  return Status::kOk;
}

void PostedQueue::forget_pattern(const Receive& receive) {
  --hashed_;
  --patterns_[receive.pattern_index].receives;
  while (!patterns_.empty() && patterns_.back().receives == 0) patterns_.pop_back();
}

}  // namespace weft::ucp
