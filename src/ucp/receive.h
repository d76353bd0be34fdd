// A receive, from the call that posts it to its callback.
#pragma once

#include "ucp/filter.h"

namespace weft::ucp {

class PostedQueue;
struct Source;

struct Receive : ListNode<> {  // in its queue while it is posted, and then in the list of those that are due
  static constexpr uint32_t kNotHashed = UINT32_MAX;

  Receive(weft_receive_t& owner, size_t length) : user(owner), capacity(length) {}

  [[nodiscard]] uint64_t hash() const { return filter.hash(); }

  [[nodiscard]] Pieces pieces() const {
    if (scattered != nullptr) return *scattered;
    Pieces whole;
    whole.assign(std::array{weft_iov_t{buffer, capacity, nullptr}});
    return whole;
  }

  // Takes as much of a message as fits.
  void fill(Bytes data) {
    const size_t length = std::min(data.size(), capacity);
    if (scattered != nullptr) [[unlikely]]
      return scattered->scatter(data.first(length));
    ucs::copy_bytes(buffer, data.data(), length);
  }

  // While it is posted.
  Filter filter;
  uint64_t sequence;
  PostedQueue* queue;
  Source* source = nullptr;  // if it names one
  uint32_t pattern_index = kNotHashed;

  weft_receive_t& user;  // whose `reserved` points here while it is posted
  size_t capacity;
  void* buffer = nullptr;
  Pieces* scattered = nullptr;  // instead of the buffer, if there are several

  // Once it is no longer posted.
  bool matched = false;
  weft_tag_info_t info;
  Failure failure;
};

}  // namespace weft::ucp
