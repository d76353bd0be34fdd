// The loops of the tests in which only the client sends.
#include "loop.h"
#include "poster.h"

namespace perftest {
namespace {

// The bare loop: one call to Weft and one comparison for each operation that is done at once.
template <Poster::Call Post>
class Stream : public Loop {
 public:
  Stream(Lane& lane, const Round& round) : lane_(lane), poster_(lane, round) {}

  void run(std::uint64_t count, Meter& meter) final {
    const std::uint64_t end = lane_.sent + count;
    for (std::uint64_t sequence = lane_.sent; sequence != end; ++sequence) {
      const weft_status_t status = (poster_.*Post)(sequence);
      if (status != WEFT_OK) [[unlikely]] {
        follow_up(status, sequence, meter);
      }
    }
    lane_.sent = end;
  }

  void settle() final {
    if (!fetches(lane_.spec.kind.operation)) lane_.flush();
    lane_.await_fewer(lane_.operations, 1);
    if (lane_.spec.kind.operation == Operation::kTag) lane_.await_receives();
  }

  [[nodiscard]] Poster& poster() { return poster_; }

 private:
  [[gnu::noinline]] void follow_up(weft_status_t status, std::uint64_t sequence, Meter& meter) {
    if (!lane_.link->see_through(status, [&] { return (poster_.*Post)(sequence); })) return;
    lane_.operations.add();
    if (lane_.spec.outstanding == 1) meter.lap(sequence);
    lane_.await_fewer(lane_.operations, lane_.spec.outstanding);
  }

  Lane& lane_;
  Poster poster_;
};

// For --verify: gives each operation a slot and data of its own, and checks the slots before they are used again.
class VerifiedStream : public Loop {
 public:
  VerifiedStream(Lane& lane, const Round& round, std::unique_ptr<Loop> stream, Poster& poster)
      : lane_(lane), slots_(round.slots), stream_(std::move(stream)), poster_(poster) {}

  void run(std::uint64_t count, Meter& meter) final {
    while (count-- > 0) {
      if (lane_.sent - checked_ == slots_.count()) check_slots();
      prepare(lane_.sent);
      stream_->run(1, meter);
    }
  }

  void settle() final {
    if (checked_ != lane_.sent) check_slots();
    stream_->settle();
  }

 private:
  [[nodiscard]] Operation operation() const { return lane_.spec.kind.operation; }
  // The server fills its slots once, so a get finds the pattern of its slot's first turn.
  [[nodiscard]] Pattern pattern(std::uint64_t sequence) const {
    return {lane_.thread, operation() == Operation::kGet ? sequence % slots_.count() : sequence};
  }

  void prepare(std::uint64_t sequence) {
    poster_.aim(sequence);
    if (fetches(operation())) {
      lane_.buffer.write(poster_.local(), [&](std::span<std::byte> draft) { pattern(sequence).spoil(draft); });
    } else {
      lane_.fill(poster_.local(), pattern(sequence));
    }
  }

  // The server checks messages as they come, and the sum of the adds at the end.
  void check_slots() {
    lane_.await_fewer(lane_.operations, 1);
    if (operation() == Operation::kPut) {
      lane_.flush();
      lane_.send_notice();
      lane_.flush();  // Ends when the notice's handler has checked the slots.
    } else if (fetches(operation())) {
      for (std::uint64_t sequence = checked_; sequence < lane_.sent; ++sequence) check_result(sequence);
    }
    checked_ = lane_.sent;
  }

  void check_result(std::uint64_t sequence) const {
    const std::span<const std::byte> result = lane_.buffer.read(slots_.in(lane_.local, sequence));
    const auto wrong = operation() == Operation::kGet ? pattern(sequence).mismatch(result, "get")
                                                      : word_mismatch(result, lane_.thread, sequence);
    if (wrong) throw Failure(*wrong);
  }

  Lane& lane_;
  const Slots slots_;
  const std::unique_ptr<Loop> stream_;
  Poster& poster_;
  std::uint64_t checked_ = 0;
};

// For -W: a flush follows each half of the window, and must be complete before the half after next begins.
class WindowedStream : public Loop {
 public:
  WindowedStream(Lane& lane, std::unique_ptr<Loop> stream)
      : lane_(lane), stream_(std::move(stream)), half_(std::max<std::uint64_t>(lane.spec.window / 2, 1)) {}

  void run(std::uint64_t count, Meter& meter) final {
    while (count > 0) {
      const std::uint64_t burst = std::min(count, half_ - lane_.sent % half_);
      stream_->run(burst, meter);
      count -= burst;
      if (lane_.sent % half_ != 0) continue;
      lane_.await_fewer(lane_.flushes, 1);
      lane_.start_flush();
      if (lane_.spec.window == 1) lane_.await_fewer(lane_.flushes, 1);
    }
  }

  void settle() final { stream_->settle(); }

 private:
  Lane& lane_;
  const std::unique_ptr<Loop> stream_;
  const std::uint64_t half_;
};

}  // namespace

std::unique_ptr<Loop> make_stream(Lane& lane, const Round& round) {
  Poster* poster = nullptr;
  auto loop = Poster::with_call(lane.spec.kind.operation, round.layout, [&]<Poster::Call Post>() {
    auto stream = std::make_unique<Stream<Post>>(lane, round);
    poster = &stream->poster();
    return std::unique_ptr<Loop>(std::move(stream));
  });
  if (lane.spec.verify) loop = std::make_unique<VerifiedStream>(lane, round, std::move(loop), *poster);
  if (lane.spec.window != 0) loop = std::make_unique<WindowedStream>(lane, std::move(loop));
  return loop;
}

}  // namespace perftest
