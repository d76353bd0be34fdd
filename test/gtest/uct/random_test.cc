// Threads issue random operations, and a plain model of the target's memory says what each must find.
//
// CONFORMANCE_SEED repeats a run's choices, though not its threads' timing. CONFORMANCE_STEPS makes the run long:
//   CONFORMANCE_STEPS=1000000 test/gtest/conformance --gtest_filter='*Random*'
#include <algorithm>
#include <list>
#include <map>
#include <optional>

#include "support/harness.h"
#include "support/seed.h"

namespace weft::test {
namespace {

constexpr int kSides = 2;
constexpr int kMostThreads = 4;
// Each thread has a slice of the peer's region to itself.
constexpr std::size_t kSlice = 512 * kKiB;

// The start of each message. A pattern follows.
struct Label {
  std::uint64_t stream;  // One thread's use of one endpoint.
  std::uint64_t number;
};

struct Model {
  std::uint8_t memory[kSides][kMostThreads * kSlice];
  std::atomic<std::uint64_t> streams;
  std::atomic<std::uint64_t> messages_sent;
  std::atomic<std::uint64_t> messages_received;
};

class Player {
 public:
  Player(Side& side, Model& model, int thread, std::uint64_t seed, View key, std::optional<Remote> shared)
      : side_(side),
        model_(model),
        key_(key),
        shared_(shared),
        start_(thread * kSlice),
        slice_(&model.memory[1 - side.rank()][start_], kSlice),
        state_(seed),
        remote_(open()) {}

  void play(std::uint64_t steps) {
    for (std::uint64_t step = 0; step < steps; ++step) {
      const std::uint64_t roll = below(100);
      if (roll < 28)
        put();
      else if (roll < 52)
        get();
      else if (roll < 70)
        atomic();
      else if (roll < 88)
        send();
      else if (roll < 92)
        weft_worker_progress(side_.worker());
      else if (roll < 95)
        fence();
      else if (roll < 99)
        flush();
      else
        reconnect();
    }
    flush();
  }

 private:
  struct Transfer {
    Bytes buffer;
    std::vector<weft_iov_t> pieces;
    Bytes expected;
    Tracker tracker;
  };
  struct Access {
    std::size_t offset;
    std::size_t length;
    bool writes;
  };

  std::uint64_t next() {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return (state_ ^ state_ >> 32) * 0x9e3779b97f4a7c15 >> 3;
  }
  std::uint64_t below(std::uint64_t bound) { return (next() >> 16) % bound; }
  // Short lengths are as likely as long ones.
  std::size_t length_up_to(std::size_t longest) { return below(std::min(longest, kSlice >> below(19)) + 1); }
  unsigned zcopy_flags() { return below(4); }

  Remote open() {
    label_ = {++model_.streams, 0};
    return shared_ ? *shared_ : side_.connect().unpack(key_);
  }

  // Picks a place, and orders the access after any earlier one that it conflicts with.
  std::size_t place(std::size_t length, bool writes, std::size_t alignment = 1) {
    const std::size_t room = below(2) == 0 ? kSlice - length : std::min<std::size_t>(kSlice - length, 256);
    const std::size_t offset = below(room + 1) / alignment * alignment;
    const auto conflicts = [&](const Access& other) {
      return (writes || other.writes) && offset < other.offset + other.length && other.offset < offset + length;
    };
    if (std::any_of(unordered_.begin(), unordered_.end(), conflicts)) below(3) == 0 ? flush() : fence();
    unordered_.push_back({offset, length, writes});
    return offset;
  }

  // The pieces of its buffer hold `contents` now, and must hold `expected` when it completes.
  Transfer& prepare(View contents, View expected, Layout layout) {
    Transfer& transfer = transfers_.emplace_back();
    transfer.buffer.resize(contents.size());
    transfer.pieces = cut(transfer.buffer, layout == kZcopy ? 1 + below(WEFT_IOV_MAX) : 1);
    scatter(transfer.pieces, contents);
    transfer.expected.assign(expected.begin(), expected.end());
    return transfer;
  }

  void put() {
    const Layout layout = kLayouts[below(3)];
    const Bytes data = pattern(length_up_to(remote_.longest_transfer(layout)), next());
    const std::size_t offset = place(data.size(), true);
    overwrite(slice_.subspan(offset), data);
    Transfer& transfer = prepare(data, data, layout);
    const unsigned flags = layout == kZcopy ? zcopy_flags() : below(2);
    side_.start(transfer.tracker, [&](auto* done) {
      if (layout != kZcopy) return remote_.try_put(layout, data, start_ + offset, flags);
      return weft_put_zcopy(remote_, transfer.pieces.data(), transfer.pieces.size(), remote_.base + start_ + offset,
                            remote_.rkey, flags, done);
    });
  }

  void get() {
    const Layout layout = kLayouts[below(3)];
    const std::size_t length = length_up_to(remote_.longest_transfer(layout));
    const std::size_t offset = place(length, false);
    Transfer& transfer = prepare(pattern(length, 0), slice_.subspan(offset, length), layout);
    side_.start(transfer.tracker, [&](auto* done) {
      if (layout != kZcopy) return remote_.try_get(layout, transfer.buffer, start_ + offset, done);
      return weft_get_zcopy(remote_, transfer.pieces.data(), transfer.pieces.size(), remote_.base + start_ + offset,
                            remote_.rkey, 0, done);
    });
  }

