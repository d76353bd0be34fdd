// Whichever allocation fails, a call or an endpoint says so: nothing hangs, crashes, leaks or completes twice.
#include "base/shortage.h"

#include <filesystem>
#include <latch>
#include <list>

#include "base/actor.h"
#include "packet/simulated_ud.h"
#include "ucs/cache_support.h"

namespace weft::test {
namespace {

auto open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

// Keeps the background thread busy, so that the test serves the workers' event loops, and sees their allocations too.
class Standstill {
 public:
  explicit Standstill(const Stage& stage) : thread_(stage.context().async_thread()) {
    expect_ok(uct::to_public(loop_.open()));
    timer_.start({});
    expect_ok(uct::to_public(thread_.attach(client_)));
    begun_.wait();
  }
  ~Standstill() {
    over_.count_down();
    thread_.detach(client_);
  }

 private:
  void stand() {
    begun_.count_down();
    over_.wait();
  }

  ucs::AsyncThread& thread_;
  ucs::EventLoop loop_;
  ucs::BiasedLock lock_{ucs::ThreadMode::kSingle, false};
  ucs::AsyncThread::Client client_{loop_, lock_};
  ucs::Timer timer_{loop_, ucs::Action::bind<&Standstill::stand>(this)};
  std::latch begun_{1};
  std::latch over_{1};
};

void serve(const Actor& actor) {
  weft_worker_progress(actor.worker);
  const uct::Worker::Call call(uct::impl(actor.worker));
  std::ignore = uct::impl(actor.worker).event_loop().dispatch();
}

// One use of each part of the API. A step gives false once the endpoint has failed.
class Trip {
 public:
  Trip(const Stage& stage, bool is_to_self, Shortage& shortage)
      : stage_(stage), shortage_(shortage), far_(is_to_self ? near_ : other_) {}

  void make() {
    const bool is_whole = connect() && send_messages() && send_tagged() && access_memory();
    EXPECT_TRUE(is_whole || shortage_.has_struck());
    for (Actor* actor : {&near_, &other_}) call([&] { return actor->close(); });
    for (weft_memory_t* memory : memories_) call([&] { return weft_memory_release(memory); });
    for (const Outcome* outcome : owed_) EXPECT_EQ(outcome->calls, 1);
  }

 private:
  static constexpr std::size_t kLong = 33 * kKiB;  // more than a frame of shm

  bool connect() {
    if (!call([&] { return near_.open(stage_); })) return false;
    if (&far_ != &near_ && !call([&] { return far_.open(stage_); })) return false;
    const Bytes address = far_.address();
    return call([&] { return weft_connect(near_.worker, address.data(), address.size(), nullptr, &endpoint_); });
  }

  bool send_messages() {
    const weft_iov_t piece = piece_of(sent_);
    return pass_message() &&
           start([&](Outcome* end) { return weft_am_zcopy(endpoint_, 0, &piece, 1, WEFT_REMOTE_COMPLETE, end); }) &&
           finish();
  }

  // By rendezvous and eagerly; each before its receive, and after it.
  bool send_tagged() {
    for (const std::size_t length : {kLong, std::size_t{2000}}) {
      const weft_envelope_t envelope{};
      const weft_tag_filter_t any{};
      const weft_iov_t from{sent_.data(), length, nullptr};
      const weft_iov_t to = piece_of(received_);
      const auto send = [&](Outcome* end) { return weft_tag_send(endpoint_, &envelope, &from, 1, 0, end); };
      const auto receive = [&](Outcome* end) { return weft_tag_receive(far_.worker, &any, &to, 1, 0, end); };
      if (!(start(send) && pass_message() && start(receive) && finish_with(length))) return false;
      if (!(start(receive) && start(send) && finish_with(length))) return false;
    }
    return true;
  }

  bool access_memory() {
    const weft_memory_params_t params = Exposed::params();
    weft_context_t* context = &stage_.context();
    if (!call([&] { return weft_memory_register(context, exposed_.data(), kLong, &params, &memories_.front()); }) ||
        !call([&] { return weft_memory_allocate(context, kLong, &params, &memories_.back()); }))
      return false;
    return std::ranges::all_of(memories_, [&](weft_memory_t* memory) {
      const std::uint64_t number = query(weft_memory_query, memory).key;
      const weft_iov_t from = piece_of(sent_);
      const weft_iov_t to = piece_of(received_);
      weft_rkey_t* key = nullptr;
      return call([&] { return weft_rkey_from_key(endpoint_, number, &key); }) &&
             start([&](Outcome* end) { return weft_put_zcopy(endpoint_, &from, 1, 0, key, 0, end); }) &&
             start([&](Outcome* end) { return weft_worker_flush(near_.worker, 0, end); }) && finish() &&
             start([&](Outcome* end) { return weft_get_zcopy(endpoint_, &to, 1, 0, key, 0, end); }) &&
             finish_with(kLong);
    });
  }

