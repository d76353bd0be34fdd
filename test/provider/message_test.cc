// Messages, tagged or not: matching, completion entries and levels, peeking, canceling and multi-receive.
#include <thread>

#include "node.h"

namespace weft::test {
namespace {

class Messages : public Pair {
 protected:
  void send(const Bytes& data, uint64_t tag, uint64_t flags = FI_COMPLETION) {
    const iovec piece = {const_cast<unsigned char*>(data.data()), data.size()};
    const fi_msg_tagged message = {
        .msg_iov = &piece, .iov_count = 1, .tag = tag, .context = context(tag), .data = ~tag};
    post([&] { return fi_tsendmsg(a->ep, &message, flags); });
  }
  void receive(Bytes& buffer, uint64_t tag, uint64_t ignore = 0, fi_addr_t source = FI_ADDR_UNSPEC) {
    MUST(fi_trecv(b->ep, buffer.data(), buffer.size(), nullptr, source, tag, ignore, &buffer));
  }
  ssize_t probe(uint64_t tag, uint64_t flags, void* owner, Bytes* buffer = nullptr) {
    const iovec piece = buffer != nullptr ? iovec{buffer->data(), buffer->size()} : iovec{};
    const fi_msg_tagged message = {
        .msg_iov = &piece, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .tag = tag, .context = owner};
    return fi_trecvmsg(b->ep, &message, flags | FI_COMPLETION);
  }
  void receive_many(Bytes& buffer, size_t min_room) {
    MUST(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_room, sizeof min_room));
    const iovec piece = {buffer.data(), buffer.size()};
    const fi_msg message = {.msg_iov = &piece, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .context = &buffer};
    MUST(fi_recvmsg(b->ep, &message, FI_MULTI_RECV));
  }
  void inject(const Bytes& data) {
    post([&] { return fi_inject(a->ep, data.data(), data.size(), 0); });
  }
};

TEST_P(Messages, OfEverySizeArriveWholeWithTheirEntries) {
  open();
  for (const size_t size : {size_t{0}, size_t{1}, size_t{128}, size_t{129}, size_t{8193}, size_t{70000}, kLong}) {
    const Bytes data = pattern(size, 1);
    Bytes buffer(size + 1);
    const uint64_t tag = 0x8000000000000000 | size;
    receive(buffer, tag);
    send(data, tag, FI_REMOTE_CQ_DATA);
    const Entry received = next_good(*b);
    EXPECT_EQ(
        std::tuple(received.op_context, received.flags, received.len, received.tag, received.data, received.source),
        std::tuple(&buffer, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, size, tag, ~tag, 0));
    buffer.pop_back();
    EXPECT_TRUE(buffer == data) << size;
    const Entry sent = next_good(*a);
    EXPECT_EQ(std::pair(sent.op_context, sent.flags), std::pair(context(tag), uint64_t{FI_TAGGED | FI_SEND}));
  }
}

TEST_P(Messages, GoByEveryCallAndTaggedOnesNeverMeetUntaggedOnes) {
  open();
  std::array<char, 4> text = {'a', 'b', 'c', 'd'};
  const std::array<iovec, 2> halves = {{{text.data(), 1}, {&text[1], 3}}};
  const fi_msg message = {.msg_iov = halves.data(), .iov_count = 2, .data = 9};
  post([&] { return fi_tsend(a->ep, "abcd", 4, nullptr, 0, 0, nullptr); });
  post([&] { return fi_tsendv(a->ep, halves.data(), nullptr, 2, 0, 0, nullptr); });
  post([&] { return fi_tinject(a->ep, "abcd", 4, 0, 0); });
  post([&] { return fi_tsenddata(a->ep, "abcd", 4, nullptr, 7, 0, 0, nullptr); });
  post([&] { return fi_tinjectdata(a->ep, "abcd", 4, 8, 0, 0); });
  post([&] { return fi_send(a->ep, "abcd", 4, nullptr, 0, nullptr); });
  post([&] { return fi_sendv(a->ep, halves.data(), nullptr, 2, 0, nullptr); });
  post([&] { return fi_inject(a->ep, "abcd", 4, 0); });
  post([&] { return fi_senddata(a->ep, "abcd", 4, nullptr, 5, 0, nullptr); });
  post([&] { return fi_injectdata(a->ep, "abcd", 4, 6, 0); });
  post([&] { return fi_sendmsg(a->ep, &message, FI_REMOTE_CQ_DATA); });

  const auto expect = [&](uint64_t kind, uint64_t data) {
    std::array<char, 4> buffer{};
    const std::array<iovec, 2> pieces = {{{buffer.data(), 3}, {&buffer[3], 1}}};
    MUST(kind == FI_MSG ? fi_recvv(b->ep, pieces.data(), nullptr, 2, FI_ADDR_UNSPEC, nullptr)
                        : fi_trecvv(b->ep, pieces.data(), nullptr, 2, FI_ADDR_UNSPEC, 0, 0, nullptr));
    const Entry entry = next_good(*b);
    EXPECT_EQ(std::tuple(entry.flags, entry.data, buffer),
              std::tuple(kind | FI_RECV | (data != 0 ? FI_REMOTE_CQ_DATA : 0), data, text));
  };
  for (const uint64_t data : {0, 0, 0, 5, 6, 9}) expect(FI_MSG, data);
  for (const uint64_t data : {0, 0, 0, 7, 8}) expect(FI_TAGGED, data);
  for (int reported = 0; reported < 7; ++reported) next_good(*a);
  EXPECT_TRUE(stays_quiet(*a)) << "an inject was reported";
}

TEST_P(Messages, AreMatchedByMaskAndBySource) {
  open();
  const Node third;
  const fi_addr_t from_third = b->insert(third.name());
  Bytes directed(1);
  Bytes masked(1);
  receive(directed, 0x15, 0, from_third);
  receive(masked, 0x1f, 0x0f);
  send({1}, 0x25);
  send({2}, 0x15);
  EXPECT_EQ(next_good(*b).op_context, &masked);
  const fi_addr_t to_b = third.insert(b->name());
  post([&] { return fi_tinject(third.ep, "\3", 1, to_b, 0x15); });
  EXPECT_EQ(next_good(*b).source, from_third);
  EXPECT_EQ(std::pair(directed, masked), std::pair(Bytes{3}, Bytes{2}));
}

TEST_P(Messages, ComeFromAnySourceUnlessDirectedReceivesWereAskedFor) {
  open({.caps = FI_TAGGED});
  Bytes buffer(1);
  receive(buffer, 1, 0, 12345);
  send({1}, 1);
  EXPECT_EQ(next_good(*b).source, FI_ADDR_NOTAVAIL);
}

TEST_P(Messages, ThatAreTooLongAreTruncatedAndTheNextIsWhole) {
  open();
  for (const size_t size : {size_t{100}, size_t{20000}, kLong}) {
    const Bytes data = pattern(size, 2);
    Bytes small(size / 2);
    Bytes whole(size);
    send(data, 1);
    send(data, 1);
    receive(small, 1);
    const Entry cut = next(*b);
    EXPECT_EQ(std::tuple(cut.err, cut.op_context, cut.len, cut.olen, cut.tag),
              std::tuple(FI_ETRUNC, &small, size / 2, size - size / 2, 1));
    EXPECT_TRUE(small == pattern(size / 2, 2));
    receive(whole, 1);
    next_good(*b);
    EXPECT_TRUE(whole == data);
    next_good(*a);
    next_good(*a);
  }
}

TEST_P(Messages, ThatAreInjectedLeaveTheBufferFreeThoughNobodyReceives) {
  open();
  const size_t size = a->info->tx_attr->inject_size;
  constexpr unsigned kCount = 3000;  // more than Weft keeps for a receiver
  Bytes buffer(size + 1);
  EXPECT_EQ(fi_tinject(a->ep, buffer.data(), size + 1, 0, 0), -FI_EMSGSIZE);
  buffer.resize(size);
  for (unsigned index = 0; index < kCount; ++index) {
    std::fill(buffer.begin(), buffer.end(), index);
    post([&] { return fi_tinject(a->ep, buffer.data(), size, 0, index); });
  }
  for (unsigned index = kCount; index-- > 0;) {
    receive(buffer, index);
    next_good(*b);
    ASSERT_TRUE(buffer == Bytes(size, index)) << index;
  }
}

TEST_P(Messages, ThatAreInjectedArriveThoughTheirSenderClosesAtOnce) {
  open();
  constexpr unsigned kCount = 20;  // more than the first credit
  Bytes buffer(a->info->tx_attr->inject_size);
  for (unsigned index = 0; index < kCount; ++index) {
    const Bytes data = pattern(buffer.size(), index);
    post([&] { return fi_tinject(a->ep, data.data(), data.size(), 0, index); });
  }
  const std::jthread closing([sender = std::move(a->endpoint)]() mutable { sender.reset(); });
  for (unsigned index = 0; index < kCount; ++index) {
    receive(buffer, index);
    std::optional<Entry> entry;
    for (const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5); !entry; entry = b->poll()) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline) << index;
    }
    ASSERT_EQ(entry->err, 0) << entry->text;
    ASSERT_TRUE(buffer == pattern(buffer.size(), index)) << index;
  }
}

