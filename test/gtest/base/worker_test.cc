// What a worker refuses, warns of and falls back on, whatever the transport.
#include <poll.h>

#include <filesystem>

#include "base/actor.h"
#include "base/shortage.h"
#include "packet/simulated_ud.h"
#include "ucp/unexpected_queue.h"
#include "uct/base/module.h"

namespace weft::test {
namespace {

// No more than a link must have. It keeps the last frame that it is given.
class PlainLink : public uct::Link {
 public:
  std::byte* reserve(std::size_t /*length*/) override { return frame_.data(); }
  void commit(uct::FrameType type, std::size_t /*length*/, bool /*more*/) override { last_type = type; }
  void close() override {}
  [[nodiscard]] bool is_full() const override { return false; }
  [[nodiscard]] std::string describe() const override { return ""; }
  [[nodiscard]] uct::Endpoint& endpoint() const { return *endpoint_; }

  weft_endpoint_t* join(const Actor& actor) {
    uct::Worker& worker = uct::impl(actor.worker);
    expect_ok(uct::locked(worker, [&] { return worker.accept(*worker.interfaces()[0], *this, 1); }));
    return &endpoint().handle();
  }

  uct::FrameType last_type{};

 private:
  alignas(8) std::array<std::byte, uct::kSmallestMaxFrame> frame_{};
};

// Stands for a device that gives a transfer back after it has begun.
struct FickleLink final : PlainLink {
  ucs::Status attach(uct::RemoteKey& key) override {
    key.native.operations = uct::kZcopyOperations;
    return ucs::Status::kOk;
  }
  ucs::Status transfer(uct::Operation& operation, uct::Iov /*iov*/, uct::RemoteKey& /*key*/, uint64_t /*at*/) override {
    under_way = &operation;
    return ucs::Status::kInProgress;
  }

  uct::Operation* under_way = nullptr;
};

// Stands for a device whose short puts report done before they have arrived.
struct HastyLink final : PlainLink {
  using PlainLink::put;

