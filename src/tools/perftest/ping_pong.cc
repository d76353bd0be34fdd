// The loop of the tests in which the two sides take turns. In loopback, a ping is its own answer.
#include "loop.h"
#include "poster.h"

namespace perftest {
namespace {

// How a side learns that an operation has arrived.
enum class Sign {
  kMessage,   // Its handler has run, or its receive has completed.
  kNotice,    // A notice has followed it. Only that wakes a sleeper, or proves that all of a put is there.
  kLastByte,  // The last byte of the put holds the operation's number.
  kWord       // The word has changed.
};

Sign sign_for(const Lane& lane) {
  const Operation operation = lane.spec.kind.operation;
  if (is_message(operation)) return Sign::kMessage;
  if (lane.link->sleeps() || lane.spec.uses_gpu() || (operation == Operation::kPut && lane.spec.verify))
    return Sign::kNotice;
  return operation == Operation::kPut ? Sign::kLastByte : Sign::kWord;
}

class PingPong final : public Loop {
 public:
  PingPong(Lane& lane, const Round& round)
      : lane_(lane),
        sign_(sign_for(lane)),
        verify_(lane.spec.verify),
        watched_(lane.inbox.first_slot()),
        post_(Poster::with_call(lane.spec.kind.operation, round.layout, []<Poster::Call Post>() { return Post; })),
        poster_(lane, round) {
    prepare_next();
  }

  void run(std::uint64_t count, Meter& meter) override {
    while (count-- > 0) {
      send();
      meter.lap(lane_.sent - 1);
      lane_.link->wait([this] { return has_arrived(lane_.sent); });
      if (verify_) check_word(lane_.sent);
    }
  }

  [[nodiscard]] bool owes_answer() const override { return has_arrived(lane_.sent + 1); }

  void answer() override {
    if (verify_) check_word(lane_.sent + 1);
    send();
  }

 private:
  // `number` counts from 1, and the operation before it is known to have arrived.
  [[nodiscard]] bool has_arrived(std::uint64_t number) const {
    if (sign_ == Sign::kWord) return load_word(watched_) != word_after(number - 1, watched_.size());
    if (sign_ != Sign::kLastByte) return lane_.inbox.arrived() >= number;
    const auto* last = reinterpret_cast<const std::uint8_t*>(&watched_.back());
    return __atomic_load_n(last, __ATOMIC_ACQUIRE) == static_cast<std::uint8_t>(number);  // pairs with the peer's put
  }

  void send() {
    const auto post = [this] { return (poster_.*post_)(lane_.sent); };
    const weft_status_t status = post();
    if (status != WEFT_OK && lane_.link->see_through(status, post)) lane_.operations.add();
    ++lane_.sent;
    if (sign_ == Sign::kNotice) {
      weft::check(weft_endpoint_fence(lane_.link->endpoint(), 0));
      lane_.send_notice();
    }
    lane_.await_fewer(lane_.operations, 1);
    prepare_next();
  }

  // Done ahead, while the peer has the turn.
  void prepare_next() {
    if (verify_) lane_.fill(poster_.local(), {lane_.thread, lane_.sent});
    if (sign_ == Sign::kLastByte) poster_.local().back() = static_cast<std::byte>(lane_.sent + 1);
  }

  // Handlers check the data of messages and puts.
  void check_word(std::uint64_t operations) {
    if (is_atomic(lane_.spec.kind.operation)) lane_.inbox.check_word(operations);
  }

  Lane& lane_;
  const Sign sign_;
  const bool verify_;
  const std::span<const std::byte> watched_;
  const Poster::Call post_;
  Poster poster_;
};

}  // namespace

std::unique_ptr<Loop> make_ping_pong(Lane& lane, const Round& round) { return std::make_unique<PingPong>(lane, round); }

}  // namespace perftest
