// Tagged messages arrive whole, by every protocol, and hold no more memory than they may.
#include <sys/mman.h>

#include <deque>

#include "support/usage.h"
#include "tagged.h"

namespace weft::test {
namespace {

struct Shape {
  std::size_t send_pieces;
  std::size_t receive_pieces;
};
constexpr Shape kShapes[] = {{1, 1}, {5, 1}, {1, 7}, {WEFT_IOV_MAX, WEFT_IOV_MAX}};

struct Case {
  std::size_t length;
  std::size_t capacity;
  Shape shape;
};

// Sends each case twice: to a receive that waits for it, and before its receive is posted.
struct Cases : std::vector<Case> {
  void send(Side& side) const {
    const Link link = side.connect();
    side.barrier();
    std::deque<Send> sends;
    for (std::uint64_t tag = 0; tag < 2 * size(); ++tag) {
      const Case& next = at(tag % size());
      sends.emplace_back(side, link, tagged(tag), next.length, Send::Options{.pieces = next.shape.send_pieces});
      sends.back().await();
      sends.pop_back();
    }
  }

  void receive(Side& side) const {
    std::deque<Receive> receives;
    const auto post = [&](std::uint64_t tag) {
      receives.emplace_back(side, exactly(tag), at(tag % size()).capacity, at(tag % size()).shape.receive_pieces);
    };
    for (std::uint64_t tag = 0; tag < size(); ++tag) post(tag);
    side.barrier();
    for (std::uint64_t tag = 0; tag < 2 * size(); ++tag) {
      SCOPED_TRACE(tag);
      if (tag >= size()) {
        await_message(side, exactly(tag));
        post(tag);
      }
      receives.front().expect(tag, at(tag % size()).length);
      receives.pop_front();
    }
  }
};

TEST_P(EveryPath, TaggedMessagesOfEveryLengthAndLayoutArriveWhole) {
  set(kDirectFrom);
  Cases cases;
  for (const Shape shape : kShapes) {
    for (const std::size_t limit : {std::size_t{1}, std::size_t{128}, 8 * kKiB, 32 * kKiB, 64 * kKiB, 256 * kKiB}) {
      for (const std::size_t length : {limit - 1, limit, limit + 1}) cases.push_back({length, length, shape});
    }
    for (const std::size_t length : kEveryWay) cases.push_back({length, length + 9, shape});
  }
  cases.push_back({5 * kMiB, 5 * kMiB, {2, 2}});  // more than one turn
  run([&](Side& side) { cases.send(side); }, [&](Side& side) { cases.receive(side); });
}

TEST_P(EveryPath, ATaggedMessageThatIsTooLongIsTruncatedAndTheNextIsWhole) {
  set(kDirectFrom);
  Cases cases;
  for (const Shape shape : kShapes) {
    for (const std::size_t length : kEveryWay) {
      for (const std::size_t capacity : {std::size_t{0}, length / 3, length - 1, length})
        cases.push_back({length, capacity, shape});
    }
  }
  run([&](Side& side) { cases.send(side); }, [&](Side& side) { cases.receive(side); });
}

TEST_P(EveryPath, AnEnvelopeArrivesAsItWasSentAndMatchesOnlyInItsSpace) {
  std::vector<std::pair<weft_envelope_t, std::size_t>> messages;
  for (std::uint32_t space = 0; space < WEFT_TAG_SPACES; ++space) {
    for (const std::size_t length : kEveryWay) {
      messages.push_back({{UINT64_MAX - length, ~std::uint64_t{space}, 7, space}, length});
      messages.push_back({{length << 40, 99, 0, space}, length});
    }
  }
  run(
      [&](Side& side) {
        const Link link = side.connect();
        std::deque<Send> sends;
        for (const auto& [envelope, length] : messages)
          sends.emplace_back(side, link, envelope, length, Send::Options{});
        for (const Send& send : sends) send.await();
      },
      [&](Side& side) {
        for (std::uint32_t space = WEFT_TAG_SPACES; space-- != 0;) {
          for (const auto& [sent, length] : messages) {
            if (sent.space != space) continue;
            const Receive receive(side, {0, 0, nullptr, space, 0}, length);
            receive.expect(sent.tag, length);
            const weft_tag_info_t info = receive.info.value_or(weft_tag_info_t{});
            const bool has = sent.has_immediate != 0;
            expect_bytes(bytes_of(info.envelope),
                         bytes_of(weft_envelope_t{sent.tag, has ? sent.immediate : 0, has ? 1U : 0U, space}));
            EXPECT_EQ(info.sender, side.worker_id());
          }
        }
      });
}

TEST_P(EveryPath, ShortTaggedMessagesArriveInOrderAndAreCounted) {
  static constexpr std::uint64_t kCount = 40 * 129;
  static constexpr std::uint64_t kBytes = kCount * 64;
  run(
      [](Side& side) {
        const Link link = side.connect();
        EXPECT_EQ(query(weft_endpoint_query, link).max_tag_short, 128U);
        EXPECT_EQ(query(weft_interface_query, query(weft_endpoint_query, link).iface).max_tag_short, 128U);
        for (std::uint64_t number = 0; number < kCount; ++number) {
          const Bytes data = pattern(number % 129, number);
          const weft_envelope_t envelope = {number, number, std::uint32_t(number % 2), 0};
          const unsigned flags = number % 3 == 0 ? WEFT_MORE : 0;
          expect_ok(side.retry([&] { return weft_tag_send_short(link, &envelope, data.data(), data.size(), flags); }));
        }
        EXPECT_EQ(side.counters().am_sent, kCount);
        EXPECT_EQ(side.counters().am_sent_bytes, kBytes);
      },
      [](Side& side) {
        for (std::uint64_t number = 0; number < kCount; ++number)
          Receive(side, kAnything, 128).expect(number, number % 129);
        EXPECT_EQ(side.counters().am_received, kCount);
        EXPECT_EQ(side.counters().am_received_bytes, kBytes);
      });
}

TEST_P(EveryPath, ALongTaggedMessageGoesByGetOrPutWhereThePathHasThem) {
  set(kDirectFrom);
  const Path& path = all_paths().at(GetParam());
  const bool is_shm = std::string_view(path.transport) == "shm";
  const std::uint64_t native = (path.native & WEFT_OP_GET_ZCOPY) != 0 ? 1 : 0;
  run(
      [&](Side& side) {
        const Link link = side.connect();
        const Pages constant(kDirectLength);
        overwrite(constant.bytes(), pattern(kDirectLength, 1));
        expect_system(mprotect(constant.bytes().data(), kDirectLength, PROT_READ) == 0);
        const weft_iov_t piece = {constant.bytes().data(), kDirectLength, nullptr};
        const weft_envelope_t envelope = tagged(1);
        side.complete([&](auto* done) { return weft_tag_send(link, &envelope, &piece, 1, 0, done); });
        Send(side, link, tagged(2), kDirectLength, {.pieces = 4}).await();
        Send(side, link, tagged(3), kDirectLength, {.pieces = 4}).await();
        Send(side, link, 4, kCopyLength).await();
        EXPECT_EQ(side.counters().puts, is_shm ? 0 : native);
      },
      [&](Side& side) {
        Receive(side, exactly(1), kDirectLength, 3).expect(1, kDirectLength);
        Receive(side, exactly(2), kDirectLength).expect(2, kDirectLength);
        Receive(side, exactly(3), kDirectLength, 4).expect(3, kDirectLength);
        Receive(side, exactly(4), kCopyLength).expect(4, kCopyLength);
        EXPECT_EQ(side.counters().gets, is_shm ? native : 2 * native);
        EXPECT_EQ(side.counters().emulated, 0U);
      });
}

TEST_P(EveryPath, ASynchronousTaggedSendCompletesOnlyOnceAReceiveHasTheData) {
  set(kDirectFrom);
  constexpr std::size_t kLengths[] = {0, kShortLength, kStreamLength, kDirectLength};
  run(
      [&](Side& side) {
        const Link link = side.connect();
        for (const std::size_t length : kLengths) {
          const Send send(side, link, tagged(length), length, {.flags = WEFT_MATCH_COMPLETE});
          side.barrier();
          side.settle();
          EXPECT_FALSE(send.done());
          side.barrier();
          send.await();
          side.barrier();
        }
      },
      [&](Side& side) {
        for (const std::size_t length : kLengths) {
          await_message(side, exactly(length));
          side.barrier();
          side.barrier();
          const Receive receive(side, exactly(length), length);
          side.barrier();
          expect_bytes(receive.contents(), pattern(length, length));
          receive.expect(length, length);
        }
      });
}

TEST_P(EveryPath, AnEagerMessageIsRemotelyCompleteOnceItHasArrived) {
  constexpr std::size_t kLengths[] = {0, kShortLength, kFrameLength, kStreamLength};
  run(
      [&](Side& side) {
        const Link link = side.connect();
        for (const std::size_t length : kLengths)
          Send(side, link, tagged(length), length, {.flags = WEFT_REMOTE_COMPLETE}).await();
        side.barrier();
      },
      [&](Side& side) {
        side.barrier();
        for (const std::size_t length : kLengths) EXPECT_TRUE(probe(side, exactly(length)));
        for (const std::size_t length : kLengths) Receive(side, exactly(length), length).expect(length, length);
      });
}

TEST_P(EveryPath, AFlushCoversTaggedDataThatWentAfterAnEarlierFlush) {
  run(
      [&](Side& side) {
        const Link link = side.connect();
        const Bytes data = pattern(kCopyLength, 1);
        const weft_iov_t halves[] = {{const_cast<std::uint8_t*>(data.data()), 1, nullptr},
                                     {const_cast<std::uint8_t*>(&data[1]), data.size() - 1, nullptr}};
        const weft_envelope_t envelope = tagged(1);
        Tracker sent;
        side.start(sent, [&](auto* done) { return weft_tag_send(link, &envelope, halves, 2, 0, done); });
        link.flush();
        side.barrier();
        side.await(sent);
        Tracker flushed;
        expect_status(flushed.track(weft_endpoint_flush(link, 0, &flushed)), WEFT_IN_PROGRESS);
        side.await(flushed);
      },
      [&](Side& side) {
        side.barrier();
        Receive(side, exactly(1), kCopyLength).expect(1, kCopyLength);
      });
}

TEST_P(EveryPath, UnexpectedDataIsBoundedAndTheLastMessageCanStillBeReceivedFirst) {
  set("WEFT_TAG_UNEXPECTED_LIMIT=256k");
  set("WEFT_MESSAGE_WINDOW=64k");
  constexpr std::uint64_t kCount = 200;
  const auto length_of = [](std::uint64_t tag) { return tag % 2 == 0 ? kFrameLength : 20 * kKiB; };
  run(
      [&](Side& side) {
        const Link link = side.connect();
        for (int round = 0; round < 2; ++round) {  // the second shows that credit has come back
          std::deque<Send> sends;
          for (std::uint64_t tag = 0; tag < kCount; ++tag) {
            sends.emplace_back(side, link, tag, length_of(tag));
            if (tag < 40) link.flush();
          }
          EXPECT_TRUE(Send(side, link, kCount, kShortLength).done());
          link.flush();
          std::size_t eager_bytes = 0;
          for (std::uint64_t tag = 0; tag < kCount; ++tag) eager_bytes += sends[tag].done() ? length_of(tag) : 0;
          EXPECT_GT(eager_bytes, 256 * kKiB);
          EXPECT_LE(eager_bytes, (256 + 64 + 2 * 20) * kKiB);
          side.barrier();
          for (const Send& send : sends) send.await();
          side.barrier();
          link.flush();
        }
      },
      [&](Side& side) {
        for (int round = 0; round < 2; ++round) {
          side.barrier();
          expect_words(description_of(side.worker()), {"more than WEFT_TAG_UNEXPECTED_LIMIT"});
          Receive(side, exactly(kCount), kShortLength).expect(kCount, kShortLength);
          for (std::uint64_t tag = kCount; tag-- != 0;)
            Receive(side, exactly(tag), 20 * kKiB).expect(tag, length_of(tag));
          side.barrier();
        }
      });
}

TEST_P(EveryPath, KeptActiveMessagesDoNotStopTaggedOnes) {
  set(kDirectFrom);
  set("WEFT_KEEP_LIMIT=0");
  run(
      [](Side& side) {
        const Link link = side.connect();
        side.barrier();
        do {
          link.flush();
        } while (link.fill() != 0);
        for (const std::size_t length : kEveryWay) Send(side, link, length, length).await();
        expect_status(link.try_send(kShort, {}), WEFT_NO_RESOURCE);
      },
      [](Side& side) {
        side.handle(kId, [](const weft_message_t& message) {
          const weft_message_t* kept = nullptr;
          expect_ok(weft_message_keep(&message, &kept));
        });
        side.barrier();
        for (const std::size_t length : kEveryWay) Receive(side, kAnything, length).expect(length, length);
      });
}

TEST_P(EveryPathBetweenProcesses, ATaggedSendThatReportedDoneArrivesThoughItsSenderIsAway) {
  run(
      [](Side& side) {
        const Link link = side.connect();
        for (const std::size_t length : {kShortLength, kFrameLength, kStreamLength}) {
          Send(side, link, tagged(length), length, {.flags = WEFT_MORE}).await();
          side.barrier(kAway);
        }
      },
      [](Side& side) {
        for (const std::size_t length : {kShortLength, kFrameLength, kStreamLength}) {
          await_message(side, kAnything);
          Receive(side, kAnything, length).expect(length, length);
          side.barrier();
        }
      });
}

TEST_P(EveryPathBetweenProcesses, AReceiveTakesOverAnEagerMessageThatIsHalfThere) {
  constexpr std::size_t kLength = 4 * kMiB;  // more than any link holds
  constexpr std::size_t kCapacities[] = {kLength, 1000, kLength - 1000, 0};
  set("WEFT_TAG_EAGER_SIZE=4m");
  set("WEFT_TCP_SOCKET_BUFFER=64k");
  run(
      [&](Side& side) {
        const Link link = side.connect();
        Send(side, link, 1, 0).await();
        for (const std::size_t capacity : kCapacities) {
          link.flush();
          side.barrier();
          side.barrier(kAway);
          const Send send(side, link, capacity, kLength);
          EXPECT_FALSE(send.done());
          side.barrier(kAway);
          side.barrier(kAway);
          send.await();
        }
        Send(side, link, 2, kStreamLength).await();
      },
      [&](Side& side) {
        for (const std::size_t capacity : kCapacities) {
          side.barrier();
          side.barrier(kAway);
          side.barrier(kAway);
          weft_claim_t* claim = nullptr;
          await_message(side, exactly(capacity), &claim);
          std::optional<Receive> receive;
          if (capacity != 0) receive.emplace(side, claim, capacity, 3);
          if (capacity == 0) expect_ok(weft_tag_receive_claimed(side.worker(), claim, nullptr, 0, 0, nullptr));
          side.barrier(kAway);
          if (receive) receive->expect(capacity, kLength);
        }
        Receive(side, exactly(2), kStreamLength).expect(2, kStreamLength);
      });
}

TEST_P(EveryPath, AFlushWaitsForATaggedSendOnlyIfThatHasNoCompletion) {
  run(
      [](Side& side) {
        const Link link = side.connect();
        const Send unmatched(side, link, 1, kCopyLength);
        link.flush();
        side.complete([&](auto* done) { return weft_worker_flush(side.worker(), 0, done); });
        side.barrier();

        Bytes data = pattern(kCopyLength, 2);
        const weft_iov_t piece = {data.data(), data.size(), nullptr};
        const weft_envelope_t envelope = tagged(2);
        expect_status(side.retry([&] { return weft_tag_send(link, &envelope, &piece, 1, 0, nullptr); }),
                      WEFT_IN_PROGRESS);
        Tracker flush;
        flush.track(weft_endpoint_flush(link, 0, &flush));
        side.barrier();
        side.settle();
        EXPECT_FALSE(flush.done() || unmatched.done());
        side.barrier();
        side.await(flush);
        side.barrier();
        unmatched.await();
      },
      [](Side& side) {
        side.barrier();
        EXPECT_TRUE(probe(side, exactly(1)));
        await_message(side, exactly(2));
        side.barrier();
        side.barrier();
        Receive(side, exactly(2), kCopyLength).expect(2, kCopyLength);
        side.barrier();
        Receive(side, exactly(1), kCopyLength).expect(1, kCopyLength);
      });
}

// Through one link, so that each side's data and the frames that it owes share the same room.
TEST_P(EveryPath, PeersThatFloodEachOtherWithTaggedMessagesBothFinish) {
  set(kDirectFrom);
  run_each(2, [](Side& side) {
    constexpr std::uint64_t kCount = 60;
    const auto length_of = [](std::uint64_t number) { return kEveryWay[number % std::size(kEveryWay)]; };
    const std::uint64_t out = side.rank() * kCount;
    const std::uint64_t in = kCount - out;
    const Link link = side.rank() == 0 ? side.connect() : side.hold_reply();
    if (side.rank() == 0) link.send_number(0);

    std::deque<Receive> receives;
    std::deque<Send> sends;
    for (std::uint64_t number = 0; number < kCount; ++number) {
      sends.emplace_back(side, link, out + number, length_of(number));
      receives.emplace_back(side, exactly(in + number, link), length_of(number));
    }
    for (std::uint64_t number = 0; number < kCount; ++number) receives[number].expect(in + number, length_of(number));
    for (const Send& send : sends) send.await();
  });
}

TEST_P(EveryPathBetweenProcesses, TaggedMessagesWakeSleepersOnBothSides) {
  set(kDirectFrom);
  set("WEFT_SPIN_TIME=0s");
  run_each(2, [](Side& side) {
    const Link link = side.connect();
    for (const std::size_t length : kEveryWay) {
      nap(side.rank() * 2ms);
      const Receive receive(side, exactly(length, link), length);
      const Send send(side, link, length, length);
      side.sleep_until([&] { return send.done() && receive.done(); });
      receive.expect(length, length);
    }
  });
}

}  // namespace
}  // namespace weft::test
