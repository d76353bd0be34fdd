// Random sends, receives, probes, claims and cancels, checked against two plain lists.
#include <algorithm>
#include <deque>
#include <list>
#include <random>

#include "support/seed.h"
#include "tagged.h"

namespace weft::test {
namespace {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  std::uint64_t below(std::uint64_t limit) { return engine_() % limit; }
  bool one_in(std::uint64_t many) { return below(many) == 0; }

  // Few enough to collide, and spread over the whole word.
  std::uint64_t tag() { return below(4) << 62 | below(3) << 20 | below(5); }

  // More kinds than the library indexes at once.
  std::uint64_t mask() {
    constexpr std::uint64_t kMasks[] = {UINT64_MAX, ~std::uint64_t{1}, 0xffffffff, 7, std::uint64_t{3} << 62, 0};
    return one_in(2) ? UINT64_MAX : one_in(8) ? engine_() : kMasks[below(std::size(kMasks))];
  }

  std::size_t length() { return one_in(12) ? below(kEveryWay[below(std::size(kEveryWay))]) + 1 : below(200); }
  std::size_t pieces() { return one_in(4) ? 1 + below(WEFT_IOV_MAX) : 1; }

 private:
  std::mt19937_64 engine_;
};

// Its number is its immediate value, and the seed of its data.
struct Letter {
  weft_envelope_t envelope;
  std::uint64_t sender;
  std::size_t length;
};

Letter draw_letter(Dice& dice, std::uint64_t number, std::uint32_t space, std::uint64_t sender) {
  return {{dice.tag(), number, 1, space}, sender, dice.length()};
}

void send(Side& side, const Link& link, const Letter& letter, Dice& dice, std::deque<Send>& sends) {
  const unsigned flags = (dice.one_in(16) ? WEFT_MATCH_COMPLETE : 0) | (dice.one_in(8) ? WEFT_REMOTE_COMPLETE : 0);
  sends.emplace_back(side, link, letter.envelope, letter.length,
                     Send::Options{dice.pieces(), flags, letter.envelope.immediate});
}

struct Wish {
  [[nodiscard]] bool takes(const Letter& letter) const {
    return letter.envelope.space == filter.space && ((letter.envelope.tag ^ filter.tag) & filter.mask) == 0 &&
           (filter.source == nullptr || letter.sender == sender);
  }

  weft_tag_filter_t filter;
  std::uint64_t sender;
};

void expect_letter(const std::optional<weft_tag_info_t>& info, const Letter& letter, Where where = {}) {
  if (!info) fail("no message was found, but the reference finds " + std::to_string(letter.envelope.immediate), where);
  EXPECT_EQ(info->envelope.immediate, letter.envelope.immediate) << "at line " << where.line;
  EXPECT_EQ(info->envelope.tag, letter.envelope.tag);
  EXPECT_EQ(info->sender, letter.sender);
  EXPECT_EQ(info->length, letter.length);
}

void expect_letter(const Receive& receive, const Letter& letter, Where where = {}) {
  receive.outcome(where);
  expect_letter(receive.info, letter, where);
  receive.expect(letter.envelope.immediate, letter.length, where);
}

// Does each step both to Weft and to the lists. No message is in flight meanwhile.
class Referee {
 public:
  Referee(Side& side, std::uint64_t seed) : side_(side), dice_(seed), links_{side.connect(1), side.connect(2)} {}

  void on_arrival(const Letter& letter) {
    const auto wish = std::ranges::find_if(posted_, [&](const Posted& entry) { return entry.wish.takes(letter); });
    if (wish == posted_.end()) return unexpected_.push_back(letter);
    matches_.emplace_back(wish->receive, letter);
    posted_.erase(wish);
  }

  void step() {
    const int rank = 1 + static_cast<int>(dice_.below(2));
    weft_endpoint_t* source = dice_.one_in(2) ? static_cast<weft_endpoint_t*>(links_[rank - 1]) : nullptr;
    const Wish wish{{dice_.tag(), dice_.mask(), source, std::uint32_t(dice_.below(2)), 0}, side_.worker_id(rank)};
    const std::uint64_t choice = dice_.below(10);
    if (choice < 5) return post(wish);
    if (choice < 9) return look(wish, choice == 8);
    if (!posted_.empty()) cancel(std::next(posted_.begin(), std::ptrdiff_t(dice_.below(posted_.size()))));
  }

