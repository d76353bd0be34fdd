// How a side waits: for the library, and for the other sides.
#include <poll.h>

#include <thread>

#include "support/channel.h"
#include "support/node.h"

namespace weft::test {
namespace {

using Kind = Channel::Kind;

// A wait for another side lasts as long as that side's work, so only the test's time limit bounds it.
constexpr Clock::time_point kEndOfTest = Clock::time_point::max();
constexpr auto kSpinTime = 30us;
constexpr int kPollsBetweenNotes = 256;

thread_local bool is_side_thread = false;

}  // namespace

weft_status_t wait_for(weft_worker_t* worker, std::chrono::nanoseconds timeout, Condition done) {
  const auto holds = [](void* condition) { return (*static_cast<Condition*>(condition))() ? 1 : 0; };
  return weft_worker_wait(worker, holds, &done, timeout.count());
}

void Side::wait(Condition done, Presence presence, Clock::time_point deadline, Where where) {
  if (worker() == nullptr) presence = kAway;
  const bool takes_turns = node_.turns() != nullptr;
  for (unsigned polls = 1; !done(); ++polls) {
    if (Clock::now() > deadline) give_up("waited in vain", where);
    if (test_is_over()) give_up("was waiting here when the test ended", where);

    // On a shared worker, the others must have had a turn in which to set their handlers.
    const bool progresses = presence == kProgressing && (others_have_started_ || !takes_turns);
    const bool idle = !progresses || (weft_worker_progress(worker()) == 0 && (takes_turns || !spin()));
    if (idle || (takes_turns && polls % kPollsBetweenNotes == 0)) rest(presence);
    if (idle || polls % kPollsBetweenNotes == 0) channel_.collect();
  }
}

// Polls for a moment, and says whether anything happened. Where the other side has no processor meanwhile, that only
// holds it up: so after a few spins in vain, most are left out.
bool Side::spin() {
  ++spins_in_vain_;
  if (spins_in_vain_ > 4 && spins_in_vain_ % 32 != 0) return false;
  for (const auto end = Clock::now() + kSpinTime; Clock::now() < end;) {
    if (weft_worker_progress(worker()) == 0) continue;
    spins_in_vain_ = 0;
    return true;
  }
  return false;
}

// Leaves the processor to the other sides. The sleep is short, as a native put wakes nobody.
void Side::rest(Presence presence) {
  if (Turns* turns = node_.turns()) {
    turns->pass(rank_);
    turns->await(rank_);
    others_have_started_ = true;
    return;
  }
  pollfd sources[] = {{channel_.descriptor(), POLLIN, 0}, {-1, POLLIN, 0}};
  if (presence == kProgressing) {
    if (weft_worker_arm(worker()) == WEFT_BUSY) return;
    sources[1].fd = query(weft_worker_query, worker()).fd;
  }
  poll(sources, std::size(sources), 1);
}

void Side::give_up(const char* why, Where where) const {
  std::string text = "side " + std::to_string(rank_) + " " + why + "\n" + node_.describe();
  for (const Failure& failure : node_.failures) text += "\nan endpoint has failed: " + failure.message;
  fail(text, where);
}

void Side::until(Condition done, Where where) {
  is_side_thread ? wait(done, kProgressing, Clock::now() + kPatience, where) : sleep_until(done, where);
}

void Side::sleep_until(Condition done, Where where) {
  const auto deadline = Clock::now() + kPatience;
  const weft_status_t status = wait_for(worker(), kPatience, done);
  if (Clock::now() >= deadline) give_up("slept until the timeout", where);
  expect_ok(status, where);
}

weft_status_t Side::retry(Call<weft_status_t()> attempt, Where where) {
  weft_status_t status = attempt();
  if (status == WEFT_NO_RESOURCE) until([&] { return (status = attempt()) != WEFT_NO_RESOURCE; }, where);
  return status;
}

void Side::start(Tracker& tracker, Operation operation, Where where) {
  expect_accepted(tracker.track(retry([&] { return operation(&tracker); }, where)), where);
}

weft_status_t Side::outcome(Operation operation, Where where) {
  Tracker tracker;
  const weft_status_t status = tracker.track(retry([&] { return operation(&tracker); }, where));
  if (status != WEFT_IN_PROGRESS) return status;
  until([&] { return tracker.done(); }, where);
  return tracker.status();
}

void Side::await(const Tracker& tracker, weft_status_t expected, Where where) {
  until([&] { return tracker.done(); }, where);
  expect_status(tracker.status(), expected, where);
}

void Side::settle() {
  for (int quiet_rounds = 0; quiet_rounds < 4;) {
    if (weft_worker_progress(worker()) > 0) continue;
    nap(500us);
    ++quiet_rounds;
  }
}

Failure Side::next_failure(Where where) {
  until([&] { return !node_.failures.empty(); }, where);
  Failure failure = std::move(node_.failures.front());
  node_.failures.pop_front();
  return failure;
}

std::size_t Side::untaken_failures() const { return node_.failures.size(); }

void Side::on_failure(std::function<void(const Failure&)> callback) { node_.on_failure = std::move(callback); }

void Side::barrier(Presence presence, Where where) {
  channel_.broadcast(Kind::kBarrier);
  ++barriers_;
  wait([&] { return channel_.all_reached(barriers_); }, presence, kEndOfTest, where);
}

void Side::tell_bytes(View note, int rank) { channel_.send(resolve(rank), Kind::kNote, note); }

bool Side::has_note(int rank) const { return channel_.has_note(resolve(rank)); }

Bytes Side::hear_bytes(int rank, Presence presence, Where where) {
  const int from = resolve(rank);
  wait([&] { return channel_.has_note(from); }, presence, kEndOfTest, where);
  return channel_.take_note(from);
}

void Side::in_threads(int count, Call<void(int)> body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

void Side::die() {
  channel_.broadcast(Kind::kGone);
  kill_this_process();
}

void Side::die_after(std::chrono::nanoseconds delay) {
  channel_.broadcast(Kind::kGone);
  kill_this_process_after(delay);
}

void Side::play(Call<void(Side&)> body) {
  is_side_thread = true;
  channel_.broadcast(Kind::kNote, address_of(worker()));
  for (int rank = 0; rank < channel_.sides(); ++rank) addresses_.push_back(hear_bytes(rank, kAway));
  others_have_started_ = false;

  body(*this);

  for (const Presence presence : {kProgressing, kAway}) {
    // The second round keeps one side's teardown from reaching another that is still progressing.
    channel_.broadcast(Kind::kFinished);
    wait([&] { return channel_.all_finished(presence == kAway ? 2 : 1); }, presence, kEndOfTest, {});
  }
  for (const Failure& failure : node_.failures) {
    if (failure.status != WEFT_ERR_PEER_CLOSED) fail("an endpoint failed unexpectedly: " + failure.message);
  }
  if (node_.turns() == nullptr) destroy_worker();  // While the regions and handlers are still there.
}

}  // namespace weft::test