TEST_P(Messages, AreReceivedByTheirSourceAfterItHasGone) {
  open();
  send({7}, 1, FI_DELIVERY_COMPLETE);
  next_good(*a);
  a.reset();
  Bytes buffer(1);
  receive(buffer, 1, 0, 0);
  next_good(*b);
  EXPECT_EQ(buffer, Bytes{7});
  receive(buffer, 1, 0, 0);
  EXPECT_NE(next(*b).err, 0);
}

TEST_P(Messages, AreDeliveredWithNoReceiveAndConfirmedByAReceiverThatLeaves) {
  open();
  const Bytes data = pattern(20000, 1);
  send(data, 1, FI_DELIVERY_COMPLETE);
  EXPECT_EQ(next_good(*a).op_context, context(1));
  Bytes buffer(1);
  const Bytes last = {7};
  receive(buffer, 2);
  send(last, 2, FI_DELIVERY_COMPLETE);
  next_good(*b);
  b.reset();
  EXPECT_EQ(next_good(*a).op_context, context(2));
}

TEST_P(Messages, MeetBackPressureAndKeepTheirOrder) {
  open();
  uint64_t sent = 0;
  ssize_t result = 0;
  while (sent < 5'000'000 && (result = fi_inject(a->ep, Bytes(128).data(), 128, 0)) == 0) ++sent;
  ASSERT_EQ(result, -FI_EAGAIN);
  inject({7});
  Bytes buffer(128);
  for (uint64_t index = 0; index <= sent; ++index) {
    MUST(fi_recv(b->ep, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, nullptr));
    ASSERT_EQ(next_good(*b).len, index < sent ? 128U : 1U);
  }
}

