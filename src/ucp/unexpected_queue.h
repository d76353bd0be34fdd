// The messages of one space that no receive has matched yet.
//
// They are kept in order of arrival, and a receive that wants one of the first simply walks to it. A message cannot be
// hashed before it is known which of its bits matter. So once walking has cost as much as hashing them all would, the
// queue builds an index for the pattern that is being looked for, and keeps it up until it is empty again.
#pragma once

#include <array>

#include "ucp/chains.h"
#include "ucp/filter.h"
#include "ucp/wire.h"

namespace weft::ucp {

// MPI's four: with any tag or a given one, from any source or a given one.
inline constexpr size_t kIndexes = 4;

class Matcher;
struct Message;

struct IndexEntry : ListNode<> {
  [[nodiscard]] uint64_t hash() const { return key; }

  uint64_t key;
  Message* message;
};

struct Message : weft_claim, ListNode<> {  // in its queue, or among the claimed
  enum class State : uint8_t {
    kWhole,     // `bytes` are its data
    kArriving,  // they will be
    kOffered,   // they are the sender's offer
  };

  Message(const weft_tag_info_t& what, State how) : info(what), state(how) {}

  weft_tag_info_t info;
  State state;
  Channel* channel = nullptr;  // that it came by, unless it is whole
  const Matcher* claimed_in = nullptr;
  MutableBytes bytes;
  uct::StoredMessage* stored = nullptr;  // holds the bytes if they are too many for `few`
  std::array<std::byte, kLongestShort> few;
  std::array<IndexEntry, kIndexes> entries;
};

class UnexpectedQueue {
 public:
  void add(Message& message) {
    messages_.push_back(message);
    for (size_t index = 0; index < index_count_; ++index) enter(index, message, size_);
    ++size_;
    ++added_;
  }

  void remove(Message& message) {
    message.unlink();
    for (size_t index = 0; index < index_count_; ++index) message.entries[index].unlink();
    if (--size_ == 0) index_count_ = wasted_steps_ = 0;
  }

  // The oldest that matches, or null.
  Message* find(const Filter& filter) {
    if (size_ == 0) return nullptr;
    return filter.matches(oldest().info.envelope.tag, oldest().info.sender) ? &oldest() : search(filter);
  }

  [[nodiscard]] Message& oldest() const { return messages_.front(); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t changes() const { return 2 * added_ - size_; }

 private:
  struct Index {
    Pattern pattern;
    uint64_t last_use = 0;
    Chains<IndexEntry> chains;
  };

  Message* search(const Filter& filter);
  Message* walk(const Filter& filter);
  void build_index(const Pattern& pattern);
  void enter(size_t index, Message& message, size_t count);

  List<Message> messages_;
  size_t size_ = 0;
  size_t index_count_ = 0;
  size_t wasted_steps_ = 0;
  uint64_t added_ = 0;
  uint64_t searches_ = 0;
  std::array<Index, kIndexes> indexes_;
};

}  // namespace weft::ucp
