// Back-pressure and the pending queue.
#include <deque>

#include "support/harness.h"
#include "support/heap_in_use.h"

namespace weft::test {
namespace {

// A request that notes how it was called.
struct Witness : Request {
  explicit Witness(weft_status_t result = WEFT_OK) {
    action = [this, result](weft_status_t status) {
      calls.push_back(status);
      return result;
    };
  }
  [[nodiscard]] bool got_only(weft_status_t status) const { return calls.size() == 1 && calls[0] == status; }

  std::vector<weft_status_t> calls;
};

constexpr auto kListener = [](Side& receiver) { receiver.listen(); };

TEST_P(EveryPath, PendingRequestsCarryOnInOrderAfterBackPressure) {
  constexpr std::uint64_t kQueued = 3000;
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        const std::uint64_t accepted = link.fill();
        for (std::uint64_t i = 0; i < kQueued; ++i) link.send_or_queue(bytes_of(accepted + i), kId);
        sender.tell(accepted + kQueued);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.receive_numbers(receiver.hear<std::uint64_t>(kPartner, kAway));
      });
}

TEST_P(EveryPath, ARequestAddedWithoutBackPressureRunsInALaterProgress) {
  run(
      [](Side& sender) {
        Witness request;
        expect_ok(weft_pending_add(sender.connect(), &request));
        EXPECT_TRUE(request.calls.empty());
        sender.until([&] { return !request.calls.empty(); });
        sender.settle();
        EXPECT_TRUE(request.got_only(WEFT_OK));
      },
      kListener);
}

TEST_P(EveryPath, NoOperationOvertakesAPendingRequestButFlushAndFenceAreTaken) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        Witness stuck(WEFT_NO_RESOURCE);
        expect_ok(weft_pending_add(remote, &stuck));
        std::uint64_t word = 0;
        for (const Layout layout : kLayouts) expect_status(remote.try_send(layout, bytes_of(word)), WEFT_NO_RESOURCE);
        for (const std::uint32_t access : kAccesses) {
          expect_status(remote.try_access(access, word, 0, nullptr), WEFT_NO_RESOURCE);
        }
        expect_status(remote.try_post(kAddOne, 0), WEFT_NO_RESOURCE);

        // Neither covers the request, which would never let them finish.
        expect_ok(weft_endpoint_fence(remote, 0));
        Tracker flushed;
        expect_accepted(flushed.track(weft_endpoint_flush(remote, 0, &flushed)));
        expect_accepted(flushed.track(weft_worker_flush(initiator.worker(), 0, &flushed)));
        initiator.await(flushed);
        remote.close();
      },
      [](Side& target) { target.expose(8); });
}

TEST_P(EveryPath, ARequestThatLacksRoomStaysFirstAndIsCalledAgain) {
  constexpr std::uint64_t kMessages = 100'000;
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        std::uint64_t sent = 0;
        int calls = 0;
        Request first([&](weft_status_t status) {
          expect_ok(status);
          ++calls;
          while (sent < kMessages && (status = link.try_send(kShort, bytes_of(sent))) == WEFT_OK) ++sent;
          return status;
        });
        bool second_ran = false;
        Request second([&](weft_status_t) {
          EXPECT_EQ(sent, kMessages);
          second_ran = true;
          return WEFT_OK;
        });
        for (Request* request : {&first, &second}) expect_ok(weft_pending_add(link, request));
        sender.until([&] { return calls > 0; });
        sender.barrier();
        sender.until([&] { return second_ran; });
        EXPECT_GT(calls, 1);
      },
      [&](Side& receiver) {
        receiver.listen();
        receiver.barrier(kAway);
        receiver.receive_numbers(kMessages);
      });
}

