// What arrives for one thread: its messages, and the memory that its twin on the other side reaches.
#pragma once

#include <weft/weft.hpp>

#include <atomic>
#include <cstdint>
#include <span>

#include "alarm.h"
#include "buffer.h"
#include "round.h"
#include "tag_receives.h"
#include "test_spec.h"

namespace perftest {

// Handlers run on whichever thread progresses the worker, one at a time. Wrong data raises the alarm.
class alignas(128) Inbox {
 public:
  Inbox(const TestSpec& spec, unsigned thread, const Buffer& exposed, Alarm& alarm)
      : spec_(spec), thread_(thread), buffer_(exposed), exposed_(exposed.part(thread)), alarm_(alarm) {}

  [[nodiscard]] static unsigned message_id(unsigned thread) { return thread; }
  // A notice is a message that tells how many puts or adds have landed, as those run no handler and wake nobody.
  [[nodiscard]] static unsigned notice_id(unsigned thread) { return kMostThreads + thread; }

  void listen_on(const weft::Worker& worker);
  // While nothing is in flight.
  void reset(const Slots& slots);
  // After that, in a test of tagged messages, on a thread that may use the worker.
  void post_receives(const weft::Worker& worker, weft_endpoint_t* source);
  // `number` counts the messages that were sent before it.
  void take(std::span<const std::byte> message, std::uint64_t number);

  // Messages received, or the count in the latest notice.
  [[nodiscard]] std::uint64_t arrived() const {
    return arrived_.load(std::memory_order_acquire);
  }  // pairs with count()
  [[nodiscard]] std::span<const std::byte> first_slot() const { return {exposed_, slots_.size()}; }

  void check_word(std::uint64_t operations);
  // At the end of a round: did all that the twin says it sent arrive?
  void confirm(std::uint64_t sent);

 private:
  void count(std::uint64_t arrived) { arrived_.store(arrived, std::memory_order_release); }  // pairs with arrived()
  void take_message(const weft_message_t& message);
  void check_message(std::span<const std::byte> message, std::uint64_t number);
  void take_notice(const weft_message_t& message);

  std::atomic<std::uint64_t> arrived_ = 0;
  std::uint64_t arrived_bytes_ = 0;
  Slots slots_;
  const TestSpec& spec_;
  const unsigned thread_;
  const Buffer& buffer_;
  std::byte* const exposed_;
  Alarm& alarm_;
  TagReceives receives_{*this, alarm_, buffer_flag(spec_.exposed_type)};
};

}  // namespace perftest