  void finish() {
    while (!posted_.empty()) cancel(posted_.begin());
    while (!unexpected_.empty()) post({{0, 0, nullptr, unexpected_.front().envelope.space, 0}, 0});
    for (const auto& [receive, letter] : matches_) expect_letter(*receive, letter);
    for (const std::uint32_t space : {0, 1}) EXPECT_FALSE(probe(side_, {0, 0, nullptr, space, 0}));
  }

 private:
  struct Posted {
    Wish wish;
    Receive* receive;
  };

  std::list<Letter>::iterator find(const Wish& wish) {
    return std::ranges::find_if(unexpected_, [&](const Letter& letter) { return wish.takes(letter); });
  }

  void post(const Wish& wish) {
    const auto letter = find(wish);
    const std::size_t capacity = letter == unexpected_.end() || dice_.one_in(4) ? dice_.length() : letter->length;
    Receive& receive = receives_.emplace_back(side_, wish.filter, capacity, dice_.pieces());
    if (letter == unexpected_.end()) return posted_.push_back({wish, &receive});
    matches_.emplace_back(&receive, *letter);
    unexpected_.erase(letter);
  }

  void look(const Wish& wish, bool claims) {
    weft_claim_t* claim = nullptr;
    const std::optional<weft_tag_info_t> info = probe(side_, wish.filter, claims ? &claim : nullptr);
    const auto letter = find(wish);
    if (letter == unexpected_.end()) {
      EXPECT_FALSE(info.has_value());
      return;
    }
    expect_letter(info, *letter);
    if (!claims) return;
    matches_.emplace_back(&receives_.emplace_back(side_, claim, letter->length, dice_.pieces()), *letter);
    unexpected_.erase(letter);
  }

  void cancel(std::list<Posted>::iterator entry) {
    entry->receive->cancel();
    posted_.erase(entry);
  }