TEST_P(Messages, CompleteNoSoonerThanTheLevelThatWasAskedFor) {
  open();
  const Bytes unmatched = pattern(kLong, 0);
  send(unmatched, 9);
  const Bytes data = {1};
  for (const uint64_t level : {FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE}) {
    send(data, 1, level);
    for (int poll = 0; poll < 1000; ++poll) ASSERT_FALSE(a->poll()) << "the receiver has not progressed";
    EXPECT_EQ(next_good(*a).op_context, context(1));
  }
  send(data, 2, FI_MATCH_COMPLETE);
  EXPECT_TRUE(stays_quiet(*a));
  Bytes buffer(1);
  receive(buffer, 2);
  EXPECT_EQ(next_good(*a).op_context, context(2));
  a.reset();  // before its buffers
}

TEST_P(Messages, AreAllCountedButReportedOnlyOnRequestWhereTheBindingIsSelective) {
  open({.bind_flags = FI_SELECTIVE_COMPLETION, .counted = true});
  std::vector<Bytes> buffers(4, Bytes(1));
  for (uint64_t tag = 0; tag < 4; ++tag) receive(buffers[tag], tag);
  send({1}, 0, 0);
  send({1}, 1, FI_COMPLETION);
  post([&] { return fi_tinject(a->ep, "x", 1, 0, 2); });
  post([&] { return fi_tinject(a->ep, "xx", 2, 0, 3); });
  EXPECT_EQ(next(*b).err, FI_ETRUNC);
  EXPECT_EQ(next_good(*a).op_context, context(1));
  EXPECT_TRUE(stays_quiet(*a));
  EXPECT_EQ(fi_cntr_read(a->counters[Node::kSends].get()), 4U);
  EXPECT_EQ(fi_cntr_read(b->counters[Node::kReceives].get()), 3U);
  EXPECT_EQ(fi_cntr_readerr(b->counters[Node::kReceives].get()), 1U);
}