TEST_P(EveryPath, AnyResultButBackPressureRemovesARequestWhichIsNotTouchedAgain) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        for (const weft_status_t result : {WEFT_OK, WEFT_IN_PROGRESS, WEFT_BUSY, WEFT_ERR_INVALID}) {
          bool ran = false;
          Request request;
          weft_pending_t& seen_by_weft = request;
          const Bytes rubbish = pattern(sizeof seen_by_weft, 1);
          request.action = [&](weft_status_t) {
            overwrite({reinterpret_cast<std::uint8_t*>(&seen_by_weft), sizeof seen_by_weft}, rubbish);
            ran = true;
            return result;
          };
          expect_ok(weft_pending_add(link, &request));
          sender.until([&] { return ran; });
          link.send_number(0);
          link.flush();
          expect_bytes(bytes_of(seen_by_weft), rubbish);
        }
      },
      kListener);
}

TEST_P(EveryPath, EndpointsWithPendingRequestsTakeTurns) {
  constexpr int kEndpoints = 3;
  constexpr int kEach = 1000;
  run(
      [&](Side& sender) {
        std::vector<Link> links;
        for (int i = 0; i < kEndpoints; ++i) {
          links.push_back(sender.connect());
          links.back().send_number(0);
          links.back().flush();
        }
        int ran[kEndpoints] = {};
        int total = 0;
        std::deque<Request> requests;
        for (int i = 0; i < kEndpoints * kEach; ++i) {
          requests.emplace_back([&, i](weft_status_t) {
            EXPECT_EQ(ran[i / kEach]++, i % kEach);
            for (const int other : ran) EXPECT_LT(ran[i / kEach] - other, kEach / 4);
            ++total;
            return WEFT_OK;
          });
          expect_ok(weft_pending_add(links[i / kEach], &requests.back()));
        }
        sender.until([&] { return total == kEndpoints * kEach; });
      },
      kListener);
}

TEST_P(EveryPath, AQueuedRequestIsRefusedButARemovedOneCanGoToAnyEndpoint) {
  run(
      [](Side& sender) {
        const Link links[] = {sender.connect(), sender.connect()};
        Witness request;
        for (const int which : {0, 0, 1}) {
          expect_ok(weft_pending_add(links[which], &request));
          for (const Link& link : links) expect_error(weft_pending_add(link, &request), WEFT_ERR_INVALID, {"queued"});
          sender.until([&] { return !request.calls.empty(); });
          EXPECT_TRUE(request.got_only(WEFT_OK));
          request.calls.clear();
        }
      },
      kListener);
}

TEST_P(EveryPath, CloseCancelsPendingRequestsBeforeItCompletesAndTheyCanBeUsedAgain) {
  run(
      [](Side& sender) {
        Witness requests[] = {Witness(WEFT_NO_RESOURCE), Witness(WEFT_OK)};
        for (const unsigned flags : {0U, unsigned{WEFT_CLOSE_FORCE}}) {
          const Link link = sender.connect();
          for (Witness& request : requests) {
            request.calls.clear();
            expect_ok(weft_pending_add(link, &request));
          }
          Tracker closed;
          closed.on_call = [&] {
            for (const Witness& request : requests) EXPECT_TRUE(request.got_only(WEFT_ERR_CANCELED));
          };
          expect_status(closed.track(weft_endpoint_close(link, flags, &closed)), WEFT_IN_PROGRESS);
          EXPECT_TRUE(requests[0].calls.empty());
          sender.await(closed);
        }
      },
      kListener);
}

TEST_P(EveryPath, ARequestMayCloseItsOwnEndpoint) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        Tracker closed;
        Request closer([&](weft_status_t status) {
          expect_ok(status);
          expect_status(closed.track(weft_endpoint_close(link, 0, &closed)), WEFT_IN_PROGRESS);
          return WEFT_OK;
        });
        Witness behind;
        expect_ok(weft_pending_add(link, &closer));
        expect_ok(weft_pending_add(link, &behind));
        sender.until([&] { return closed.calls() == 1; });
        EXPECT_TRUE(behind.got_only(WEFT_ERR_CANCELED));
      },
      kListener);
}

