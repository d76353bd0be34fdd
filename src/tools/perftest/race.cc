// Runs the loops in batches, under the thread mode's rules.
#include "race.h"

#include <algorithm>

#include "pattern.h"

namespace perftest {
namespace {

constexpr Duration kBoardInterval = std::chrono::milliseconds(250);

}  // namespace

Race::Race(std::deque<Lane>& lanes, const Round& round, bool live) : lanes_(lanes), live_(live) {
  for (Lane& lane : lanes) {
    lane.sent = 0;
    lane.board.write({});
    lane.inbox.reset(round.slots);
    // Pages that were never written may all be the one page of zeros, which would flatter the figures.
    lane.fill({lane.local, round.slots.extent()}, {lane.thread, 0});
    loops_.push_back(lane.spec.is_ping_pong() ? make_ping_pong(lane, round) : make_stream(lane, round));
  }
}

void Race::measure(unsigned thread) {
  Lane& lane = lanes_[thread];
  Meter warm_up;
  Meter meter;
  warm_up.start(lane.spec.warm_up, Clock::now(), lane.sent);
  drive(thread, warm_up, false);
  meter.start(lane.spec.measured, await_start(), lane.sent);
  drive(thread, meter, live_);
  lane.board.write(meter.read(lane.sent));

  const auto turn = lane.link->take_turn();
  lane.flush();
}

void Race::drive(unsigned thread, Meter& meter, bool live) {
  Lane& lane = lanes_[thread];
  Loop& loop = *loops_[thread];
  Time board_due = meter.last_reading() + kBoardInterval;
  while (std::uint64_t batch = meter.next_batch(lane.sent)) {
    lane.alarm.stop_if_raised();
    if (lane.link->is_serialized()) {
      while (batch-- > 0) {
        const auto turn = lane.link->take_turn();
        loop.run(1, meter);
      }
    } else {
      loop.run(batch, meter);
    }
    if (live && meter.last_reading() >= board_due) {
      settle(thread);
      lane.board.write(meter.read(lane.sent));
      board_due = meter.last_reading() + kBoardInterval;
    }
  }
  settle(thread);
}

void Race::settle(unsigned thread) {
  const auto turn = lanes_[thread].link->take_turn();
  loops_[thread]->settle();
}

Time Race::await_start() {
  std::unique_lock lock(start_mutex_);
  if (++warm_threads_ == lanes_.size()) {
    origin_ = Clock::now();
    started_.notify_all();
  }
  started_.wait(lock, [this] { return warm_threads_ == lanes_.size() || finished(); });
  return origin_;
}

void Race::serve(unsigned thread) {
  Lane& lane = lanes_[thread];
  // In serialized mode a thread keeps its turn while it waits, so whichever comes first answers for all.
  const auto turn = lane.link->take_turn();
  const auto served = turn ? std::span(loops_) : std::span(loops_).subspan(thread, 1);
  while (true) {
    Loop* owing = nullptr;
    lane.link->wait([&] {
      const auto found = std::ranges::find_if(served, &Loop::owes_answer);
      if (found != served.end()) owing = found->get();
      return owing != nullptr || finished();
    });
    if (owing == nullptr) break;
    owing->answer();
  }
  lane.flush();
}

void Race::linger(unsigned thread) {
  Link& link = *lanes_[thread].link;
  const auto turn = link.take_turn();
  link.wait([this] { return finished(); });
}

void Race::finish() {
  const std::lock_guard lock(start_mutex_);
  finished_.store(true, std::memory_order_release);  // pairs with finished()
  started_.notify_all();
}

}  // namespace perftest
