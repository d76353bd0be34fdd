// Matching, probing and canceling, what a person is told of them, and calls that are refused.
#include <cinttypes>
#include <deque>

#include "support/usage.h"
#include "tagged.h"

namespace weft::test {
namespace {

std::string in_hex(std::uint64_t id) {
  char text[17];
  std::snprintf(text, sizeof text, "%016" PRIx64, id);
  return text;
}

TEST_F(Api, AMessageTakesTheOldestReceiveThatItMatchesWhateverTheirMasks) {
  run([](Side& side) {
    const Link link = side.connect();
    const weft_tag_filter_t filters[] = {{0x1200, 0xff00, nullptr, 0, 0}, exactly(0x1234, link), kAnything,
                                         {0xff34, 0xff, link, 0, 0},      exactly(0x1234),       {0, 0, link, 0, 0}};
    Receive stranger(side, exactly(0x1235), 8);
    std::deque<Receive> receives;
    for (const weft_tag_filter_t& filter : filters) receives.emplace_back(side, filter, 8);
    for (std::uint64_t seed = 0; seed < receives.size(); ++seed) {
      Send(side, link, tagged(0x1234), 8, {.seed = seed}).await();
      receives[seed].expect(seed, 8);
    }
    stranger.cancel();
  });
}

TEST_F(Api, ASourceMatchesItsPeerByWhicheverEndpointAndNoOtherPeer) {
  run_star(
      [](Side& side) {
        side.barrier();
        for (const int rank : {2, 1}) {
          const Link link = side.connect(rank);
          for (int endpoint = 0; endpoint < 2; ++endpoint) {
            const Receive receive(side, exactly(5, link), 8);
            receive.expect(rank, 8);
            EXPECT_EQ(receive.info.value_or(weft_tag_info_t{}).sender, side.worker_id(rank));
          }
          EXPECT_FALSE(probe(side, exactly(5, link)));
        }
      },
      2,
      [](Side& side) {
        for (const Link link : {side.connect(), side.connect()}) {
          Send(side, link, tagged(5), 8, {.seed = side.rank()}).await();
          link.flush();
        }
        side.barrier();
      });
}

TEST_P(EveryPath, AProbeLeavesAMessageAndAClaimTakesItOutOfMatching) {
  set(kDirectFrom);
  run(
      [](Side& side) {
        const Link link = side.connect();
        for (const std::size_t length : kEveryWay) {
          std::deque<Send> sends;
          for (std::uint64_t seed = 0; seed < 3; ++seed)
            sends.emplace_back(side, link, tagged(length), length, Send::Options{.seed = seed});
          for (const Send& send : sends) send.await();
        }
      },
      [](Side& side) {
        for (const std::size_t length : kEveryWay) {
          EXPECT_EQ(await_message(side, kAnything).length, length);
          weft_claim_t* claims[2] = {};
          for (weft_claim_t*& claim : claims) EXPECT_EQ(await_message(side, kAnything, &claim).envelope.tag, length);
          Receive(side, exactly(length), length).expect(2, length);
          EXPECT_FALSE(probe(side, exactly(length)));
          expect_ok(weft_tag_receive_claimed(side.worker(), claims[1], nullptr, 0, 0, nullptr));
          Receive(side, claims[0], length, 2).expect(0, length);
        }
      });
}

TEST_F(Api, OnlyAReceiveThatIsStillPostedCanBeCanceled) {
  run([](Side& side) {
    const Link link = side.connect();
    Receive canceled(side, exactly(1), 8);
    Receive next(side, exactly(1), 8);
    expect_ok(weft_tag_cancel(side.worker(), &canceled));
    EXPECT_FALSE(canceled.done()) << "its callback ran outside progress";
    expect_error(weft_tag_cancel(side.worker(), &canceled), WEFT_ERR_NOT_FOUND);
    Send(side, link, 1, 8).await();
    canceled.expect_failure(WEFT_ERR_CANCELED);
    next.expect(1, 8);
    expect_error(weft_tag_cancel(side.worker(), &next), WEFT_ERR_NOT_FOUND);

    const Send send(side, link, 2, kCopyLength);
    await_message(side, exactly(2));
    Receive matched(side, exactly(2), kCopyLength);
    EXPECT_FALSE(matched.done()) << "its callback ran outside progress";
    expect_error(weft_tag_cancel(side.worker(), &matched), WEFT_ERR_NOT_FOUND, {"matched"});
    matched.expect(2, kCopyLength);
    send.await();
  });
}

TEST_P(EveryPath, AReceivesCallbackMayPostSendAndClose) {
  run(
      [](Side& side) {
        const Link link = side.connect();
        side.barrier();
        for (const std::uint64_t tag : {1, 2}) Send(side, link, tag, 8).await();
        Receive(side, exactly(3), 0).expect(3, 0);
      },
      [](Side& side) {
        const Link link = side.connect();
        Send(side, link, 0, 0).await();
        link.flush();
        std::optional<Receive> second;
        Receive first(side, exactly(1), 8);
        first.on_call = [&] {
          second.emplace(side, exactly(2), 8);
          const weft_envelope_t envelope = tagged(3);
          expect_ok(weft_tag_send_short(link, &envelope, nullptr, 0, 0));
          expect_accepted(weft_endpoint_close(link, 0, nullptr));
        };
        side.barrier();
        first.expect(1, 8);
        if (second) second->expect(2, 8);
      });
}

// Lists would take billions of steps here, and so far more than the test's time limit.
TEST_F(Api, AHundredThousandReceivesOrMessagesAreMatchedInAnyOrder) {
  run([](Side& side) {
    constexpr std::uint64_t kCount = 100000;
    struct Slot : weft_receive_t {
      std::uint64_t tag = UINT64_MAX;
    };
    const Link link = side.connect();
    std::vector<Slot> slots(kCount);
    const auto send_all = [&] {
      for (std::uint64_t number = 0; number < kCount; ++number) {
        const weft_envelope_t envelope = tagged(number * 7919 % kCount << 4 | 5);
        expect_ok(side.retry([&] { return weft_tag_send_short(link, &envelope, nullptr, 0, 0); }));
      }
      link.flush();
    };
    const auto post_all = [&] {
      for (std::uint64_t number = kCount; number-- != 0;) {
        const weft_tag_filter_t filter = {number << 4, ~std::uint64_t{number % 2 == 0 ? 7U : 15U},
                                          number % 3 == 0 ? nullptr : static_cast<weft_endpoint_t*>(link), 0, 0};
        slots[number].callback = [](weft_receive_t* self, weft_status_t status, const weft_tag_info_t* info) {
          expect_ok(status);
          static_cast<Slot*>(self)->tag = info->envelope.tag;
        };
        expect_status(weft_tag_receive(side.worker(), &filter, nullptr, 0, 0, &slots[number]), WEFT_IN_PROGRESS);
      }
    };
    for (const bool posted_first : {true, false}) {
      posted_first ? post_all() : send_all();
      posted_first ? send_all() : post_all();
      side.settle();
      for (std::uint64_t number = 0; number < kCount; ++number)
        EXPECT_EQ(std::exchange(slots[number].tag, UINT64_MAX), number << 4 | 5);
    }
  });
}

TEST_F(Api, TheDescriptionAndTheStallWarningTellOfWaitingSendsAndReceives) {
  set("WEFT_STALL_WARNING=30ms");
  run(
      [](Side& side) {
        const Send send(side, side.connect(), 0xabc, kCopyLength);
        const Words words = {"1 tagged sends wait for a receive", "tag 0xabc", "102403 bytes"};
        expect_words(description_of(side.worker()), words);
        side.until([] { return occurrences(logged_text(), "made no progress") == 1; });
        expect_words(logged_text(), words);
        side.barrier();
        send.await();
      },
      [](Side& side) {
        Receive mistaken(side, {0xabd, 0xfff, side.connect(), 0, 0}, 8);
        side.until([] { return occurrences(logged_text(), "has matched nothing") != 0; });
        const std::string peer = "from worker " + in_hex(side.worker_id());
        for (const std::string& text : {description_of(side.worker()), logged_text()}) {
          expect_words(text, {"tag space 0", "1 receives wait", "tag 0xabd under mask 0xfff " + peer, "1 messages wait",
                              "tag 0xabc and 102403 bytes " + peer});
        }
        side.barrier();
        Receive(side, kAnything, kCopyLength).expect(0xabc, kCopyLength);
        nap(100ms);
        EXPECT_EQ(occurrences(logged_text(), "has matched nothing"), 1U) << "a receive alone may wait for ever";
        mistaken.cancel();
      });
}

TEST_F(Api, AWorkerReportsWhatItCarriedIfAsked) {
  set_for(0, "WEFT_REPORT=yes");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        Send(side, remote, 1, 5).await();
        Send(side, remote, 2, kCopyLength).await();
        remote.send_number(0);
        remote.put(kShort, Bytes(3));
        static_cast<void>(remote.get(kShort, 4));
        remote.post(kAddOne);
        Receive(side, exactly(3), 7).expect(3, 7);
        side.barrier();
        side.destroy_worker();
        const std::string line = logged_text();
        EXPECT_EQ(line.substr(line.find("]: ")),
                  "]: report: worker " + in_hex(side.worker_id(0)) +
                      " over shm/memory: sent 3 messages (102416 bytes), received 1 messages (7 bytes), "
                      "puts 1 (3 bytes), gets 1 (4 bytes), atomics 1, emulated 0\n");
      },
      [](Side& side) {
        side.listen();
        side.expose(8);
        Receive(side, exactly(2), kCopyLength).expect(2, kCopyLength);
        Send(side, side.connect(), 3, 7).await();
        side.barrier();
        side.destroy_worker();
        EXPECT_EQ(logged_text(), "");
      });
}