  Side& side_;
  Dice dice_;
  Link links_[2];
  std::list<Posted> posted_;
  std::list<Letter> unexpected_;
  std::deque<Receive> receives_;
  std::vector<std::pair<Receive*, Letter>> matches_;
};

// Two senders take turns with the receiver. Spells of many messages and of many receives make both queues long.
TEST_P(EveryPath, RandomTaggedTrafficMatchesAsAPlainReferenceDoes) {
  const std::uint64_t seed = seed_of_run();
  SCOPED_TRACE("CONFORMANCE_SEED=" + std::to_string(seed));
  set(kDirectFrom);
  set("WEFT_TAG_UNEXPECTED_LIMIT=128k");
  set("WEFT_MESSAGE_WINDOW=32k");
  run_each(3, [&](Side& side) {
    Dice script(seed);  // the same on every side
    Dice own(seed + 1 + side.rank());
    std::optional<Referee> referee;
    if (side.rank() == 0) referee.emplace(side, seed + 1);
    const Link link = side.connect();
    std::deque<Send> sends;
    for (std::uint64_t round = 0, number = 0; round < 90; ++round) {
      const bool many_messages = round / 15 % 2 == 0;
      const int rank = 1 + static_cast<int>(script.below(2));
      if (referee) {
        for (std::uint64_t steps = own.below(many_messages ? 30 : 140); steps != 0; --steps) referee->step();
        side.tell(round, rank);
      }
      if (side.rank() == rank) side.hear<std::uint64_t>();
      for (std::uint64_t count = script.below(many_messages ? 80 : 15); count != 0; --count) {
        const Letter letter = draw_letter(script, number++, script.below(2), side.worker_id(rank));
        if (referee) referee->on_arrival(letter);
        if (side.rank() == rank) send(side, link, letter, own, sends);
      }
      if (side.rank() == rank) link.flush();
      if (side.rank() == rank) side.tell(round);
      if (referee) side.hear<std::uint64_t>(rank);
    }
    if (referee) referee->finish();
    side.barrier();
    for (const Send& sent : sends) sent.await();
  });
}

// ---- Threads. Each pair has a stream of its own, marked by bits of the tag that every mask includes.

constexpr int kThreads = 4;
constexpr std::uint64_t kLettersEach = 400;
constexpr std::uint64_t kStreamBits = 0xff00;

std::list<Letter> stream_of(int thread, std::uint64_t seed, std::uint64_t sender) {
  Dice dice(seed + thread);
  std::list<Letter> letters;
  for (std::uint64_t number = 0; number < kLettersEach; ++number)
    letters.emplace_back(draw_letter(dice, number, 0, sender)).envelope.tag |= thread << 8;
  return letters;
}

// With one sender, what a receive gets does not depend on when the messages arrive: it is the first that it matches of
// those that earlier receives left. So whatever was not canceled can be checked afterwards, in the order of posting.
void receive_stream(Side& side, const Link& link, int thread, std::list<Letter> letters, Dice dice) {
  std::deque<Receive> receives;
  std::deque<Wish> wishes;
  const auto draw_wish = [&](std::uint64_t mask) {
    weft_endpoint_t* source = dice.one_in(2) ? static_cast<weft_endpoint_t*>(link) : nullptr;
    return Wish{{dice.tag() | thread << 8, mask | kStreamBits, source, 0, 0}, side.worker_id()};
  };
  for (std::uint64_t step = 0; step < 2 * kLettersEach; ++step) {
    const Wish wish = draw_wish(dice.mask());
    const std::uint64_t choice = dice.below(8);
    weft_claim_t* claim = nullptr;
    if (choice < 3) {
      receives.emplace_back(side, wish.filter, dice.length(), dice.pieces());
      wishes.push_back(wish);
    } else if (choice < 5 && probe(side, wish.filter, &claim)) {
      receives.emplace_back(side, claim, dice.length(), dice.pieces());
      wishes.push_back(wish);
    } else if (choice == 5 && !receives.empty()) {
      weft_tag_cancel(side.worker(), &receives[dice.below(receives.size())]);
    } else {
      wait_for(side.worker(), 20us, [] { return false; });
    }
  }
  for (std::uint64_t rest = 0; rest < kLettersEach; ++rest) {
    receives.emplace_back(side, wishes.emplace_back(draw_wish(0)).filter, dice.length());
  }

  const weft_tag_filter_t end = {std::uint64_t(thread), UINT64_MAX, nullptr, 1, 0};
  Receive(side, end, 0).expect(0, 0);
  for (Receive& receive : receives) weft_tag_cancel(side.worker(), &receive);
  for (std::size_t index = 0; index < receives.size(); ++index) {
    if (receives[index].outcome() == WEFT_ERR_CANCELED) continue;
    const auto letter = std::ranges::find_if(letters, [&](const Letter& next) { return wishes[index].takes(next); });
    if (letter == letters.end()) fail("a receive got a message, but the reference finds none");
    expect_letter(receives[index], *letter);
    letters.erase(letter);
  }
  EXPECT_TRUE(letters.empty());
}

TEST_P(EveryPath, ThreadsThatShareAWorkerMatchAsAPlainReferenceDoes) {
  const std::uint64_t seed = seed_of_run();
  SCOPED_TRACE("CONFORMANCE_SEED=" + std::to_string(seed));
  set(kDirectFrom);
  use(WEFT_THREAD_MULTI);
  const auto play = [&](Side& side) {
    const Link link = side.connect();
    Side::in_threads(2 * kThreads, [&](int index) {
      const int thread = index / 2;
      Dice dice(seed + 100 + index);
      if (index % 2 == 0) return receive_stream(side, link, thread, stream_of(thread, seed, side.worker_id()), dice);
      std::deque<Send> sends;
      for (const Letter& letter : stream_of(thread, seed, 0)) send(side, link, letter, dice, sends);
      Send(side, link, {std::uint64_t(thread), 0, 0, 1}, 0, {}).await();
      for (const Send& sent : sends) sent.await();
    });
  };
  run_each(all_paths().at(GetParam()).sharing == Sharing::kWorker ? 1 : 2, play);
}

}  // namespace
}  // namespace weft::test