  void atomic() {
    const std::uint32_t width = below(2) == 0 ? 4 : 8;
    const std::size_t offset = place(width, true, width);
    const Buffer word = slice_.subspan(offset, width);
    const std::uint64_t before = width == 4 ? value_in<std::uint32_t>(word) : value_in<std::uint64_t>(word);
    const weft_atomic_t atomic = {static_cast<weft_atomic_op_t>(below(6)), width, next(), before + below(2)};
    if (below(2) == 0) {
      remote_.post(atomic, start_ + offset);
    } else {
      Transfer& transfer = prepare(pattern(width, 0), word, kShort);
      side_.start(transfer.tracker,
                  [&](auto* done) { return remote_.try_fetch(atomic, transfer.buffer.data(), start_ + offset, done); });
    }
    const std::uint64_t after = apply(atomic, before);
    width == 4 ? overwrite(word, bytes_of(static_cast<std::uint32_t>(after))) : overwrite(word, bytes_of(after));
  }

  void send() {
    const Layout layout = kLayouts[below(3)];
    Bytes data = pattern(sizeof label_ + length_up_to(remote_.longest_message(layout) - sizeof label_), label_.number);
    overwrite(data, bytes_of(label_));
    ++label_.number;
    ++model_.messages_sent;
    Transfer& transfer = prepare(data, data, layout);
    const unsigned flags = layout == kZcopy ? zcopy_flags() : below(2);
    side_.start(transfer.tracker, [&](auto* done) {
      if (layout != kZcopy) return remote_.try_send(layout, data, kId, flags);
      return weft_am_zcopy(remote_, kId, transfer.pieces.data(), transfer.pieces.size(), flags, done);
    });
  }

  void fence() {
    expect_ok(below(4) == 0 ? weft_worker_fence(side_.worker(), 0) : weft_endpoint_fence(remote_, 0));
    unordered_.clear();
  }

  void flush() {
    const bool whole_worker = below(4) == 0;
    side_.complete([&](auto* done) {
      return whole_worker ? weft_worker_flush(side_.worker(), 0, done) : weft_endpoint_flush(remote_, 0, done);
    });
    check_transfers();
  }

  void check_transfers() {
    for (const Transfer& transfer : transfers_) {
      EXPECT_TRUE(transfer.tracker.done());
      expect_ok(transfer.tracker.status());
      expect_bytes(gather(transfer.pieces), transfer.expected);
    }
    transfers_.clear();
    unordered_.clear();
  }

  // Closes with a flush still under way, or by force after one.
  void reconnect() {
    if (shared_) return;
    Tracker flushed;
    const bool force = below(2) == 0;
    expect_accepted(flushed.track(weft_endpoint_flush(remote_, 0, &flushed)));
    if (force) side_.await(flushed);
    expect_ok(weft_rkey_release(remote_.rkey));
    remote_.close(force ? WEFT_CLOSE_FORCE : 0);
    expect_ok(flushed.status());
    check_transfers();
    remote_ = open();
  }

  Side& side_;
  Model& model_;
  View key_;
  std::optional<Remote> shared_;
  std::size_t start_;
  Buffer slice_;
  std::uint64_t state_;
  Label label_ = {};
  Remote remote_;
  std::list<Transfer> transfers_;
  std::vector<Access> unordered_;
};

void check_messages(Side& side, Model& model) {
  side.handle(kId, [&model, next = std::map<std::uint64_t, std::uint64_t>()](const weft_message_t& message) mutable {
    const auto label = value_in<Label>(data_of(message));
    EXPECT_EQ(label.number, next[label.stream]++);
    expect_bytes(data_of(message).subspan(sizeof label),
                 View(pattern(message.length, label.number)).subspan(sizeof label));
    ++model.messages_received;
  });
}

TEST_P(EveryPath, RandomOperationsAgreeWithAPlainModel) {
  const std::uint64_t seed = seed_of_run();
  const std::uint64_t steps = number_from_environment("CONFORMANCE_STEPS", is_sanitized() ? 1000 : 4000);
  SCOPED_TRACE("CONFORMANCE_SEED=" + std::to_string(seed));
  allow(kTestTimeLimit + std::chrono::seconds(steps / 100));
  set("WEFT_CLOSE_TIMEOUT=60s");
  for (const int threads : {1, kMostThreads}) {
    const Shared<Model> model;
    use(threads == 1 ? WEFT_THREAD_SINGLE : WEFT_THREAD_MULTI);
    run_each(kSides, [&](Side& side) {
      check_messages(side, *model);
      const Region& region = side.expose(kMostThreads * kSlice);
      const Bytes key = side.hear_bytes();
      const Remote shared = side.connect().unpack(key);
      // The first two threads have endpoints of their own. The others share one.
      const auto play = [&](int thread) {
        const std::uint64_t own_seed = (seed * kSides + side.rank()) * kMostThreads + thread;
        Player(side, *model, thread, own_seed, key, thread < 2 ? std::nullopt : std::optional(shared))
            .play(steps / threads);
      };
      threads == 1 ? play(0) : Side::in_threads(threads, play);
      side.barrier();
      expect_bytes(region.bytes, model->memory[side.rank()]);
      EXPECT_EQ(model->messages_received.load(), model->messages_sent.load());
    });
  }
}

}  // namespace
}  // namespace weft::test