TEST_F(Api, BadTaggedCallsAreRefusedByNameAndChangeNothing) {
  run([](Side& side) {
    const Link link = side.connect();
    weft_worker_t* const worker = side.worker();
    Bytes data(129);
    const weft_iov_t piece = {data.data(), 8, nullptr};
    const weft_iov_t null_piece = {nullptr, 8, nullptr};
    const std::vector<weft_iov_t> too_many(WEFT_IOV_MAX + 1, piece);
    const weft_envelope_t good = tagged(1);
    const weft_envelope_t bad_space = {1, 0, 0, WEFT_TAG_SPACES};
    weft_completion_t no_callback = {nullptr};
    constexpr weft_status_t kInvalid = WEFT_ERR_INVALID;

    expect_error(weft_tag_send(nullptr, &good, &piece, 1, 0, nullptr), kInvalid, {"weft_tag_send", "endpoint"});
    expect_error(weft_tag_send(link, nullptr, &piece, 1, 0, nullptr), kInvalid, {"envelope"});
    expect_error(weft_tag_send(link, &bad_space, &piece, 1, 0, nullptr), kInvalid, {"tag space 4"});
    expect_error(weft_tag_send(link, &good, &null_piece, 1, 0, nullptr), kInvalid, {"buffer"});
    expect_error(weft_tag_send(link, &good, too_many.data(), too_many.size(), 0, nullptr), WEFT_ERR_TOO_LARGE);
    expect_error(weft_tag_send(link, &good, &piece, 1, 1 << 30, nullptr), kInvalid, {"flags"});
    expect_error(weft_tag_send(link, &good, &piece, 1, 0, &no_callback), kInvalid, {"callback"});
    expect_error(weft_tag_send_short(nullptr, &good, nullptr, 0, 0), kInvalid, {"weft_tag_send_short", "endpoint"});
    expect_error(weft_tag_send_short(link, nullptr, nullptr, 0, 0), kInvalid, {"envelope"});
    expect_error(weft_tag_send_short(link, &bad_space, data.data(), 8, 0), kInvalid, {"tag space"});
    expect_error(weft_tag_send_short(link, &good, nullptr, 8, 0), kInvalid, {"buffer"});
    expect_error(weft_tag_send_short(link, &good, data.data(), 129, 0), WEFT_ERR_TOO_LARGE, {"max_tag_short of 128"});
    expect_error(weft_tag_send_short(link, &good, data.data(), 8, WEFT_REMOTE_COMPLETE), kInvalid, {"flags"});

    weft_worker_t* other = nullptr;
    expect_ok(weft_worker_create(side.context(), nullptr, &other));
    const weft_tag_filter_t named = exactly(1, link);
    const weft_tag_filter_t no_space = {0, 0, nullptr, WEFT_TAG_SPACES, 0};
    weft_receive_t receive = {[](auto...) { fail("a receive that was refused has completed"); }, nullptr};
    weft_receive_t silent = {nullptr, nullptr};
    expect_error(weft_tag_receive(nullptr, &named, &piece, 1, 0, &receive), kInvalid, {"weft_tag_receive", "worker"});
    expect_error(weft_tag_receive(worker, nullptr, &piece, 1, 0, &receive), kInvalid, {"filter"});
    expect_error(weft_tag_receive(worker, &no_space, &piece, 1, 0, &receive), kInvalid, {"tag space"});
    expect_error(weft_tag_receive(other, &named, &piece, 1, 0, &receive), kInvalid, {"another worker"});
    expect_error(weft_tag_receive(worker, &named, nullptr, 1, 0, &receive), kInvalid, {"iov"});
    expect_error(weft_tag_receive(worker, &named, &piece, 1, 1, &receive), kInvalid, {"flags"});
    expect_error(weft_tag_receive(worker, &named, &piece, 1, 0, nullptr), kInvalid, {"receive"});
    expect_error(weft_tag_receive(worker, &named, &piece, 1, 0, &silent), kInvalid, {"callback"});
    expect_error(weft_tag_receive_claimed(worker, nullptr, &piece, 1, 0, &receive), kInvalid, {"claim"});

    weft_tag_info_t info;
    expect_error(weft_tag_probe(worker, &no_space, &info, sizeof info, nullptr), kInvalid, {"tag space"});
    expect_error(weft_tag_probe(worker, &named, nullptr, sizeof info, nullptr), kInvalid, {"info"});
    expect_error(weft_tag_probe(worker, &named, &info, 8, nullptr), kInvalid, {"size"});

    Receive posted(side, exactly(1), 8);
    expect_error(weft_tag_cancel(worker, nullptr), kInvalid, {"receive"});
    expect_error(weft_tag_cancel(other, &posted), kInvalid, {"another worker"});
    expect_ok(weft_worker_destroy(other));
    EXPECT_EQ(side.counters().am_sent, 0U);
    Send(side, link, 1, 8).await();
    posted.expect(1, 8);
  });
}

}  // namespace
}  // namespace weft::test
