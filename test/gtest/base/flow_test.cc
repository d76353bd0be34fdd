// When a sender is held back, and what lets it go on. One thread drives both sides, so each step is exact.
#include "base/actor.h"

namespace weft::test {
namespace {

// Sends messages of 1 KiB, with no progress, until there is back-pressure. Returns how many.
std::size_t fill(weft_endpoint_t* endpoint, unsigned id) {
  const Bytes data(kKiB);
  std::size_t count = 0;
  while (weft_am_short(endpoint, id, data.data(), data.size(), 0) == WEFT_OK) ++count;
  return count;
}

TEST(Flow, AWindowStartsAt64KibAndThenIsTheReceiversSetting) {
  const Stage narrow({"WEFT_TLS=shm", "WEFT_SHM_RING_SIZE=1M", "WEFT_MESSAGE_WINDOW=1k"});
  const Stage wide({"WEFT_TLS=shm", "WEFT_SHM_RING_SIZE=1M", "WEFT_MESSAGE_WINDOW=256k"});
  const Actor sender(narrow), receiver(wide);
  weft_endpoint_t* endpoint = sender.connect(receiver);
  const std::size_t first = fill(endpoint, 0);
  EXPECT_NEAR(double(first), 62, 2);  // each counts a little more than its bytes
  Outcome flushed;
  expect_status(weft_endpoint_flush(endpoint, 0, &flushed), WEFT_IN_PROGRESS);
  run({&sender, &receiver}, [&] { return flushed.calls != 0; });
  EXPECT_NEAR(double(fill(endpoint, 0)), 216, 40);  // credit comes a quarter of a window at a time
}

TEST(Flow, KeptRequestsDoNotHoldBackReplies) {
  const Stage stage({"WEFT_TLS=self", "WEFT_KEEP_LIMIT=0", "WEFT_MESSAGE_WINDOW=64k"});
  const Actor actor(stage);
  const auto keep = [](void* reply, const weft_message_t* message) {
    const weft_message_t* kept = nullptr;
    expect_ok(weft_message_keep(message, &kept));
    *static_cast<weft_endpoint_t**>(reply) = kept->reply;
  };
  weft_endpoint_t* reply = nullptr;
  expect_ok(weft_worker_set_handler(actor.worker, 1, keep, static_cast<void*>(&reply)));
  weft_endpoint_t* requests = actor.connect(actor);
  while (fill(requests, 1) != 0) {
    while (weft_worker_progress(actor.worker) != 0) continue;
  }
  run({&actor}, [&] { return fill(reply, 0), actor.arrived > 1000; });
  EXPECT_EQ(fill(requests, 1), 0);
}

TEST(Flow, AFenceNeedsTheTargetOnlyWhereALaterOperationCouldOvertake) {
  const Stage stage({"WEFT_TLS=shm"});
  const Exposed mapped(stage, 8);
  Bytes word(8), got(8);
  const Exposed unmapped(stage, word);
  Outcome flushed, read;
  const Actor near(stage), far(stage);
  weft_endpoint_t* endpoint = near.greet(far);
  weft_rkey_t* native = mapped.key_for(endpoint);
  weft_rkey_t* emulated = unmapped.key_for(endpoint);
  expect_status(weft_endpoint_flush(endpoint, 0, &flushed), WEFT_IN_PROGRESS);
  run({&near, &far}, [&] { return flushed.calls != 0 && query(weft_rkey_query, native).pointer != nullptr; });

  const auto put = [&](weft_rkey_t* key) { return weft_put_short(endpoint, "1234567", 8, 0, key, 0); };
  const auto send = [&] { return weft_am_short(endpoint, 0, nullptr, 0, 0); };
  const auto fence = [&] { expect_ok(weft_endpoint_fence(endpoint, 0)); };
  const auto expect_wait_for_target = [&](Call<weft_status_t()> operation, Where where = {}) {
    for (int attempt = 0; attempt < 10; ++attempt, weft_worker_progress(near.worker))
      expect_status(operation(), WEFT_NO_RESOURCE, where);
    run({&near, &far}, [&] { return operation() == WEFT_OK; });
  };
  for (weft_rkey_t* key : {native, native, emulated, emulated}) {
    expect_ok(put(key));
    fence();
  }
  expect_ok(send());
  fence();
  expect_wait_for_target([&] { return put(native); });

  const weft_iov_t piece = piece_of(got);
  expect_status(weft_get_zcopy(endpoint, &piece, 1, 0, emulated, 0, &read), WEFT_IN_PROGRESS);
  fence();
  expect_wait_for_target(send);
}

}  // namespace
}  // namespace weft::test
