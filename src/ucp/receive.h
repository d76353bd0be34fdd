// A receive, from the call that posts it to its callback.
#pragma once

#include "ucp/filter.h"

namespace weft::ucp {

class Matcher;
class PostedQueue;
struct Receive;
struct Source;

// The buffers of a receive, if they are several or lie in GPU memory.
struct Scattered {
  Scattered(Matcher& owner, Receive& of) : matcher(owner), receive(of) {}
  void on_landed();

  Matcher& matcher;
  Receive& receive;
  Pieces pieces;
  uct::LandingPtr landing;
  bool awaits_landing = false;  // and nothing else
};

struct Receive : ListNode<> {  // in its queue while it is posted, and then in the list of those that are due
  static constexpr uint32_t kNotHashed = UINT32_MAX;

  Receive(weft_receive_t& owner, size_t length) : user(owner), capacity(length) {}

  [[nodiscard]] uint64_t hash() const { return filter.hash(); }

  [[nodiscard]] bool is_on_gpu() const { return scattered != nullptr && scattered->landing != nullptr; }

  [[nodiscard]] Pieces pieces() const {
    if (scattered != nullptr) return scattered->pieces;
    Pieces whole;
    whole.assign(std::array{weft_iov_t{buffer, capacity, nullptr}});
    return whole;
  }

  // Takes as much of a message as fits.
  void fill(Bytes data) {
    const size_t length = std::min(data.size(), capacity);
    if (scattered != nullptr) [[unlikely]]
      return scattered->pieces.scatter(data.first(length));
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
  Scattered* scattered = nullptr;  // instead of the buffer

  // Once it is no longer posted.
  bool matched = false;
  weft_tag_info_t info;
  Failure failure;
};

}  // namespace weft::ucp
