// Active messages: their layouts, lengths, order and handlers.
#include "support/harness.h"

namespace weft::test {
namespace {

TEST_P(EveryPath, MessagesOfEveryLayoutAndLengthArriveWhole) {
  struct Sent {
    Layout layout;
    std::size_t length;
  };
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        for (const Layout layout : kLayouts) {
          for (const std::size_t length : link.lengths_up_to(link.longest_message(layout))) {
            SCOPED_TRACE(describe(layout, length));
            link.send(layout, pattern(length, length + layout));
            sender.tell(Sent{layout, length});
            sender.barrier();
          }
        }
        sender.tell_bytes({});
      },
      [](Side& receiver) {
        receiver.listen();
        for (Bytes note; !(note = receiver.hear_bytes()).empty(); receiver.barrier()) {
          const auto sent = value_in<Sent>(note);
          SCOPED_TRACE(describe(sent.layout, sent.length));
          expect_bytes(receiver.receive(), pattern(sent.length, sent.length + sent.layout));
        }
      });
}

TEST_P(EveryPath, MessagesOfMixedLayoutsArriveOnceAndInOrder) {
  constexpr std::size_t kCount = 1500;
  const auto message = [](std::size_t index) {
    const bool large = kLayouts[index % 3] == kZcopy && index % 50 == 2;
    return pattern(large ? 100 * kKiB + index : index * 37 % 129, index);
  };
  run(
      [&](Side& sender) {
        const Link link = sender.connect();
        std::vector<Bytes> messages(kCount);
        Tracker sent;
        for (std::size_t index = 0; index < kCount; ++index) {
          const View data = messages[index] = message(index);
          const unsigned flags = index % 7 < 3 ? WEFT_MORE : 0;
          sender.start(sent, [&](auto* done) { return link.try_send(kLayouts[index % 3], data, kId, flags, done); });
        }
        sender.await(sent);
        link.flush();
        sender.barrier();
      },
      [&](Side& receiver) {
        receiver.listen();
        for (std::size_t index = 0; index < kCount; ++index) expect_bytes(receiver.receive(), message(index));
        receiver.barrier();
        EXPECT_EQ(receiver.unread(), 0U);
      });
}

// A ring that trusts what an earlier lap left behind delivers messages that nobody sent.
TEST_P(EveryPath, OldPayloadIsNeverTakenForAMessage) {
  constexpr std::size_t kCount = 2048;
  const auto message = [](std::size_t index) { return Bytes(index * 24 % 128, static_cast<std::uint8_t>(index / 8)); };
  run(
      [&](Side& sender) {
        sender.listen(kReplyId);
        const Link link = sender.connect();
        for (std::size_t index = 0; index < kCount; ++index) {
          link.send(kShort, message(index));
          expect_bytes(sender.receive(kReplyId), message(index));
        }
        link.flush();
        EXPECT_EQ(sender.unread(kReplyId), 0U);
      },
      [](Side& server) { server.echo(); });
}

TEST_P(EveryPath, EachHandlerIdHasItsOwnHandler) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        for (unsigned id = 0; id < WEFT_HANDLER_COUNT; ++id) link.send(kLayouts[id % 3], pattern(16, id), id);
      },
      [](Side& receiver) {
        for (unsigned id = 0; id < WEFT_HANDLER_COUNT; ++id) receiver.listen(id);
        for (unsigned id = 0; id < WEFT_HANDLER_COUNT; ++id) expect_bytes(receiver.receive(id), pattern(16, id));
      });
}

TEST_P(EveryPath, AHandlerLearnsItsSender) {
  constexpr int kSenders = 3;
  run_star(
      [](Side& receiver) {
        int arrived = 0;
        receiver.handle(kId, [&](const weft_message_t& message) {
          EXPECT_EQ(message.sender, receiver.worker_id(value_in<int>(data_of(message))));
          EXPECT_EQ(query(weft_endpoint_query, message.reply).peer, message.sender);
          ++arrived;
        });
        receiver.until([&] { return arrived == kSenders; });
      },
      kSenders, [](Side& sender) { sender.connect().send(kShort, bytes_of(sender.rank())); });
}

TEST_P(EveryPath, AZcopyMessageGathersItsPiecesAndLeavesTheArrayToTheCaller) {
  static constexpr std::size_t kLengths[] = {0, 5, 3000, 100'000, kMiB};
  static constexpr std::size_t kPieceCounts[] = {1, 2, WEFT_IOV_MAX};
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        const Region& source = sender.make_region(kMiB);
        for (const std::size_t length : kLengths) {
          for (const std::size_t pieces : kPieceCounts) {
            std::vector<weft_iov_t> iov =
                cut(source.bytes.first(length), pieces, length % 2 == 0 ? source.memory : nullptr);
            scatter(iov, pattern(length, pieces));
            Tracker sent;
            sender.start(sent, [&](auto* done) { return weft_am_zcopy(link, kId, iov.data(), pieces, 0, done); });
            iov.assign(pieces, {});
            sender.await(sent);
          }
        }
      },
      [](Side& receiver) {
        receiver.listen();
        for (const std::size_t length : kLengths) {
          for (const std::size_t pieces : kPieceCounts) expect_bytes(receiver.receive(), pattern(length, pieces));
        }
      });
}

