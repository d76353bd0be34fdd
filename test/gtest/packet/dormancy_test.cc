// Endpoints that lie dormant must behave as if they did not.
#include <thread>

#include "packet/party.h"
#include "weft/tag.h"

namespace weft::test {
namespace {

struct Done : weft_completion_t {
  Done()
      : weft_completion_t{[](weft_completion_t* self, weft_status_t end) { static_cast<Done*>(self)->status = end; }} {}
  weft_status_t status = WEFT_IN_PROGRESS;
};

struct Received : weft_receive_t {
  static void finish(weft_receive_t* self, weft_status_t end, const weft_tag_info_t* /*info*/) {
    static_cast<Received*>(self)->status = end;
  }
  Received() : weft_receive_t{finish, nullptr} {}
  weft_status_t status = WEFT_IN_PROGRESS;
};

class Dormancy : public PartyTest {
 protected:
  // Returns once it is answered, and both ends lie dormant.
  static weft_endpoint_t* use_once(Party& from, Party& to) {
    weft_endpoint_t* endpoint = from.connect(to);
    send(endpoint, {0, 0});
    run({&from, &to}, [&] { return from.arrived == 1 && from.has_dormant(1) && to.has_dormant(1); });
    return endpoint;
  }

  static void send(weft_endpoint_t* endpoint, const Note& note, unsigned id = kAsk) {
    expect_ok(weft_am_short(endpoint, id, &note, sizeof note, 0));
  }
};

TEST_F(Dormancy, EndpointsGoOnWhereTheyWereThoughPacketsAreLost) {
  constexpr std::size_t kLanes = 3, kRounds = 25, kBurst = 4;  // more than the first credit, and than a window
  Party near, far("WEFT_MESSAGE_WINDOW=16k");
  const std::array endpoints{near.connect(far), near.connect(far), near.connect(far)};
  uct::simulated::percent_lost = 5;
  for (std::size_t sent = 0; sent < kRounds * kBurst; sent += kBurst) {
    for (std::size_t i = 0; i < kLanes * kBurst; ++i) {
      const Note note{i % kLanes, sent + i / kLanes};
      run({&near, &far}, [&] { return weft_am_short(endpoints[note.lane], kAsk, &note, sizeof note, 0) == WEFT_OK; });
    }
    run({&near, &far}, [&] {
      return near.arrived == kLanes * (sent + kBurst) && near.has_dormant(kLanes) && far.has_dormant(kLanes);
    });
  }
  expect_ok(query(weft_endpoint_query, endpoints[0]).status);  // one awake, two dormant
  EXPECT_EQ(near.counters().am_sent, kLanes * kRounds * kBurst);
  EXPECT_EQ(near.counters().am_sent_bytes, kLanes * kRounds * kBurst * sizeof(Note));
  EXPECT_EQ(near.counters().am_received_bytes, kLanes * kRounds * kBurst * 16);
  EXPECT_TRUE(near.errors.empty() && far.errors.empty());
}

TEST_F(Dormancy, OnlyEndpointsBeyondTheSettingLieDormant) {
  const Party near("WEFT_AWAKE_ENDPOINTS=3"), far;
  for (int i = 0; i < 10; ++i) near.connect(far);
  run({}, [&] { return near.has_dormant(7); });
  nap(20ms);
  EXPECT_TRUE(near.has_dormant(7));
}

TEST_F(Dormancy, ASourceThatWasProbedInVainComesToRest) {
  Party near, far;
  far.habit = Party::kHolds;
  send(near.connect(far), {0, 0});
  run({&near, &far}, [&] { return far.held != nullptr; });
  const weft_tag_filter_t filter{7, UINT64_MAX, far.held, 0, 0};
  auto info = weft_tag_info_t{};
  expect_status(weft_tag_probe(far.worker, &filter, &info, sizeof info, nullptr), WEFT_ERR_NOT_FOUND);
  run({&near, &far}, [&] { return far.has_dormant(1); });
}

TEST_F(Dormancy, AnEndpointThatWasNeverUsedKeepsItsAttributesAndConnects) {
  Party near, far;
  weft_endpoint_t* endpoint = near.connect(far, &near);
  const weft_endpoint_attr_t before = query(weft_endpoint_query, endpoint);
  run({}, [&] { return near.has_dormant(1); });
  expect_words(before.path, {"ud/simulated"});
  const weft_endpoint_attr_t after = query(weft_endpoint_query, endpoint);
  EXPECT_EQ(std::tuple(after.user_data, after.peer, after.max_short), std::tuple(&near, before.peer, before.max_short));
  run({}, [&] { return near.has_dormant(1); });
  send(endpoint, {0, 0});
  run({&near, &far}, [&] { return near.arrived == 1; });
}

TEST_F(Dormancy, AWorkerFlushWaitsForWhatADormantEndpointSent) {
  Party near, far;
  send(use_once(near, far), {0, 1}, kAnswer);
  run({&near}, [&] { return near.has_dormant(1); });  // the peer's background thread has taken it in
  Done flushed;
  expect_status(weft_worker_flush(near.worker, 0, &flushed), WEFT_IN_PROGRESS);
  run({&near, &far}, [&] { return flushed.status == WEFT_OK; });
  EXPECT_EQ(far.arrived, 2);
}

TEST_F(Dormancy, TaggedMessagesKeepTheirCreditAndTheirSource) {
  Party near, far("WEFT_MESSAGE_WINDOW=16k");
  weft_endpoint_t* endpoint = near.connect(far);
  weft_endpoint_t* source = far.connect(near);
  for (std::uint64_t tag = 0; tag < 30; ++tag) {  // more than the first credit
    Bytes data = pattern(6 * kKiB, tag), copy(data.size());
    const weft_iov_t from{data.data(), data.size(), nullptr}, to{copy.data(), copy.size(), nullptr};
    const weft_envelope_t envelope{tag, 0, 0, 0};
    const weft_tag_filter_t filter{tag, UINT64_MAX, source, 0, 0};
    Done sent;
    Received received;
    expect_status(weft_tag_send(endpoint, &envelope, &from, 1, WEFT_REMOTE_COMPLETE, &sent), WEFT_IN_PROGRESS);
    if (tag % 2 == 0) run({&near, &far}, [&] { return sent.status == WEFT_OK; });  // so it was eager
    expect_status(weft_tag_receive(far.worker, &filter, &to, 1, 0, &received), WEFT_IN_PROGRESS);
    run({&near, &far}, [&] { return received.status == WEFT_OK && near.has_dormant(1) && far.has_dormant(2); });
    expect_bytes(copy, data);
  }
}

TEST_F(Dormancy, AHeldReplyEndpointAnswersAfterLyingDormant) {
  Party near, far;
  far.habit = Party::kHolds;
  send(near.connect(far), {0, 0});
  run({&near, &far}, [&] { return far.held != nullptr && near.has_dormant(1) && far.has_dormant(1); });
  send(far.held, {0, 0}, kAnswer);
  expect_ok(weft_endpoint_release(far.held));
  expect_status(weft_endpoint_release(far.held), WEFT_ERR_INVALID);
  run({&near, &far}, [&] { return near.arrived == 1 && far.has_dormant(1); });
}

TEST_F(Dormancy, AKeptMessageKeepsItsEndpointAwake) {
  Party near, far;
  far.habit = Party::kKeeps;
  send(near.connect(far), {0, 0});
  run({&near, &far}, [&] { return far.kept != nullptr && near.has_dormant(1); });
  nap(20ms);
  EXPECT_FALSE(far.has_dormant(1));
  expect_ok(weft_message_release(far.kept));
  run({&far}, [&] { return far.has_dormant(1); });
}

TEST_F(Dormancy, ADormantEndpointOutlivesSilenceButNotItsPeer) {
  Party near("WEFT_KEEPALIVE_TIMEOUT=500ms"), far;
  weft_endpoint_t* endpoint = use_once(near, far);
  nap(2500ms);
  run({&near}, [&] { return near.has_dormant(1); });
  uct::simulated::percent_lost = 100;
  run({&near}, [&] { return !near.errors.empty(); });
  EXPECT_EQ(near.errors, (std::multimap<weft_endpoint_t*, weft_status_t>{{endpoint, WEFT_ERR_PEER_LOST}}));
}

TEST_F(Dormancy, ADestroyedWorkerSaysGoodbyeOnItsDormantEndpoints) {
  Party near;
  weft_endpoint_t* endpoint = nullptr;
  {
    Party far;
    endpoint = use_once(near, far);
  }
  run({&near}, [&] { return !near.errors.empty(); });
  EXPECT_EQ(near.errors, (std::multimap<weft_endpoint_t*, weft_status_t>{{endpoint, WEFT_ERR_PEER_CLOSED}}));
}

TEST_F(Dormancy, ThreadsWakeEndpointsWhileOthersArePutAway) {
  constexpr std::size_t kThreads = 4, kEach = 50;
  Party near(nullptr, WEFT_THREAD_MULTI), far;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::size_t lane = 0; lane < kThreads; ++lane) {
    threads.emplace_back([&, lane, endpoint = near.connect(far)] {
      for (Note note{lane, 0}; note.number < kEach; ++note.number) {
        run({&near}, [&] { return weft_am_short(endpoint, kAsk, &note, sizeof note, 0) == WEFT_OK; });
        nap(1ms * (note.number % 5));
      }
    });
  }
  run({&near, &far}, [&] { return near.arrived == kThreads * kEach && near.has_dormant(kThreads); });
}

}  // namespace
}  // namespace weft::test
