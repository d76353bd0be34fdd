// Endpoints that lie dormant must behave as if they did not.
#include <gtest/gtest.h>

#include <map>
#include <thread>

#include "packet/simulated_ud.h"
#include "support/basics.h"
#include "uct/base/context.h"
#include "weft/tag.h"

namespace weft::test {
namespace {

enum : unsigned { kAsk, kAnswer };

struct Note {
  std::uint64_t lane;
  std::uint64_t number;
  std::array<std::byte, 800> padding{};
};

// A worker that answers each note, and checks that those of a lane come in order.
class Party {
 public:
  explicit Party(const char* setting = nullptr, weft_thread_mode_t mode = WEFT_THREAD_SINGLE) {
    const std::array<const char*, 3> settings{"WEFT_AWAKE_ENDPOINTS=0", setting, nullptr};
    context_ = std::move(*uct::Context::create(uct::simulated::catalog(), settings.data()));
    auto params = blank<weft_worker_params_t>();
    params.thread_mode = mode;
    params.on_error_arg = this;
    params.on_error = [](void* self, weft_endpoint_t* endpoint, weft_status_t status, const char*) {
      static_cast<Party*>(self)->errors.emplace(endpoint, status);
    };
    expect_ok(weft_worker_create(context_.get(), &params, &worker));
    for (const unsigned id : {kAsk, kAnswer}) expect_ok(weft_worker_set_handler(worker, id, take, this));
  }
  Party(const Party&) = delete;
  Party& operator=(const Party&) = delete;
  ~Party() { weft_worker_destroy(worker); }

  weft_endpoint_t* connect(const Party& peer, void* user_data = nullptr) const {
    std::array<std::byte, WEFT_ADDRESS_MAX> address;
    std::size_t length = address.size();
    expect_ok(weft_worker_address(peer.worker, address.data(), &length));
    auto params = blank<weft_endpoint_params_t>();
    params.user_data = user_data;
    weft_endpoint_t* endpoint = nullptr;
    expect_ok(weft_connect(worker, address.data(), length, &params, &endpoint));
    return endpoint;
  }

  [[nodiscard]] bool has_dormant(std::size_t count) const {
    std::string text(64 * kKiB, '\0');
    std::size_t length = text.size();
    expect_ok(weft_worker_describe(worker, text.data(), &length));
    return text.find("  " + std::to_string(count) + " more endpoints are idle") != std::string::npos;
  }

  [[nodiscard]] weft_counters_t counters() const {
    weft_interface_t* iface = nullptr;
    expect_ok(weft_worker_interface(worker, 0, &iface));
    return query(weft_interface_counters, iface);
  }

  weft_worker_t* worker = nullptr;
  std::atomic<std::size_t> arrived = 0;
  std::multimap<weft_endpoint_t*, weft_status_t> errors;
  weft_endpoint_t* held = nullptr;
  const weft_message_t* kept = nullptr;
  enum { kAnswers, kHolds, kKeeps } habit = kAnswers;

 private:
  static void take(void* arg, const weft_message_t* message) {
    Party& self = *static_cast<Party*>(arg);
    const auto note = value_in<Note>(data_of(*message));
    EXPECT_EQ(note.number, self.next_[note.lane]++);
    ++self.arrived;
    if (self.habit == kHolds) return expect_ok(weft_endpoint_hold(self.held = message->reply));
    if (self.habit == kKeeps) return expect_ok(weft_message_keep(message, &self.kept));
    if (message->id == kAsk) expect_ok(weft_am_short(message->reply, kAnswer, &note, 16, 0));
  }

  std::unique_ptr<uct::Context> context_;
  std::map<std::uint64_t, std::uint64_t> next_;
};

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

class Dormancy : public testing::Test {
 protected:
  ~Dormancy() override { uct::simulated::percent_lost = 0; }

  static void run(std::initializer_list<const Party*> parties, Condition done, Where where = {}) {
    for (const auto deadline = Clock::now() + kPatience; !done(); nap(20us)) {
      if (Clock::now() > deadline) fail("it did not happen", where);
      for (const Party* party : parties) weft_worker_progress(party->worker);
    }
  }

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
    const weft_tag_filter_t filter{tag, UINT64_MAX, source, 0};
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
