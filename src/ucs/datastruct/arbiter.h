// Fair turns between groups of requests that wait for a resource.
//
// A group is a queue, and keeps its order. The arbiter serves each group a few requests at a time, and whichever group
// was last served goes behind those that got nothing. So when a shared resource frees up a little at a time, it goes
// round the groups instead of always to the first. The requests belong to their callers and carry their own link, so
// queueing never allocates and never fails.
#pragma once

#include <cstddef>

#include "ucs/datastruct/list.h"

namespace weft::ucs {

// `Link::next(request)` is a void*& inside the request, which is null exactly while the request is not queued.
template <class Request, class Link>
class RequestQueue {
 public:
  static bool is_queued(Request& request) { return Link::next(request) != nullptr; }

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] size_t size() const { return size_; }

  void push_front(Request& request) {
    if (size_++ == 0) last_ = &request;
    Link::next(request) = Link::next(*last_);
    Link::next(*last_) = &request;
  }

  void push_back(Request& request) {
    push_front(request);
    last_ = &request;
  }

  // Null when the queue is empty.
  Request* pop_front() {
    if (empty()) return nullptr;
    --size_;
    auto* first = static_cast<Request*>(Link::next(*last_));
    Link::next(*last_) = Link::next(*first);
    Link::next(*first) = nullptr;
    return first;
  }

 private:
  Request* last_ = nullptr;  // of a ring, so its successor is the first
  size_t size_ = 0;
};

class ArbiterGroup : public ListNode<ArbiterGroup> {
 public:
  enum class Outcome { kServed, kBlocked, kEmpty };

  // Tries the first request. It may schedule or unlink any group, but must not destroy this one.
  virtual Outcome serve_one() = 0;

 protected:
  ~ArbiterGroup() = default;
};

class Arbiter {
 public:
  static constexpr unsigned kTurn = 32;

  void schedule(ArbiterGroup& group) {
    untried_ = true;
    if (!group.linked()) groups_.push_back(group);
  }

  [[nodiscard]] bool empty() const { return groups_.empty(); }

  // False only if every group was blocked when last tried, so that nothing can move until a resource frees up.
  [[nodiscard]] bool has_untried() const { return untried_ && !empty(); }

  // Gives each group one turn, and returns how many requests were served.
  unsigned dispatch() {
    Groups round;
    Groups served;
    round.take_all(groups_);
    untried_ = false;
    unsigned total = 0;
    while (!round.empty()) {
      ArbiterGroup& group = round.front();
      served.push_back(group);
      unsigned count = 0;
      ArbiterGroup::Outcome outcome{};
      while (count < kTurn && (outcome = group.serve_one()) == ArbiterGroup::Outcome::kServed) ++count;
      if (outcome == ArbiterGroup::Outcome::kEmpty) group.unlink();
      if (count == 0 && group.linked()) groups_.push_back(group);
      total += count;
    }
    groups_.take_all(served);
    untried_ = untried_ || total != 0;
    return total;
  }

 private:
  using Groups = List<ArbiterGroup, ArbiterGroup>;

  Groups groups_;
  bool untried_ = false;
};

}  // namespace weft::ucs
