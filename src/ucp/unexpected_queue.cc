// Searches the unexpected messages, by an index or by walking.
#include "ucp/unexpected_queue.h"

#include <algorithm>
#include <span>

namespace weft::ucp {
namespace {

// A walk this short is as quick as a look-up.
constexpr size_t kFreeSteps = 4;

// What it costs to index one message, in steps of a walk.
constexpr size_t kStepsPerEntry = 2;

bool matches(const Filter& filter, const Message& message) {
  return filter.matches(message.info.envelope.tag, message.info.sender);
}

}  // namespace

Message* UnexpectedQueue::search(const Filter& filter) {
  for (Index& index : std::span(indexes_).first(index_count_)) {
    if (index.pattern != filter.pattern) continue;
    index.last_use = ++searches_;
    const uint64_t key = filter.hash();
    for (const IndexEntry& entry : index.chains.of(key)) {
      if (entry.key == key && matches(filter, *entry.message)) return entry.message;
    }
    return nullptr;
  }
  Message* found = walk(filter);
  if (wasted_steps_ > kStepsPerEntry * size_) build_index(filter.pattern);
  return found;
}

Message* UnexpectedQueue::walk(const Filter& filter) {
  size_t steps = 0;
  for (Message& message : messages_) {
    if (matches(filter, message)) return &message;
    if (++steps > kFreeSteps) ++wasted_steps_;
  }
  return nullptr;
}

// If all are taken, it replaces the one that has gone unused for longest.
void UnexpectedQueue::build_index(const Pattern& pattern) {
  const size_t index = index_count_ < kIndexes
                           ? index_count_++
                           : std::ranges::min_element(indexes_, {}, &Index::last_use) - indexes_.begin();
  for (Message& message : messages_) message.entries[index].unlink();
  indexes_[index].pattern = pattern;
  indexes_[index].last_use = ++searches_;
  size_t count = 0;
  for (Message& message : messages_) enter(index, message, count++);
  wasted_steps_ = 0;
}

void UnexpectedQueue::enter(size_t index, Message& message, size_t count) {
  IndexEntry& entry = message.entries[index];
  entry.key = indexes_[index].pattern.hash(message.info.envelope.tag, message.info.sender);
  entry.message = &message;
  indexes_[index].chains.add(entry, count);
}

}  // namespace weft::ucp
