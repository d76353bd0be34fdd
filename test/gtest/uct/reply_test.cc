// Reply endpoints, and messages kept past their handler.
#include <utility>

#include "support/harness.h"

namespace weft::test {
namespace {

using KeptMessages = std::vector<const weft_message_t*>;

void keep_into(Side& side, KeptMessages& kept) {
  side.handle(kId,
              [&](const weft_message_t& message) { expect_ok(weft_message_keep(&message, &kept.emplace_back())); });
}

void release_all(KeptMessages& kept) {
  for (const weft_message_t* message : std::exchange(kept, {})) expect_ok(weft_message_release(message));
}

TEST_P(EveryPath, TheReplyOfAReplyIsTheEndpointThatMadeTheRequest) {
  run(
      [](Side& client) {
        const Link links[] = {client.connect(), client.connect()};
        int replies = 0;
        client.handle(kReplyId, [&](const weft_message_t& message) {
          EXPECT_EQ(message.reply, links[value_in<std::uint64_t>(data_of(message))]);
          EXPECT_EQ(message.sender, client.worker_id());
          ++replies;
        });
        for (const std::uint64_t which : {0, 1, 1, 0}) links[which].send_number(which);
        client.until([&] { return replies == 4; });
      },
      [](Side& server) { server.echo(); });
}

TEST_P(EveryPath, PeersThatFloodEachOtherWithRequestsGetEveryReplyInOrder) {
  constexpr std::uint64_t kRequests = 10'000;
  run_each(2, [&](Side& side) {
    side.echo();
    const Link link = side.connect_counting_replies();
    for (std::uint64_t number = 0; number < kRequests; ++number) link.send_number(number);
    side.until([&] { return link.replies() == kRequests; });
  });
}

TEST_P(EveryPath, RepliesDoNotWaitBehindTheServersOwnRequests) {
  run(
      [](Side& client) {
        client.listen(kReplyId);
        const Link link = client.connect();
        client.barrier();
        for (std::uint64_t number = 0; number < 100; ++number) link.send_number(number);
        client.receive_numbers(100, kReplyId);
        client.barrier();
      },
      [](Side& server) {
        server.echo();
        const Link blocked = server.connect();
        Request stuck([](weft_status_t) { return WEFT_NO_RESOURCE; });
        expect_ok(weft_pending_add(blocked, &stuck));
        server.barrier();
        server.barrier();
        blocked.close();
      });
}

TEST_P(EveryPath, AReplyEndpointTakesEveryOperation) {
  const auto length_for = [](Layout layout) { return layout == kZcopy ? kMiB : 128; };
  run(
      [&](Side& client) {
        client.listen(kReplyId);
        client.expose(kMiB);
        client.hear_bytes();
        client.connect().send_number(0);
        for (const Layout layout : kLayouts)
          expect_bytes(client.receive(kReplyId), pattern(length_for(layout), layout));
      },
      [&](Side& server) {
        const Bytes key = server.hear_bytes();
        server.tell_bytes({});
        const Remote reply = server.hold_reply().unpack(key);
        EXPECT_EQ(query(weft_endpoint_query, reply).user_data, nullptr);
        reply.post(kAddOne);
        EXPECT_EQ(reply.fetch(kAddOne), 1U);
        for (const Layout layout : kLayouts) {
          const Bytes data = pattern(length_for(layout), layout);
          expect_ok(weft_endpoint_fence(reply, 0));
          reply.put(layout, data);
          reply.flush();
          expect_bytes(reply.get(layout, data.size()), data);
          reply.send(layout, data, kReplyId);
        }
        expect_ok(weft_rkey_release(reply.rkey));
        expect_ok(weft_endpoint_release(reply));
      });
}

TEST_P(EveryPath, AReplyEndpointCannotBeClosedNorReleasedMoreOftenThanHeld) {
  run(
      [](Side& client) {
        client.listen(kReplyId);
        client.connect().send_number(0);
        client.receive_numbers(1, kReplyId);
      },
      [](Side& server) {
        server.handle(kId, [&](const weft_message_t& message) {
          expect_error(weft_endpoint_close(message.reply, 0, nullptr), WEFT_ERR_INVALID, {"reply"});
          for (int i = 0; i < 2; ++i) expect_ok(weft_endpoint_hold(message.reply));
          for (int i = 0; i < 2; ++i) expect_ok(weft_endpoint_release(message.reply));
          expect_error(weft_endpoint_release(message.reply), WEFT_ERR_INVALID);
          Link(server, message.reply).send_or_queue(data_of(message), kReplyId);
        });
      });
}

TEST_F(Api, AnEndpointThatIsHeldOutlivesItsClose) {
  run([](Side& side) {
    const Link link = side.connect();
    expect_ok(weft_endpoint_hold(link));
    link.close();
    side.settle();
    EXPECT_EQ(query(weft_endpoint_query, link).status, WEFT_ERR_CANCELED);
    expect_error(link.try_send(kShort, {}), WEFT_ERR_CANCELED, {"closed"});
    const weft_tag_filter_t from_it = {0, 0, link, 0, 0};
    weft_receive_t receive = {[](auto...) {}, nullptr};
    expect_error(weft_tag_receive(side.worker(), &from_it, nullptr, 0, 0, &receive), WEFT_ERR_CANCELED, {"closed"});
    expect_error(weft_endpoint_close(link, 0, nullptr), WEFT_ERR_INVALID, {"already closed"});
    expect_ok(weft_endpoint_release(link));
  });
}

TEST_F(Api, DestroyingAWorkerFreesItsKeptMessagesWithoutAWarning) {
  run([](Side& side) {
    const weft_message_t* kept = nullptr;
    side.handle(kId, [&](const weft_message_t& message) { expect_ok(weft_message_keep(&message, &kept)); });
    side.connect().send_number(0);
    side.until([&] { return kept != nullptr; });
    side.destroy_worker();
    EXPECT_EQ(logged_text(), "");
  });
}

TEST_P(EveryPath, AReplyEndpointIsReportedOnlyWhileHeldAndThenOutlivesItsPeer) {
  constexpr unsigned kHoldId = 9;
  run(
      [](Side& client) {
        for (const unsigned id : {kId, kHoldId}) {
          const Link link = client.connect();
          link.send_number(0, id);
          link.flush();
          link.close();
        }
      },
      [](Side& server) {
        server.listen();
        const Link held = server.hold_reply(kHoldId);
        const Failure failure = server.next_failure();
        EXPECT_EQ(failure.endpoint, held);
        expect_status(failure.status, WEFT_ERR_PEER_CLOSED);
        server.settle();
        EXPECT_EQ(server.untaken_failures(), 0U);
        expect_error(held.try_send(kShort, {}), WEFT_ERR_PEER_CLOSED);
        expect_status(query(weft_endpoint_query, held).status, WEFT_ERR_PEER_CLOSED);
        expect_ok(weft_endpoint_release(held));
      });
}

TEST_P(EveryPath, RepliesThatArriveAfterACloseAreDropped) {
  run(
      [](Side& client) {
        client.listen(kReplyId);
        const Link closed = client.connect();
        closed.send_number(1);
        closed.close();
        client.barrier();
        client.hear_bytes();
        client.connect().send_number(0);
        client.receive_numbers(1, kReplyId);
        client.settle();
        EXPECT_EQ(client.unread(kReplyId), 0U);
      },
      [](Side& server) {
        const Link reply = server.hold_reply();
        // No progress until the reply is out, so that the server has not yet heard of the close.
        server.barrier(kAway);
        const weft_status_t status = reply.try_send(kShort, bytes_of(std::uint64_t{1}), kReplyId);
        if (status != WEFT_ERR_PEER_CLOSED) expect_ok(status);
        expect_ok(weft_endpoint_release(reply));
        server.echo();
        server.tell_bytes({});
      });
}

TEST_P(EveryPath, KeptMessagesStayWholeWhileLaterOnesFlow) {
  constexpr std::size_t kCount = 600;
  const auto message = [](std::size_t index) { return pattern(index % 30 == 2 ? 500 * index : index % 129, index); };
  set("WEFT_KEEP_LIMIT=64M");
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        for (std::size_t index = 0; index < kCount; ++index) link.send(kLayouts[index % 3], message(index));
      },
      [&](Side& receiver) {
        KeptMessages kept;
        keep_into(receiver, kept);
        receiver.until([&] { return kept.size() == kCount; });
        for (std::size_t index = kCount; index-- > 0;) {
          expect_bytes(data_of(*kept[index]), message(index));
          EXPECT_EQ(reinterpret_cast<std::uintptr_t>(kept[index]->data) % 8, 0U);
          EXPECT_EQ(kept[index]->sender, receiver.worker_id());
          EXPECT_EQ(kept[index]->id, kId);
          // Destroying the worker frees the rest, as the leak check can tell.
          if (index % 7 != 2) expect_ok(weft_message_release(kept[index]));
        }
      });
}