  bool pass_message() {
    const std::size_t before = far_.arrived;
    return call([&] { return weft_am_short(endpoint_, 0, nullptr, 0, 0); }) &&
           await([&] { return far_.arrived != before; });
  }

  // A call that lacks memory works the next time, unless it has cost the endpoint.
  bool call(Call<weft_status_t()> function) {
    for (int tries = 0; tries < 2; ++tries) {
      const auto is_answered = [&] { return (status_ = shortage_.during(function)) != WEFT_NO_RESOURCE; };
      if (!await(is_answered)) return false;
      if (status_ >= WEFT_OK) return true;
      expect_shortage(status_, weft_last_error());
    }
    if (endpoint_ == nullptr) fail(std::string("it failed twice: ") + weft_last_error());
    return await([] { return false; });
  }

  bool start(Call<weft_status_t(Outcome*)> operation) {
    Outcome* outcome = &outcomes_.emplace_back();
    if (!call([&] { return operation(outcome); })) return false;
    if (status_ == WEFT_IN_PROGRESS) owed_.push_back(outcome);
    return true;
  }

  bool finish() {
    return await(
        [&] { return std::ranges::all_of(owed_, [](const Outcome* each) { return each->status == WEFT_OK; }); });
  }

  bool finish_with(std::size_t length) {
    if (!finish()) return false;
    EXPECT_EQ(std::memcmp(received_.data(), sent_.data(), length), 0);
    std::memset(received_.data(), 0, length);
    return true;
  }

  bool await(Condition done) {
    for (const auto deadline = Clock::now() + kPatience; !done();) {
      if (near_.error != WEFT_OK) {
        expect_shortage(near_.error, near_.why.data());
        return false;
      }
      if (Clock::now() > deadline) fail("it hangs:\n" + near_.describe() + far_.describe());
      for (const Actor* actor : {&near_, &far_}) shortage_.during([&] { serve(*actor); });
    }
    return true;
  }

  // A peer that lacks the memory to say why can only hang up.
  void expect_shortage(weft_status_t status, const char* why) const {
    EXPECT_TRUE(shortage_.has_struck()) << why;
    EXPECT_TRUE(status == WEFT_ERR_NO_MEMORY || status == WEFT_ERR_PEER_CLOSED || status == WEFT_ERR_PEER_LOST) << why;
  }

