// weft.hpp: its owning handles, its lambdas and its exceptions.
#include <weft/weft.hpp>

#include "support/harness.h"

namespace weft::test {
namespace {

// Two workers of one context, joined by shared memory. The second one progresses on the first one's waits.
struct Pair {
  void finish(Completion& completion, Call<weft_status_t()> operation) const {
    weft_status_t status = WEFT_OK;
    until([&] { return (status = operation()) != WEFT_NO_RESOURCE; });
    check(completion.track(status));
    until([&] { return completion.done(); });
    completion.check();
  }

  void until(Condition done) const {
    for (const auto deadline = Clock::now() + kPatience; !done(); first.progress(), second.progress()) {
      if (Clock::now() > deadline) fail("waited in vain");
    }
  }

  Context context{{"WEFT_TLS=sm"}};
  Worker first{context};
  Worker second{context, WEFT_THREAD_MULTI};
  Endpoint endpoint{first, second.address(WEFT_ADDRESS_COMPACT)};
};

void expect_thrown(Call<void()> call, weft_status_t status, Words words, Where where = {}) {
  try {
    call();
  } catch (const Error& error) {
    expect_status(error.status(), status, where);
    return expect_words(error.what(), words, where);
  }
  fail("nothing was thrown", where);
}

auto packing(View data) {
  return [data](void* destination, std::size_t room) {
    overwrite({static_cast<std::uint8_t*>(destination), room}, data);
    return data.size();
  };
}

TEST(Wrapper, SendsMessagesOfEveryLayoutToALambda) {
  run_process([] {
    Pair pair;
    Bytes received;
    pair.second.set_handler(kId, [&](const weft_message_t& message) {
      received.insert(received.end(), data_of(message).begin(), data_of(message).end());
    });
    Bytes data = pattern(300, 1);
    const weft_iov_t piece = {&data[200], 100, nullptr};
    Completion done;
    pair.finish(done, [&] { return pair.endpoint.am_short(kId, data.data(), 100); });
    pair.finish(done, [&] { return pair.endpoint.am_bcopy(kId, packing(View(data).subspan(100, 100)), 128); });
    pair.finish(done, [&] { return pair.endpoint.am_zcopy(kId, &piece, 1, &done); });
    pair.finish(done, [&] { return pair.endpoint.flush(&done); });
    expect_bytes(received, data);

    EXPECT_EQ(pair.endpoint.query().peer, pair.second.query().id);
    EXPECT_EQ(pair.second.query().thread_mode, WEFT_THREAD_MULTI);
    EXPECT_EQ(pair.first.interfaces().size(), pair.first.query().interface_count);
    const Interface iface(pair.endpoint.query().iface);
    EXPECT_EQ(iface.counters().am_sent, 3U);
    expect_words(pair.first.describe(), {iface.query().transport});
  });
}

TEST(Wrapper, PutsGetsAndAddsThroughEitherKindOfKey) {
  run_process([] {
    const Pair pair;
    Bytes own(32);
    for (const bool allocated : {true, false}) {
      const Memory memory = allocated ? Memory::allocate(pair.context, 32) : Memory(pair.context, own.data(), 32);
      const RemoteKey key =
          allocated ? RemoteKey(pair.endpoint, memory.pack_key()) : RemoteKey(pair.endpoint, memory.query().key);
      const auto at = reinterpret_cast<std::uintptr_t>(memory.data());
      Bytes data = pattern(24, 1);
      Bytes back(24);
      const weft_iov_t out = {&data[16], 8, nullptr};
      const weft_iov_t in = {&back[16], 8, nullptr};
      auto unpack = [&](const void* bytes, std::size_t length) {
        overwrite(Buffer(back).subspan(8), {static_cast<const std::uint8_t*>(bytes), length});
      };
      std::uint64_t fetched = 0;
      Completion done;
      pair.finish(done, [&] { return key.put_short(data.data(), 8, at); });
      pair.finish(done, [&] { return key.put_bcopy(packing(View(data).subspan(8, 8)), 8, at + 8); });
      pair.finish(done, [&] { return key.put_zcopy(&out, 1, at + 16, &done); });
      pair.finish(done, [&] { return key.atomic_post(kAddOne, at + 24); });
      pair.finish(done, [&] { return allocated ? pair.endpoint.fence() : pair.first.fence(); });
      pair.finish(done, [&] { return key.get_short(back.data(), 8, at, &done); });
      pair.finish(done, [&] { return key.get_bcopy(unpack, 8, at + 8, &done); });
      pair.finish(done, [&] { return key.get_zcopy(&in, 1, at + 16, &done); });
      pair.finish(done, [&] { return key.atomic_fetch(kAddOne, &fetched, at + 24, &done); });
      pair.finish(done, [&] { return pair.first.flush(&done); });
      expect_bytes(back, data);
      EXPECT_EQ(fetched, 1U);
      EXPECT_EQ(key.query().length, 32U);
    }
  });
}

TEST(Wrapper, ThrowsTheStatusAndTheMessage) {
  run_process([] {
    Pair pair;
    expect_thrown([] { Context({"WEFT_TLS=tpc"}); }, WEFT_ERR_INVALID, {"tpc"});
    expect_thrown([&] { Endpoint(pair.first, weft::Bytes(40)); }, WEFT_ERR_INVALID, {"address"});
    expect_thrown([&] { pair.first.set_handler(300, {}); }, WEFT_ERR_INVALID, {"300"});
    expect_thrown([] { check(WEFT_NO_RESOURCE); }, WEFT_NO_RESOURCE, {weft_status_string(WEFT_NO_RESOURCE)});

    pair.second.set_handler(211, [](const weft_message_t&) { fail("a removed handler ran"); });
    pair.second.set_handler(211, {});
    Completion done;
    const auto send = [&] { return pair.endpoint.am_zcopy(211, nullptr, 0, &done, WEFT_REMOTE_COMPLETE); };
    expect_thrown([&] { pair.finish(done, send); }, WEFT_ERR_PROTOCOL, {"211"});
    expect_status(done.status(), WEFT_ERR_PROTOCOL);
    expect_thrown([&] { pair.first.retry(send); }, WEFT_ERR_PROTOCOL, {"211"});
  });
}

TEST(Wrapper, WaitsRetriesAndKeepsHandlersAcrossAMove) {
  run_process([] {
    constexpr int kMessages = 100'000;
    const Context context;
    Worker original(context);
    int received = 0;
    original.set_handler(kId, [&](const weft_message_t&) { ++received; });
    Worker worker(context);
    worker = std::move(original);

    Endpoint endpoint(worker, worker.address());
    bool request_ran = false;
    Request request([&](weft_status_t) { return request_ran = true, WEFT_OK; });
    expect_ok(endpoint.add_pending(&request));
    expect_status(worker.arm(), WEFT_BUSY);
    for (int i = 0; i < kMessages; ++i) worker.retry([&] { return endpoint.am_short(kId, &i, sizeof i); });
    EXPECT_TRUE(request_ran);
    worker.wait([&] { return received == kMessages; });
    worker.signal();
    EXPECT_FALSE(worker.wait_for(1ms, [] { return false; }));
    EXPECT_FALSE(worker.wait_for(-5ns, [] { return false; }));

    Completion closed;
    expect_status(endpoint.close(&closed, WEFT_WAIT), WEFT_ERR_INVALID);
    expect_accepted(closed.track(endpoint.close(&closed)));
    EXPECT_FALSE(endpoint);
    EXPECT_TRUE(worker.wait_for(kPatience, [&] { return closed.done(); }));
  });
}

TEST(Wrapper, HandlesEndWhatTheyOwn) {
  run_process([] {
    Pair pair;
    auto params = sized<weft_memory_params_t>();
    params.flags = WEFT_MEMORY_CHOSEN_KEY;
    Memory memory = Memory::allocate(pair.context, 8, &params);
    expect_thrown([&] { static_cast<void>(Memory::allocate(pair.context, 8, &params)); }, WEFT_ERR_EXISTS, {});
    memory = Memory();
    EXPECT_TRUE(Memory::allocate(pair.context, 8, &params));

    weft_status_t told = WEFT_OK;
    Request request([&](weft_status_t status) { return told = status; });
    expect_ok(pair.endpoint.add_pending(&request));
    pair.endpoint = Endpoint();
    pair.until([&] { return told == WEFT_ERR_CANCELED; });
  });
}

}  // namespace
}  // namespace weft::test