TEST_P(Messages, AreReportedInEachFormat) {
  for (const auto& [format, size] : {std::pair{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
                                     {FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
                                     {FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)}}) {
    open({.format = format});
    for (uint64_t tag = 1; tag <= 3; ++tag) send({1}, tag);
    std::array<void*, 32> words{};
    ASSERT_EQ(fi_cq_read(a->cq.get(), words.data(), 2), 2);
    EXPECT_EQ(words[size / 8], context(2));
    EXPECT_EQ(words[2 * size / 8], nullptr);
  }
}

TEST_P(Messages, CanBePeekedAtClaimedAndDiscarded) {
  open();
  fi_context claim{};
  MUST(probe(1, FI_PEEK, &claim));
  EXPECT_EQ(next(*b).err, FI_ENOMSG);
  const std::array<Bytes, 4> data = {pattern(kLong, 1), pattern(2, 2), pattern(3, 3), pattern(4, 4)};
  for (const Bytes& message : data) send(message, 1, FI_REMOTE_CQ_DATA);
  send({}, 2);
  until([&] { return probe(2, FI_PEEK, nullptr) == 0 && next(*b).err == 0; });

  const auto length_after = [&](uint64_t flags, Bytes* buffer = nullptr) {
    MUST(probe(1, flags, &claim, buffer));
    return next_good(*b).len;
  };
  Bytes buffer(kLong);
  EXPECT_EQ(length_after(FI_PEEK), kLong);
  EXPECT_EQ(length_after(FI_PEEK | FI_CLAIM), kLong);
  EXPECT_EQ(length_after(FI_PEEK | FI_DISCARD), 2U);
  EXPECT_EQ(length_after(FI_CLAIM, &buffer), kLong);
  EXPECT_TRUE(buffer == data[0]);
  EXPECT_EQ(probe(1, FI_CLAIM, &claim, &buffer), -FI_EINVAL);
  EXPECT_EQ(length_after(FI_PEEK | FI_CLAIM), 3U);
  length_after(FI_CLAIM | FI_DISCARD);
  EXPECT_EQ(length_after(0, &buffer), 4U);
  EXPECT_EQ(probe(1, FI_PEEK | FI_CLAIM, nullptr), -FI_EINVAL);
}

TEST_P(Messages, PassOverAReceiveThatWasCanceled) {
  open();
  Bytes first(1);
  Bytes second(1);
  receive(first, 1);
  receive(second, 1);
  MUST(fi_cancel(&b->ep->fid, &first));
  const Entry canceled = next(*b);
  EXPECT_EQ(std::pair(canceled.err, canceled.op_context), std::pair(FI_ECANCELED, static_cast<void*>(&first)));
  send({5}, 1);
  EXPECT_EQ(next_good(*b).op_context, &second);
  MUST(fi_cancel(&b->ep->fid, &second));
  EXPECT_TRUE(stays_quiet(*b));
}

TEST_P(Messages, FillMultiReceiveBuffersInTurnAndThenThePlainReceiveBehindThem) {
  open();
  Bytes first(1000);
  Bytes second(1000);
  Bytes plain(300);
  inject(pattern(201, 0));  // before any buffer
  receive_many(first, 300);
  receive_many(second, 300);
  MUST(fi_recv(b->ep, plain.data(), plain.size(), nullptr, 0, &plain));
  for (unsigned index = 1; index < 9; ++index) inject(pattern(201, index));

  for (unsigned index = 0; index < 8; ++index) {
    Bytes& buffer = index < 4 ? first : second;
    unsigned char* place = &buffer[index % 4 * 208];
    const Entry entry = next_good(*b);
    EXPECT_EQ(std::tuple(entry.op_context, entry.buf, entry.len, entry.flags),
              std::tuple(&buffer, place, 201, FI_MSG | FI_RECV | (index % 4 == 3 ? FI_MULTI_RECV : 0)));
    EXPECT_EQ(Bytes(place, place + 201), pattern(201, index));
  }
  EXPECT_EQ(next_good(*b).op_context, &plain);
}

TEST_P(Messages, ReleaseAMultiReceiveBufferWhenOneIsTruncatedOrItIsCanceled) {
  open();
  std::vector<Bytes> buffers(4, Bytes(100));
  for (Bytes& buffer : buffers) receive_many(buffer, 1);
  const auto expect_release = [&](int error, Bytes& buffer) {
    const Entry entry = next(*b);
    EXPECT_EQ(std::tuple(entry.err, entry.op_context, entry.flags & FI_MULTI_RECV),
              std::tuple(error, &buffer, FI_MULTI_RECV));
  };
  inject(Bytes(101));
  expect_release(FI_ETRUNC, buffers[0]);
  for (const size_t index : {2, 1}) {
    MUST(fi_cancel(&b->ep->fid, &buffers[index]));
    expect_release(FI_ECANCELED, buffers[index]);
  }
  inject(Bytes(100));
  expect_release(0, buffers[3]);
}

TEST_P(Messages, ReleaseAMultiReceiveBufferThatIsCanceledAfterOneHasMatched) {
  open();
  inject({1});
  EXPECT_TRUE(stays_quiet(*b));
  Bytes buffer(100);
  receive_many(buffer, 1);
  MUST(fi_cancel(&b->ep->fid, &buffer));
  EXPECT_EQ(next_good(*b).flags & FI_MULTI_RECV, FI_MULTI_RECV);
}

OVER_EACH_TRANSPORT(Messages);

}  // namespace
}  // namespace weft::test