  ucs::Status attach(uct::RemoteKey& key) override {
    key.native.operations = WEFT_OP_PUT_SHORT;
    return ucs::Status::kOk;
  }
  ucs::Status put(ucs::Bytes /*data*/, const uct::RemoteKey& /*key*/, uint64_t /*at*/, bool /*more*/) override {
    return ucs::Status::kOk;
  }
};

TEST(Transport, RefusesWhatItDoesNotImplement) {
  struct PlainRegistration final : uct::MemoryDomain::Registration {
    bool add_key_parts(uct::EnvelopeWriter& /*key*/) const override { return true; }
  };
  constexpr ucs::Status kUnsupported = ucs::Status::kUnsupported;
  const Stage stage({"WEFT_TLS=self"});
  const Exposed memory(stage, 8);
  PlainLink link;
  const Actor actor(stage);
  uct::RemoteKey& key = uct::impl(memory.key_for(link.join(actor)));
  const uct::Worker::Call call(uct::impl(actor.worker));

  auto operation = link.endpoint().initiator().create(uct::Operation::Kind::kPut, nullptr);
  ASSERT_TRUE(operation.ok());
  EXPECT_EQ(link.transfer(**operation, {}, key, 0), kUnsupported);
  EXPECT_EQ(link.put(ucs::Bytes{}, key, 0, false), kUnsupported);
  EXPECT_EQ(link.put(uct::Copier<weft_pack_t>{}, key, 0, false).status(), kUnsupported);
  ucs::Memo memo(nullptr);
  EXPECT_EQ(link.endpoint().iface().bring_back(memo).status(), kUnsupported);
  EXPECT_EQ(PlainRegistration().apply(nullptr, {}).status(), kUnsupported);
}

TEST(Worker, EndsAnEndpointWhoseFenceLacksTheMemoryToHold) {
  const Stage stage({"WEFT_TLS=self"});
  const Exposed memory(stage, 8);
  HastyLink link;
  Actor actor(stage);
  weft_endpoint_t* endpoint = link.join(actor);
  weft_rkey_t* key = memory.key_for(endpoint);
  expect_ok(weft_put_short(endpoint, "a", 1, 0, key, 0));
  Shortage(0, Shortage::kRestOfTheCall).during([&] { return weft_endpoint_fence(endpoint, 0); });
  expect_error(weft_put_short(endpoint, "b", 1, 0, key, 0), WEFT_ERR_NO_MEMORY, {"out of memory"});
}

// Destroys the worker, and runs `body` in the callback of a receive that this cancels.
void while_destroying(Actor& actor, Call<void()> body) {
  struct LastWish : weft_receive_t {
    Call<void()> body;
    int calls = 0;
  };
  const auto on_end = [](weft_receive_t* receive, weft_status_t status, const weft_tag_info_t*) {
    expect_status(status, WEFT_ERR_CANCELED);
    auto& self = *static_cast<LastWish*>(receive);
    ++self.calls;
    self.body();
  };
  LastWish wish{{on_end, nullptr}, body};
  const weft_tag_filter_t any{};
  expect_accepted(weft_tag_receive(actor.worker, &any, nullptr, 0, 0, &wish));
  expect_ok(actor.close());
  EXPECT_EQ(wish.calls, 1);
}

TEST(Worker, ThatIsBeingDestroyedDoesNotConnect) {
  const Stage stage({"WEFT_TLS=self"});
  Actor actor(stage);
  weft_worker_t* worker = actor.worker;
  const Bytes address = actor.address();
  while_destroying(actor, [&] {
    weft_endpoint_t* endpoint = nullptr;
    expect_error(weft_connect(worker, address.data(), address.size(), nullptr, &endpoint), WEFT_ERR_CANCELED,
                 {"cannot connect: the worker is being destroyed"});
  });
}

// The test serves the event loop, as the worker does while it has something left to deliver.
TEST(Worker, ThatIsBeingDestroyedRefusesALocalCaller) {
  const Stage stage({"WEFT_TLS=shm"});
  Actor near(stage), far(stage);
  uct::Worker& worker = uct::impl(far.worker);
  const Bytes address = far.address();
  while_destroying(far, [&] {
    expect_ok(weft_am_short(near.connect(address), 0, nullptr, 0, 0));
    run({&near}, [&] {
      expect_ok(uct::locked(worker, [&] { return worker.event_loop().dispatch(); }));
      return near.error != WEFT_OK;
    });
  });
  near.expect_failure(WEFT_ERR_PEER_CLOSED, {"the peer has closed"});
}

TEST(Worker, ThatIsBeingDestroyedRefusesAHello) {
  const Stage stage({}, uct::simulated::catalog());
  Actor near(stage), far(stage);
  const int arrivals = uct::impl(far.worker).sleep_set().fd();
  const Bytes address = far.address();
  while_destroying(far, [&] {
    expect_ok(weft_am_short(near.connect(address), 0, nullptr, 0, 0));
    ucs::wait_for_events(arrivals, POLLIN, ucs::after(kPatience));
  });
  near.expect_failure(WEFT_ERR_PEER_CLOSED, {"the peer refused: the worker is being destroyed"});
}

TEST(Worker, AsksForAGetThatItsDeviceGivesBack) {
  const Stage stage({"WEFT_TLS=self"});
  const Exposed memory(stage, 100);
  FickleLink link;
  const Actor actor(stage);
  uct::Worker& worker = uct::impl(actor.worker);
  const auto locked = [&](auto call) { return uct::locked(worker, [&] { return call(), ucs::Status::kOk; }); };

  Bytes got(100);
  const weft_iov_t piece = piece_of(got);
  Outcome outcome;
  weft_endpoint_t* endpoint = link.join(actor);
  expect_status(weft_get_zcopy(endpoint, &piece, 1, 0, memory.key_for(endpoint), 0, &outcome), WEFT_IN_PROGRESS);
  expect_words(actor.describe(), {"a get with 100 bytes to go, waits for the transport to move its data"});

  locked([&] { link.endpoint().on_transferred(*link.under_way, ucs::Status::kUnsupported); });
  weft_worker_progress(actor.worker);
  EXPECT_EQ(link.last_type, uct::FrameType::kGet);
  const Bytes answer = pattern(100, 1);
  locked([&] { link.endpoint().receive(uct::FrameType::kAnswer, std::as_bytes(std::span(answer))); });
  run({&actor}, [&] { return outcome.calls != 0; });
  expect_ok(outcome.status);
  expect_bytes(got, answer);
}

TEST(Worker, RefusesToReleaseAMessageThatWasNotKept) {
  const Stage stage({"WEFT_TLS=self"});
  const Actor actor(stage);
  const auto release = [](void* status, const weft_message_t* message) {
    *static_cast<weft_status_t*>(status) = weft_message_release(message);
    expect_words(weft_last_error(), {"only a message that came from weft_message_keep"});
  };
  weft_status_t status = WEFT_IN_PROGRESS;
  expect_ok(weft_worker_set_handler(actor.worker, 1, release, &status));
  expect_ok(weft_am_short(actor.connect(actor), 1, nullptr, 0, 0));
  run({&actor}, [&] { return status != WEFT_IN_PROGRESS; });
  EXPECT_EQ(status, WEFT_ERR_INVALID);
}

TEST(Worker, WarnsOnceOfAMissingInterfaceWhenItFirstUsesANetwork) {
  const Stage stage({"WEFT_TLS=tcp"});
  const Actor near(stage), far(stage);
  uct::locked(uct::impl(near.worker), [&] {
    const ucs::Status status = ucs::fail(ucs::Status::kSystem, "it has no queue");
    uct::impl(near.worker).note_unopened("rc/card");
    return status;
  });
  std::ignore = near.connect(near);
  EXPECT_EQ(stage.log(), "");
  for (int i = 0; i < 2; ++i) std::ignore = near.connect(far);
  expect_words(stage.log(), {"using tcp/lo, and going on without rc/card: it has no queue"});
  EXPECT_EQ(std::ranges::count(stage.log(), '\n'), 1);
}

TEST(Worker, WarnsOfAReceiveAndAMessageThatDoNotMatch) {
  const Stage stage({"WEFT_TLS=self", "WEFT_STALL_WARNING=10ms"});
  Outcome outcome;
  const Actor actor(stage);
  const weft_tag_filter_t filter{.tag = 1, .mask = UINT64_MAX, .source = nullptr, .space = 2, .flags = 0};
  const weft_envelope_t envelope{.tag = 2, .immediate = 0, .has_immediate = 0, .space = 2};
  expect_accepted(weft_tag_receive(actor.worker, &filter, nullptr, 0, 0, &outcome));
  expect_ok(weft_tag_send_short(actor.connect(actor), &envelope, nullptr, 0, 0));
  run({&actor}, [&] { return stage.log().ends_with('\n'); });
  expect_words(stage.log(), {"has matched nothing", "in tag space 2"});
}

// The figure in docs/tags.md.
TEST(Worker, HoldsAnUnexpectedEnvelopeInAbout400Bytes) { EXPECT_NEAR(double(sizeof(ucp::Message)), 400, 50); }

TEST(Worker, AwaitsASourceWhoseOwnLinkLiesDormant) {
  const Stage stage({"WEFT_AWAKE_ENDPOINTS=0"}, uct::simulated::catalog());
  Outcome outcome;
  Actor near(stage), far(stage);
  weft_endpoint_t* from_far = far.greet(near);
  run({&near, &far}, [&] { return near.describe().find("lie dormant") != std::string::npos; });
  const weft_tag_filter_t filter{.tag = 0, .mask = 0, .source = near.connect(far), .space = 0, .flags = 0};
  expect_accepted(weft_tag_receive(near.worker, &filter, nullptr, 0, 0, &outcome));
  expect_ok(weft_am_short(filter.source, 1, nullptr, 0, 0));  // which has no handler
  run({&near, &far}, [&] { return near.error != WEFT_OK; });
  // Time to give up, if it were going to.
  run({&near, &far}, [end = Clock::now() + 100ms] { return Clock::now() > end; });

  const weft_envelope_t envelope{};
  expect_ok(weft_tag_send_short(from_far, &envelope, nullptr, 0, 0));
  run({&near, &far}, [&] { return outcome.calls != 0; });
  EXPECT_EQ(outcome.status, WEFT_OK);
}

TEST(Memory, AKeyIsRefusedWithoutTheFlagThatChoosesIt) {
  const Stage stage({"WEFT_TLS=self"});
  weft_memory_params_t params = Exposed::params();
  params.key = 7;
  weft_memory_t* memory = nullptr;
  expect_error(weft_memory_allocate(&stage.context(), 1, &params, &memory), WEFT_ERR_INVALID,
               {"WEFT_MEMORY_CHOSEN_KEY"});
}

TEST(Memory, EachTypeHasAName) {
  EXPECT_STREQ(to_string(ucs::MemoryType::kCudaManaged), "CUDA managed memory");
  EXPECT_STREQ(to_string(ucs::MemoryType(15)), "memory of an unknown type");  // a key has room for it
}

// A program looks for modules in the current folder.
weft_status_t open_module_in_build_tree(const char* name) {
  namespace fs = std::filesystem;
  const Stage stage({"WEFT_TLS=self"});
  const fs::path before = fs::current_path();
  fs::current_path(fs::read_symlink("/proc/self/exe").parent_path() / "base/.libs");
  const ucs::Status status = uct::open_module(name, stage.context()).status();
  fs::current_path(before);
  return uct::to_public(status);
}

TEST(Module, ThatIsMissingIsNamed) {
  expect_error(open_module_in_build_tree("absent"), WEFT_ERR_UNSUPPORTED, {"not installed", "weft/absent.so"});
}

TEST(Module, OfAnotherBuildIsNotOpened) {
  expect_error(open_module_in_build_tree("foreign"), WEFT_ERR_VERSION, {"foreign.so is from another build"});
}

}  // namespace
}  // namespace weft::test
