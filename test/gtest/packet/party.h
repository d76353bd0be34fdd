// Workers on the simulated ud, and a fixture that keeps them going.
#pragma once

#include <gtest/gtest.h>

#include <map>

#include "packet/simulated_ud.h"
#include "support/basics.h"
#include "uct/base/context.h"

namespace weft::test {

enum : unsigned { kAsk, kAnswer };

struct Note {
  std::uint64_t lane;
  std::uint64_t number;
  std::array<std::byte, 800> padding{};
};

// It answers each note, and checks that those of a lane come in order. Its endpoints lie dormant as soon as they can.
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

class PartyTest : public testing::Test {
 protected:
  ~PartyTest() override {
    uct::simulated::latency = uct::simulated::kUsualLatency;
    uct::simulated::percent_lost = 0;
    uct::simulated::meddler = nullptr;
  }

  static void run(std::initializer_list<const Party*> parties, Condition done, Where where = {}) {
    for (const auto deadline = Clock::now() + kPatience; !done(); nap(20us)) {
      if (Clock::now() > deadline) fail("it did not happen", where);
      for (const Party* party : parties) weft_worker_progress(party->worker);
    }
  }
};

}  // namespace weft::test