TEST_P(EveryPath, AnEmptyMessageNeedsNoBuffer) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        expect_ok(sender.retry([&] { return weft_am_short(link, kId, nullptr, 0, 0); }));
        sender.complete([&](weft_completion_t* done) { return weft_am_zcopy(link, kId, nullptr, 0, 0, done); });
      },
      [](Side& receiver) {
        receiver.listen();
        expect_bytes(receiver.receive(), {});
        expect_bytes(receiver.receive(), {});
      });
}

TEST_P(EveryPath, AMessageIsAsLongAsItsPackCallbackSays) {
  static constexpr std::size_t kLengths[] = {0, 1, 8, 100, 0, 127};
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        for (const std::size_t room : {std::size_t{128}, link.longest_message(kBcopy)}) {
          for (const std::size_t length : kLengths) {
            Packer packer{pattern(length, 1)};
            expect_ok(sender.retry([&] { return weft_am_bcopy(link, kId, Packer::pack, &packer, room, 0); }));
            EXPECT_EQ(packer.calls, 1);
          }
        }
      },
      [](Side& receiver) {
        receiver.listen();
        for (int round = 0; round < 2; ++round) {
          for (const std::size_t length : kLengths) expect_bytes(receiver.receive(), pattern(length, 1));
        }
      });
}

TEST_P(EveryPath, APackCallbackRunsOnceInsideItsCallAndOnlyWhenThereIsRoom) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        Packer packer{pattern(128, 1)};
        int accepted = 0;
        weft_status_t status = WEFT_OK;
        while ((status = weft_am_bcopy(link, kId, Packer::pack, &packer, 128, 0)) == WEFT_OK) {
          EXPECT_EQ(packer.calls, ++accepted);
        }
        expect_status(status, WEFT_NO_RESOURCE);
        sender.barrier();
        link.flush();
        EXPECT_EQ(packer.calls, accepted);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.barrier(kAway);
      });
}

TEST_P(EveryPath, AMessagePastItsLimitIsRefusedAndTheEndpointGoesOn) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        for (const Layout layout : kLayouts) {
          const std::size_t limit = link.longest_message(layout);
          expect_error(link.try_send(layout, Pages(limit + 1).bytes()), WEFT_ERR_TOO_LARGE, {std::to_string(limit)});
        }
        link.send(kShort, pattern(8, 1));
      },
      [](Side& receiver) {
        receiver.listen();
        expect_bytes(receiver.receive(), pattern(8, 1));
      });
}

TEST_P(EveryPath, AMessageWithNoHandlerFailsOnlyItsSendersEndpoint) {
  constexpr unsigned kRemovedId = 201;
  run(
      [](Side& sender) {
        const Link healthy = sender.connect();
        for (const Layout layout : kLayouts) {
          const Link doomed = sender.connect();
          const Bytes data = pattern(std::min(doomed.longest_message(layout), 200 * kKiB), 1);
          sender.outcome([&](weft_completion_t* done) { return doomed.try_send(layout, data, kRemovedId, 0, done); });
          const Failure failure = sender.next_failure();
          EXPECT_EQ(failure.endpoint, doomed);
          expect_status(failure.status, WEFT_ERR_PROTOCOL);
          expect_words(failure.message, {"201"});
        }
        healthy.send(kShort, pattern(8, 2));
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.listen(kRemovedId);
        expect_ok(weft_worker_set_handler(receiver.worker(), kRemovedId, nullptr, nullptr));
        expect_bytes(receiver.receive(), pattern(8, 2));
        EXPECT_EQ(receiver.unread(kRemovedId), 0U);
      });
}

TEST_P(EveryPath, HandlersRunOnlyInsideProgressWhichDoesNotNest) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        link.send_number(1);
        link.send_number(2);
        sender.barrier(kAway);
        sender.barrier(kAway);
      },
      [](Side& receiver) {
        int calls = 0;
        receiver.handle(kId, [&](const weft_message_t&) {
          const int before = ++calls;
          EXPECT_EQ(weft_worker_progress(receiver.worker()), 0U);
          EXPECT_EQ(calls, before);
        });
        receiver.barrier(kAway);
        nap(20ms);  // The background thread's chance to run a handler.
        EXPECT_EQ(calls, 0);
        unsigned events = 0;
        for (const auto deadline = Clock::now() + kPatience; calls < 2 && Clock::now() < deadline;) {
          events += weft_worker_progress(receiver.worker());
        }
        EXPECT_EQ(calls, 2);
        EXPECT_GT(events, 0U);
        receiver.barrier();
      });
}

TEST_P(EveryPathBetweenProcesses, CompletedSendsArriveThoughTheSenderNeverCallsAgain) {
  for (const Layout layout : kLayouts) {
    constexpr std::uint64_t kCount = 20;
    const std::size_t length = layout == kZcopy ? 300 * kKiB : 128;
    run(
        [&](Side& sender) {
          const Link link = sender.connect();
          for (std::uint64_t index = 0; index < kCount; ++index)
            link.send(layout, pattern(length, index), kId, WEFT_MORE);
          sender.barrier(kAway);
        },
        [&](Side& receiver) {
          receiver.listen();
          for (std::uint64_t index = 0; index < kCount; ++index)
            expect_bytes(receiver.receive(), pattern(length, index));
          receiver.barrier();
        });
  }
}

TEST_P(EveryPathBetweenProcesses, AFullQueueDrainsThoughTheSenderNeverCallsAgain) {
  run(
      [](Side& sender) {
        sender.tell(sender.connect().fill());
        sender.barrier(kAway);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.receive_numbers(receiver.hear<std::uint64_t>(kPartner, kAway));
        receiver.barrier();
      });
}

}  // namespace
}  // namespace weft::test
