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

constexpr weft_tag_filter_t kAnyTag = {};

TEST(Wrapper, SendsProbesAndReceivesTaggedMessages) {
  run_process([] {
    const Pair pair;
    Bytes data = pattern(100'000, 1);
    Bytes back(data.size());
    const weft_iov_t out = {data.data(), data.size(), nullptr};
    const weft_iov_t in = {back.data(), back.size(), nullptr};
    Completion done;
    Receive receive;
    EXPECT_FALSE(pair.second.tag_probe(kAnyTag));
    check(pair.second.tag_receive(kAnyTag, &in, 1, &receive));
    pair.finish(done, [&] { return pair.endpoint.tag_send({7, 0, 0, 0}, &out, 1, &done); });
    pair.until([&] { return receive.done(); });
    const weft_tag_info_t info = receive.take();
    EXPECT_EQ(std::tuple(info.envelope.tag, info.length, info.sender),
              std::tuple(7U, data.size(), pair.first.query().id));
    expect_bytes(back, data);
    EXPECT_FALSE(receive.done() || receive.info());

    pair.finish(done, [&] { return pair.endpoint.tag_send_short({8, 0, 0, 0}, "hello", 5); });
    pair.until([&] { return pair.second.tag_probe(kAnyTag).has_value(); });
    weft_claim_t* claim = nullptr;
    EXPECT_EQ(pair.second.tag_probe(kAnyTag, &claim).value_or(info).envelope.tag, 8U);
    EXPECT_FALSE(pair.second.tag_probe(kAnyTag));
    check(pair.second.tag_receive(claim, &in, 1, &receive));
    pair.until([&] { return receive.done(); });
    EXPECT_EQ(receive.take().length, 5U);
    EXPECT_EQ(std::string(back.begin(), back.begin() + 5), "hello");
  });
}

TEST(Wrapper, AReceiveThrowsItsErrorAndCanBePostedAgain) {
  run_process([] {
    const Pair pair;
    Bytes back(2);
    const weft_iov_t in = {back.data(), back.size(), nullptr};
    Completion done;
    Receive receive;
    check(pair.second.tag_receive(kAnyTag, &in, 1, &receive));
    expect_thrown([&] { receive.take(); }, WEFT_ERR_INVALID, {"not done"});
    expect_ok(pair.second.tag_cancel(&receive));
    pair.until([&] { return receive.done(); });
    EXPECT_FALSE(receive.info());
    expect_thrown([&] { receive.take(); }, WEFT_ERR_CANCELED, {"cancel"});

    check(pair.second.tag_receive(kAnyTag, &in, 1, &receive));
    pair.finish(done, [&] { return pair.endpoint.tag_send_short({}, "hello", 5); });
    pair.until([&] { return receive.done(); });
    expect_status(receive.status(), WEFT_ERR_TRUNCATED);
    EXPECT_EQ(receive.info().value_or(weft_tag_info_t{}).length, 5U);
    expect_status(pair.second.tag_cancel(&receive), WEFT_ERR_NOT_FOUND);
    expect_thrown([&] { receive.take(); }, WEFT_ERR_TRUNCATED, {"5"});

    const weft_tag_filter_t nowhere = {0, 0, nullptr, WEFT_TAG_SPACES, 0};
    expect_thrown([&] { static_cast<void>(pair.second.tag_probe(nowhere)); }, WEFT_ERR_INVALID, {"space"});
  });
}

TEST(Wrapper, ACompletionRemembersAnErrorOfTheCallItselfButNotBackPressure) {
  run_process([] {
    const Pair pair;
    Completion completion;
    expect_status(completion.track(WEFT_NO_RESOURCE), WEFT_NO_RESOURCE);
    expect_ok(completion.status());
    const Bytes data(kMiB);
    expect_status(completion.track(pair.endpoint.am_short(kId, data.data(), data.size())), WEFT_ERR_TOO_LARGE);
    EXPECT_TRUE(completion.done());
    expect_thrown([&] { completion.check(); }, WEFT_ERR_TOO_LARGE, {"short"});
  });
}

TEST(Wrapper, AFlushWaitsAndThrowsIfItFails) {
  run_process([] {
    const Context context({"WEFT_TLS=self"});
    for (const bool whole_worker : {false, true}) {
      Worker worker(context);
      int received = 0;
      worker.set_handler(kId, [&](const weft_message_t&) { ++received; });
      const Endpoint endpoint(worker, worker.address());
      const auto send_and_flush = [&](unsigned id) {
        worker.retry([&] { return endpoint.am_short(id, nullptr, 0); });
        whole_worker ? worker.flush() : endpoint.flush();
      };
      send_and_flush(kId);
      EXPECT_EQ(received, 1);
      expect_thrown([&] { send_and_flush(211); }, WEFT_ERR_PROTOCOL, {"211"});
    }
  });
}

TEST(Wrapper, WithoutAGpuTheQueriesSaySoAndMemoryIsTheHosts) {
  run_process([] {
    const Context context({"WEFT_TLS=^cuda_copy,cuda_ipc"});
    expect_thrown([&] { static_cast<void>(context.gpus()); }, WEFT_ERR_NO_DEVICE, {"WEFT_TLS"});
    const Bytes data = pattern(100, 1);
    Bytes copy(data.size());
    EXPECT_EQ(context.type_of(data.data()), WEFT_MEMORY_TYPE_HOST);
    context.copy(copy.data(), data.data(), data.size());
    expect_bytes(copy, data);
    expect_thrown([&] { context.copy(nullptr, data.data(), 1); }, WEFT_ERR_INVALID, {"null"});
    EXPECT_EQ(Worker(context).gpu_counters().staged_bytes, 0U);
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

TEST(Wrapper, WhatAConditionThrowsEndsItsWaitAndReachesTheCaller) {
  run_process([] {
    const Context context;
    const Worker worker(context);
    int calls = 0;
    const auto fails_later = [&] {
      if (++calls % 3 == 0) throw Error(WEFT_ERR_EXISTS, "the caller's own");
      worker.signal();
      return false;
    };
    expect_thrown([&] { worker.wait(fails_later); }, WEFT_ERR_EXISTS, {"the caller's own"});
    expect_thrown([&] { static_cast<void>(worker.wait_for(kPatience, fails_later)); }, WEFT_ERR_EXISTS, {});
    expect_thrown([&] { worker.retry([&] { return fails_later() ? WEFT_OK : WEFT_NO_RESOURCE; }); }, WEFT_ERR_EXISTS,
                  {});
    EXPECT_EQ(calls, 9);
    EXPECT_TRUE(worker.wait_for(kPatience, [&] { return calls == 11 || fails_later(); }));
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
