// All that one thread has for its share of a test. Its twin on the other side has the same.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "buffer.h"
#include "inbox.h"
#include "link.h"
#include "meter.h"
#include "pattern.h"

namespace perftest {

// Counts operations in progress. Unlike weft::Completion, it lets any thread run the callback.
class Outstanding : public weft_completion_t {
 public:
  explicit Outstanding(Alarm& alarm) : weft_completion_t{&Outstanding::finish}, alarm_(alarm) {}

  void add() { ++started_; }
  [[nodiscard]] std::uint64_t count() const {
    return started_ - finished_.load(std::memory_order_acquire);  // pairs with finish()
  }

 private:
  static void finish(weft_completion_t* base, weft_status_t status) noexcept {
    auto* self = static_cast<Outstanding*>(base);
    if (status != WEFT_OK) Link::raise_last_error(self->alarm_);
    // A worker's callbacks never overlap, so the increment needs no locked instruction. Release pairs with count().
    self->finished_.store(self->finished_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  Alarm& alarm_;
  std::uint64_t started_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
};

// A thread's latest figures, for the main thread to report.
class Board {
 public:
  void write(const Measurement& measurement) {
    const std::lock_guard lock(mutex_);
    measurement_ = measurement;
  }
  [[nodiscard]] Measurement read() const {
    const std::lock_guard lock(mutex_);
    return measurement_;
  }

 private:
  mutable std::mutex mutex_;
  Measurement measurement_;
};

// It must outlive its link, whose worker may still owe it callbacks.
struct Lane {
  Lane(const TestSpec& test, unsigned index, const Buffer& local_buffer, const Buffer& exposed, Alarm& side_alarm)
      : inbox(test, index, exposed, side_alarm),
        spec(test),
        alarm(side_alarm),
        buffer(local_buffer),
        local(local_buffer.part(index)),
        local_memory(local_buffer.memory().get()),
        thread(index) {}

  // Waits until fewer than `limit` operations are in progress.
  void await_fewer(const Outstanding& outstanding, std::uint64_t limit) const {
    if (outstanding.count() >= limit) link->wait([&] { return outstanding.count() < limit; });
  }

  void fill(std::span<std::byte> bytes, const Pattern& pattern) const {
    buffer.write(bytes, [&](std::span<std::byte> draft) { pattern.fill(draft); });
  }

  void start_flush() {
    const auto post = [this] { return weft_endpoint_flush(link->endpoint(), 0, &flushes); };
    if (link->see_through(post(), post)) flushes.add();
  }

  // Returns when the peer has all that this thread sent.
  void flush() {
    start_flush();
    await_fewer(flushes, 1);
  }

  // For tagged messages that have all completed: returns when receives have them. A marker is matched after them.
  void await_receives() {
    const weft_envelope_t marker = TagReceives::marker(thread);
    const auto post = [&] {
      return weft_tag_send(link->endpoint(), &marker, nullptr, 0, WEFT_MATCH_COMPLETE, &operations);
    };
    if (link->see_through(post(), post)) operations.add();
    await_fewer(operations, 1);
  }

  void send_notice() const {
    const auto post = [this] {
      return weft_am_short(link->endpoint(), Inbox::notice_id(thread), &sent, sizeof sent, 0);
    };
    link->see_through(post(), post);
  }

  Inbox inbox;
  const TestSpec& spec;
  Alarm& alarm;
  Link* link = nullptr;
  const Buffer& buffer;
  std::byte* const local;  // Where sends come from, and where gets and atomic results go.
  weft_memory_t* const local_memory;
  std::uint64_t remote = 0;  // The address of the twin's inbox.
  std::uint64_t sent = 0;    // Operations of this round, warm-up included.
  Outstanding operations{alarm};
  Outstanding flushes{alarm};
  Board board;
  const unsigned thread;
};

}  // namespace perftest
