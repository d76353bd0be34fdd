// Makes the one call to Weft that a test measures, from arguments that were worked out beforehand.
#pragma once

#include <array>
#include <cstring>

#include "lane.h"
#include "pattern.h"

namespace perftest {

class Poster {
 public:
  // One of the calls below, given the number of operations before this one.
  using Call = weft_status_t (Poster::*)(std::uint64_t sequence);

  Poster(Lane& lane, const Round& round)
      : endpoint_(lane.link->endpoint()),
        key_(lane.link->key().get()),
        size_(round.slots.size()),
        id_(Inbox::message_id(lane.thread)),
        flags_(buffer_flag(lane.spec.local_type)),
        envelope_(TagReceives::message(lane.thread)),
        completion_(&lane.operations),
        lane_(lane),
        slots_(round.slots) {
    for (const std::size_t piece : lane.spec.pieces) iov_.at(iov_count_++) = {nullptr, piece, lane.local_memory};
    if (iov_count_ == 0) iov_.at(iov_count_++) = {nullptr, size_, lane.local_memory};
    aim(0);
  }

  // Points the next calls at the slot of an operation. A thread's atomics all go to the one word.
  void aim(std::uint64_t sequence) {
    local_ = lane_.local + slots_.offset(sequence);
    remote_ = lane_.remote + (is_atomic(lane_.spec.kind.operation) ? 0 : slots_.offset(sequence));
    std::byte* next = local_;
    for (weft_iov_t& piece : std::span(iov_).first(iov_count_)) {
      piece.buffer = next;
      next += piece.length;
    }
  }

  [[nodiscard]] std::span<std::byte> local() const { return {local_, size_}; }

  // Gives `use.operator()<call>()` for the call that does an operation in a layout.
  template <class Use>
  static auto with_call(Operation operation, Layout layout, Use use) {
    switch (operation) {
      case Operation::kMessage:
        return by_layout<&Poster::am_short, &Poster::am_bcopy, &Poster::am_zcopy>(layout, use);
      case Operation::kTag:
        return by_layout<&Poster::tag_short, &Poster::tag_zcopy, &Poster::tag_zcopy>(layout, use);
      case Operation::kPut:
        return by_layout<&Poster::put_short, &Poster::put_bcopy, &Poster::put_zcopy>(layout, use);
      case Operation::kGet:
        return by_layout<&Poster::get_short, &Poster::get_bcopy, &Poster::get_zcopy>(layout, use);
      case Operation::kAdd:
        return use.template operator()<&Poster::add>();
      case Operation::kFetchAdd:
        return use.template operator()<&Poster::fetch<WEFT_ATOMIC_ADD>>();
      case Operation::kSwap:
        return use.template operator()<&Poster::fetch<WEFT_ATOMIC_SWAP>>();
      case Operation::kCompareSwap:
        break;
    }
    return use.template operator()<&Poster::fetch<WEFT_ATOMIC_COMPARE_SWAP>>();
  }

 private:
  template <Call Short, Call Bcopy, Call Zcopy, class Use>
  static auto by_layout(Layout layout, Use use) {
    if (layout == Layout::kShort) return use.template operator()<Short>();
    if (layout == Layout::kBcopy) return use.template operator()<Bcopy>();
    return use.template operator()<Zcopy>();
  }

  static std::size_t pack(void* source, void* destination, std::size_t length) {
    std::memcpy(destination, source, length);
    return length;
  }
  static void unpack(void* destination, const void* data, std::size_t length) {
    std::memcpy(destination, data, length);
  }

  weft_status_t am_short(std::uint64_t /*sequence*/) { return weft_am_short(endpoint_, id_, local_, size_, flags_); }
  weft_status_t am_bcopy(std::uint64_t /*sequence*/) { return weft_am_bcopy(endpoint_, id_, pack, local_, size_, 0); }
  weft_status_t am_zcopy(std::uint64_t /*sequence*/) {
    return weft_am_zcopy(endpoint_, id_, iov_.data(), iov_count_, flags_, completion_);
  }

  weft_status_t tag_short(std::uint64_t /*sequence*/) {
    return weft_tag_send_short(endpoint_, &envelope_, local_, size_, flags_);
  }
  weft_status_t tag_zcopy(std::uint64_t /*sequence*/) {
    return weft_tag_send(endpoint_, &envelope_, iov_.data(), iov_count_, flags_, completion_);
  }

  weft_status_t put_short(std::uint64_t /*sequence*/) {
    return weft_put_short(endpoint_, local_, size_, remote_, key_, flags_);
  }
  weft_status_t put_bcopy(std::uint64_t /*sequence*/) {
    return weft_put_bcopy(endpoint_, pack, local_, size_, remote_, key_, 0);
  }
  weft_status_t put_zcopy(std::uint64_t /*sequence*/) {
    return weft_put_zcopy(endpoint_, iov_.data(), iov_count_, remote_, key_, 0, completion_);
  }

  weft_status_t get_short(std::uint64_t /*sequence*/) {
    return weft_get_short(endpoint_, local_, size_, remote_, key_, flags_, completion_);
  }
  weft_status_t get_bcopy(std::uint64_t /*sequence*/) {
    return weft_get_bcopy(endpoint_, unpack, local_, size_, remote_, key_, 0, completion_);
  }
  weft_status_t get_zcopy(std::uint64_t /*sequence*/) {
    return weft_get_zcopy(endpoint_, iov_.data(), iov_count_, remote_, key_, 0, completion_);
  }

  weft_status_t add(std::uint64_t /*sequence*/) {
    const weft_atomic_t atomic = {WEFT_ATOMIC_ADD, static_cast<std::uint32_t>(size_), kAtomicStep, 0};
    return weft_atomic_post(endpoint_, &atomic, remote_, key_, 0);
  }
  template <weft_atomic_op_t Op>
  weft_status_t fetch(std::uint64_t sequence) {
    const std::uint64_t operand = Op == WEFT_ATOMIC_ADD ? kAtomicStep : word_after(sequence + 1);
    const weft_atomic_t atomic = {Op, static_cast<std::uint32_t>(size_), operand, word_after(sequence)};
    return weft_atomic_fetch(endpoint_, &atomic, local_, remote_, key_, flags_, completion_);
  }

  weft_endpoint_t* const endpoint_;
  weft_rkey_t* const key_;
  std::byte* local_ = nullptr;
  std::uint64_t remote_ = 0;
  const std::size_t size_;
  const unsigned id_;
  const unsigned flags_;
  const weft_envelope_t envelope_;
  weft_completion_t* const completion_;
  std::size_t iov_count_ = 0;
  std::array<weft_iov_t, WEFT_IOV_MAX> iov_{};
  const Lane& lane_;
  const Slots slots_;
};

}  // namespace perftest