TEST_P(EveryPath, AKeptMessageKeepsItsReplyEndpointValid) {
  run(
      [](Side& client) {
        client.listen(kReplyId);
        const Link link = client.connect();
        link.send_number(0);
        client.receive_numbers(1, kReplyId);
        link.close();
      },
      [](Side& server) {
        KeptMessages kept;
        keep_into(server, kept);
        server.until([&] { return !kept.empty(); });
        const Link reply(server, kept[0]->reply);
        reply.send(kShort, data_of(*kept[0]), kReplyId);
        server.until([&] { return query(weft_endpoint_query, reply).status == WEFT_ERR_PEER_CLOSED; });
        server.settle();
        expect_error(reply.try_send(kShort, {}), WEFT_ERR_PEER_CLOSED);
        release_all(kept);
      });
}

// The flood goes in rounds, in which each sender sends until it meets back-pressure. So no clock decides that it has
// stalled.
TEST_P(EveryPath, AReceiverThatKeepsAllHoldsItsSendersBackAndThenRestartsEach) {
  constexpr int kSenders = 4;
  constexpr std::size_t kKeepLimit = 256 * kKiB;
  constexpr std::size_t kWindow = 64 * kKiB;
  constexpr std::size_t kLength = 128;
  set("WEFT_KEEP_LIMIT=256k");
  set("WEFT_MESSAGE_WINDOW=64k");
  const auto flood_until_stalled = [&](Side& receiver, const KeptMessages& kept) {
    std::size_t total = 0;
    std::size_t by_sender[1 + kSenders] = {};
    // A sender that is still connecting gets longer.
    const auto patience = [&] { return std::count(by_sender + 1, std::end(by_sender), 0) == 0 ? 5 : 2000; };
    const auto has_all = [&] { return kept.size() == total && total * kLength >= kKeepLimit / 4; };
    for (int quiet_rounds = 0; quiet_rounds < patience();) {
      const std::size_t before = total;
      for (int rank = 1; rank <= kSenders; ++rank) receiver.tell(true, rank);
      for (int rank = 1; rank <= kSenders; ++rank) {
        const auto accepted = receiver.hear<std::size_t>(rank);
        by_sender[rank] += accepted;
        total += accepted;
      }
      ASSERT_LE(total * kLength, kKeepLimit + 2 * kSenders * kWindow);
      quiet_rounds = total == before && has_all() ? quiet_rounds + 1 : 0;
      if (total == before) receiver.settle();
    }
    for (int rank = 1; rank <= kSenders; ++rank) EXPECT_GT(by_sender[rank], total / kSenders / 8) << "sender " << rank;
  };
  run_star(
      [&](Side& receiver) {
        KeptMessages kept;
        keep_into(receiver, kept);
        for (int restart = 0; restart < 3; ++restart) {
          flood_until_stalled(receiver, kept);
          release_all(kept);
        }
        receiver.listen();
        for (int rank = 1; rank <= kSenders; ++rank) receiver.tell(false, rank);
      },
      kSenders,
      [&](Side& sender) {
        const Link link = sender.connect();
        const Bytes data = pattern(kLength, 1);
        while (sender.hear<bool>()) {
          weft_worker_progress(sender.worker());
          std::size_t accepted = 0;
          while (accepted < 64 && link.try_send(kShort, data) == WEFT_OK) ++accepted;
          sender.tell(accepted);
        }
        link.flush();
      });
}

}  // namespace
}  // namespace weft::test
