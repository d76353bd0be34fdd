// One data transfer, from the call that starts it until the application has read its completion.
#pragma once

#include <weft/tag.h>

#include <span>
#include <vector>

#include "domain.h"
#include "info.h"
#include "object.h"

namespace weft::ofi {

class Counter;
class Endpoint;
class Lane;

// A place in a ring of operations. Alone, it is a ring of its own.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { unlink(); }

  void unlink() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  friend class OperationList;

  void move_before(Link& other) {
    unlink();
    previous_ = other.previous_;
    next_ = &other;
    previous_->next_ = other.previous_ = this;
  }

  Link* previous_ = this;
  Link* next_ = this;
};

// It is in at most one list: the pool, the posted receives, one of a lane's, or a completion queue. So completing takes
// no memory, and a queue cannot overflow.
struct Operation : Link, weft_completion_t, weft_receive_t, weft_pending_t {
  explicit Operation(Endpoint& owner) : weft_completion_t{}, weft_receive_t{}, weft_pending_t{}, endpoint(owner) {}

  weft_completion_t* when_done(decltype(weft_completion_t::callback) function) {
    weft_completion_t::callback = function;
    return this;
  }
  weft_receive_t* when_received(decltype(weft_receive_t::callback) function) {
    weft_receive_t::callback = function;
    return this;
  }
  weft_pending_t* when_there_is_room(decltype(weft_pending_t::callback) function) {
    weft_pending_t::callback = function;
    return this;
  }
  static Operation& of(auto* base) { return *static_cast<Operation*>(base); }

  Endpoint& endpoint;
  fi_cq_tagged_entry entry{};
  uint64_t flags = 0;  // of the call; FI_COMPLETION only if it is to be reported
  Counter* counter = nullptr;
  int error = 0;
  size_t overflow = 0;  // the bytes that a truncation lost
  size_t room = 0;      // what a receive's buffer can still take
  size_t min_room = 0;  // with less, a multi-receive buffer is released
  uint64_t sender = 0;
  Lane* lane = nullptr;
  uint64_t lane_closes = 0;          // how often that had been closed at the start
  weft_endpoint_t* reply = nullptr;  // where the answer to a peer's atomic goes
  std::vector<std::byte> bytes;      // injected data, an atomic's request or answer, or the text of the error
  std::vector<iovec> buffers;        // for an atomic's old values, or of a receive that waits its turn
  fi_addr_t source = 0;              // of that receive
};

// Adding an operation takes it out of the list that it was in.
class OperationList {
 public:
  [[nodiscard]] bool empty() const { return head_.next_ == &head_; }
  [[nodiscard]] Operation& front() const { return Operation::of(head_.next_); }
  void push_front(Operation& operation) {
    operation.unlink();
    operation.move_before(*head_.next_);
  }
  void push_back(Operation& operation) { operation.move_before(head_); }

  [[nodiscard]] Operation* find(const void* context) const {
    for (Link* link = head_.next_; link != &head_; link = link->next_) {
      if (Operation::of(link).entry.op_context == context) return &Operation::of(link);
    }
    return nullptr;
  }

 private:
  Link head_;
};

// The buffers of one call, as Weft takes them.
class Pieces {
 public:
  Pieces(const void* buffer, size_t length) { assign(buffer, length); }
  Pieces(const iovec* pieces, size_t count) : count_(count) {
    require(count <= kIovLimit, FI_EINVAL, "the operation has more pieces than iov_limit");
    require(pieces != nullptr || count == 0, FI_EINVAL, "the operation's pieces are null");
    for (size_t index = 0; index < count; ++index) {
      pieces_[index] = {pieces[index].iov_base, pieces[index].iov_len, nullptr};
      require(!__builtin_add_overflow(length_, pieces[index].iov_len, &length_), FI_EMSGSIZE,
              "the operation is longer than max_msg_size");
    }
  }

  [[nodiscard]] const weft_iov_t* data() const { return pieces_.data(); }
  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] size_t length() const { return length_; }
  [[nodiscard]] bool is_one_within(size_t limit) const { return count_ == 1 && length_ <= limit; }
  [[nodiscard]] void* first() const { return pieces_[0].buffer; }

  void check_inject(uint64_t flags) const {
    require((flags & FI_INJECT) == 0 || length_ <= kInjectSize, FI_EMSGSIZE, "the data is longer than inject_size");
  }

  // For FI_INJECT: the caller's buffers are free again, and the copy takes their place.
  void move_into(std::vector<std::byte>& copy, const Domain& domain) {
    copy.clear();
    for (const weft_iov_t& piece : std::span(data(), count_)) domain.append(copy, piece.buffer, piece.length);
    assign(copy.data(), copy.size());
  }

 private:
  void assign(const void* buffer, size_t length) {
    pieces_[0] = {const_cast<void*>(buffer), length, nullptr};
    count_ = 1;
    length_ = length;
  }

  std::array<weft_iov_t, kIovLimit> pieces_;
  size_t count_ = 0;
  size_t length_ = 0;
};

}  // namespace weft::ofi