  const Stage& stage_;
  Shortage& shortage_;
  Actor near_;
  Actor other_;
  Actor& far_;
  weft_endpoint_t* endpoint_ = nullptr;
  weft_status_t status_ = WEFT_OK;
  std::list<Outcome> outcomes_;
  std::vector<const Outcome*> owed_;
  std::array<weft_memory_t*, 2> memories_{};
  Bytes sent_ = pattern(kLong, 1);
  Bytes received_ = Bytes(kLong);
  Bytes exposed_ = Bytes(kLong);
};

void make_trips(const char* transports, const uct::Catalog& catalog = uct::catalog()) {
  // Nobody serves the peer of a worker that is being destroyed, so that must not wait. The stall warning hastens the
  // ticks, at which a transport tries again.
  const Stage stage({transports, "WEFT_TAG_EAGER_SIZE=4KiB", "WEFT_TAG_CMA_SIZE=8KiB", "WEFT_CLOSE_TIMEOUT=1ms",
                     "WEFT_CACHE_ENTRIES=0", "WEFT_STALL_WARNING=20ms"},
                    catalog);
  const Standstill standstill(stage);
  const auto descriptors = open_descriptors();
  at_each_allocation([&](Shortage& shortage) {
    Trip(stage, std::string_view(transports).ends_with("self"), shortage).make();
    EXPECT_EQ(open_descriptors(), descriptors);
  });
  EXPECT_EQ(stage.log().find("never released"), std::string::npos) << stage.log();
}

TEST(Shortage, IsReportedOverSelf) { make_trips("WEFT_TLS=self"); }
TEST(Shortage, IsReportedOverShm) { make_trips("WEFT_TLS=shm,cma"); }
TEST(Shortage, IsReportedOverTcp) { make_trips("WEFT_TLS=tcp"); }
TEST(Shortage, IsReportedOverUd) { make_trips("WEFT_TLS=ud", uct::simulated::catalog()); }

TEST(Shortage, DoesNotHideThatTcpWasRefused) {
  const Stage stage({"WEFT_TLS=tcp"});
  const Standstill standstill(stage);
  const Actor far(stage);
  at_each_allocation([&](Shortage& shortage) {
    Actor near(stage);
    expect_ok(weft_am_short(near.connect(far.address_with_wrong_token()), 0, nullptr, 0, 0));
    run({}, [&] {
      serve(far);
      shortage.during([&] { serve(near); });
      return near.error != WEFT_OK;
    });
    EXPECT_TRUE(near.error == WEFT_ERR_UNREACHABLE || near.error == WEFT_ERR_NO_MEMORY) << near.why.data();
  });
}

TEST(Shortage, LeavesNothingOfAContext) {
  const std::array<const char*, 2> settings{"WEFT_TLS=shm,tcp", nullptr};
  const weft_context_params_t params{sizeof params, settings.data()};
  const auto descriptors = open_descriptors();
  at_each_allocation([&](Shortage& shortage) {
    weft_context_t* context = nullptr;
    const weft_status_t status = shortage.during([&] { return weft_context_create(&params, &context); });
    if (status != WEFT_OK) expect_error(status, WEFT_ERR_NO_MEMORY);
    expect_ok(shortage.during([&] { return weft_context_destroy(context); }));
    EXPECT_EQ(open_descriptors(), descriptors);
  });
}

TEST(Shortage, LeavesADormantEndpointToWakeLater) {
  const Stage stage({"WEFT_AWAKE_ENDPOINTS=0", "WEFT_STALL_WARNING=20ms"}, uct::simulated::catalog());
  const Actor near(stage), far(stage);
  weft_endpoint_t* endpoint = near.greet(far);
  const weft_tag_filter_t from_far{.tag = 0, .mask = 0, .source = endpoint, .space = 0, .flags = 0};
  weft_tag_info_t info{};
  expect_status(weft_tag_probe(near.worker, &from_far, &info, sizeof info, nullptr),
                WEFT_ERR_NOT_FOUND);  // it has a channel
  at_each_allocation([&](Shortage& shortage) {
    run({&near, &far}, [&] { return near.describe().find("lie dormant") != std::string::npos; });
    const std::size_t before = far.arrived;
    const auto send = [&] { return weft_am_short(endpoint, 0, nullptr, 0, 0); };
    if (const weft_status_t status = shortage.during(send); status != WEFT_OK) {
      expect_error(status, WEFT_ERR_NO_MEMORY);
      expect_ok(send());
    }
    run({&near, &far}, [&] { return far.arrived == before + 1; });
  });
}

TEST(Shortage, RefusesAKeyThatIsLongerThanACompactOne) {
  const Stage stage({"WEFT_TLS=self"});
  const Actor actor(stage);
  weft_endpoint_t* endpoint = actor.connect(actor);
  std::array<std::byte, WEFT_PACKED_KEY_MAX> packed{};
  uct::EnvelopeWriter writer(uct::kKeyEnvelope, packed);
  writer.write(uct::Range{.length = 8});
  const std::array<std::byte, uct::EnvelopeWriter::kLongestPart> unknown{};
  while (writer.add_part(uct::TransportCode{200}, unknown)) continue;
  const std::size_t length = writer.finish().value_or(0);
  ASSERT_GT(length, WEFT_PACKED_KEY_COMPACT);
  at_each_allocation([&](Shortage& shortage) {
    weft_rkey_t* key = nullptr;
    const weft_status_t status =
        shortage.during([&] { return weft_rkey_unpack(endpoint, packed.data(), length, &key); });
    if (status != WEFT_OK) return expect_error(status, WEFT_ERR_NO_MEMORY);
    EXPECT_EQ(query(weft_rkey_query, key).length, 8U);
  });
}

TEST(Shortage, FailsOneRegistrationAndLeavesTheCacheUsable) {
  const ucs::Log log;
  const ucs::Pages page(1);
  ucs::WeightlessDevice device;
  int refusals = 0;
  at_each_allocation([&](Shortage& shortage) {
    ucs::RegistrationCache cache({SIZE_MAX, SIZE_MAX, ucs::Monitor::kOff}, log);
    const auto acquire = [&] { return uct::to_public(cache.acquire(device, page.at(0), 1, 0).status()); };
    if (const weft_status_t status = shortage.during(acquire); status != WEFT_OK) {
      expect_error(status, WEFT_ERR_NO_MEMORY, {"the heap is exhausted"});
      ++refusals;
    }
    expect_ok(acquire());
  });
  EXPECT_NE(refusals, 0);
}

TEST(Shortage, LeavesAFailureItsStatus) {
  ucs::Failure failure;
  const ucs::Status status = ucs::fail(ucs::Status::kPeerLost, "a message that is too long to lie within a string");
  Shortage(0, Shortage::kOneAllocation).during([&] { failure.capture(status); });
  EXPECT_EQ(failure.raise(), status);
  EXPECT_STREQ(ucs::last_error(), "peer lost");
}

TEST(Shortage, LeavesAThreadTheMutexInPlaceOfASeat) {
  ucs::BiasedLock lock(ucs::ThreadMode::kMulti, ucs::enable_heavy_fence(ucs::FenceScope::kProcess));
  const auto earn_seat = [&] {
    for (int turn = 0; turn < 1000; ++turn) const std::lock_guard guard(lock);
    auto* seat = lock.try_biased();
    if (seat != nullptr) lock.unlock();
    return seat != nullptr;
  };
  EXPECT_FALSE(Shortage(0, Shortage::kRestOfTheCall).during(earn_seat));
  EXPECT_TRUE(earn_seat());
}

}  // namespace
}  // namespace weft::test