TEST_P(EveryPath, AFailureReachesPendingRequestsBeforeTheErrorCallbackAndLaterOnesToo) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        Witness stuck(WEFT_NO_RESOURCE);
        Witness behind;
        sender.on_failure([&](const Failure&) {
          expect_status(stuck.calls.back(), WEFT_ERR_PROTOCOL);
          EXPECT_TRUE(behind.got_only(WEFT_ERR_PROTOCOL));
        });
        link.provoke_failure();
        for (Witness* request : {&stuck, &behind}) expect_ok(weft_pending_add(link, request));
        sender.next_failure();

        stuck.calls.clear();
        expect_ok(weft_pending_add(link, &stuck));
        EXPECT_TRUE(stuck.calls.empty());
        sender.until([&] { return !stuck.calls.empty(); });
        sender.settle();
        EXPECT_TRUE(stuck.got_only(WEFT_ERR_PROTOCOL));
      },
      kListener);
}

TEST_P(EveryPathBetweenProcesses, NoMoreGetsAwaitAReplyThanTheSettingAllows) {
  set("WEFT_EMULATE=y");
  set("WEFT_MAX_OUTSTANDING=2");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        initiator.barrier();
        initiator.barrier();
        std::uint64_t words[3] = {};
        Tracker fetched;
        initiator.start(fetched, [&](auto* done) { return remote.try_access(WEFT_OP_GET_SHORT, words[0], 0, done); });
        initiator.start(fetched, [&](auto* done) { return remote.try_access(WEFT_OP_ATOMIC, words[1], 0, done); });
        initiator.settle();
        for (const std::uint32_t third : {WEFT_OP_GET_SHORT, WEFT_OP_GET_ZCOPY, WEFT_OP_ATOMIC}) {
          expect_status(remote.try_access(third, words[2], 0, &fetched), WEFT_NO_RESOURCE);
        }
        initiator.barrier();
        EXPECT_EQ(remote.fetch(kAddOne), 1U);
        initiator.await(fetched);
      },
      [](Side& target) {
        target.expose(8);
        target.barrier();
        target.barrier(kAway);
        target.barrier(kAway);
      });
}

TEST_P(EveryPath, PeersThatFloodEachOtherWithGetsBothFinishInBoundedMemory) {
  // With a sanitizer, each datagram takes the guest a millisecond.
  const std::size_t count = path().is("ud") && is_sanitized() ? 30'000 : 200'000;
  set("WEFT_MAX_OUTSTANDING=2");
  allow(600s);  // for the guest, and for providers that are polled each millisecond
  // The stand-in for CUDA allocates for each copy, and a sanitizer keeps what is freed resident.
  const auto memory_in_use = path().has_gpu() && is_sanitized() ? heap_in_use : resident_bytes;
  run_each(2, [&](Side& side) {
    side.expose(pattern(count * 8, side.rank()));
    const Remote remote = side.attach();
    Bytes results = pattern(count * 8, 2);
    Tracker gets;
    const auto issue = [&](std::size_t first, std::size_t end) {
      for (std::size_t index = first; index < end; ++index) {
        const Buffer result = Buffer(results).subspan(index * 8, 8);
        side.start(gets, [&](auto* done) { return remote.try_get(kLayouts[index % 3], result, index * 8, done); });
      }
    };
    // Brings in the peer's pages where they are mapped, with a sanitizer's shadow of them, and any staging buffers.
    const Bytes everything = remote.get(kZcopy, count * 8);
    issue(0, count / 10);
    side.barrier();
    const std::size_t warm = memory_in_use();
    issue(count / 10, count);
    expect_ok(weft_endpoint_fence(remote, 0));
    // This leaves no room for a record of each get.
    EXPECT_LT(memory_in_use(), warm + 4 * kMiB);
    side.barrier();
    remote.flush();
    EXPECT_TRUE(gets.done());
    expect_ok(gets.status());
    expect_bytes(results, pattern(count * 8, 1 - side.rank()));
    expect_bytes(everything, results);
  });
}

}  // namespace
}  // namespace weft::test
