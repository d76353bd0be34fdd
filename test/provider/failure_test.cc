// Addresses that lead nowhere, peers that die, and endpoints that are closed in mid-flight.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "node.h"

namespace weft::test {
namespace {

// An endpoint in another process, which progresses until it has one message and then stops listening.
class Victim {
 public:
  Victim() {
    MUST(pipe(pipe_.data()));
    process_ = fork();
    if (process_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const Node node;
    MUST(write(pipe_[1], node.name().data(), sizeof(Name)) - sizeof(Name));
    MUST(fi_recv(node.ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
    while (!node.poll()) continue;
    MUST(write(pipe_[1], Name().data(), sizeof(Name)) - sizeof(Name));
    for (;;) pause();
  }
  ~Victim() {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
    for (const int end : pipe_) close(end);
  }

  // Its name, and later a sign that it has stopped.
  Name hear() {
    Name name{};
    MUST(read(pipe_[0], name.data(), name.size()) - sizeof(Name));
    return name;
  }

 private:
  std::array<int, 2> pipe_{};
  pid_t process_;
};

class Failures : public Pair {
 protected:
  // Starts one operation of each kind that needs the peer, with the contexts 1 to 6.
  void start_each_kind(fi_addr_t peer) {
    post([&] { return fi_tsend(a->ep, buffer_.data(), kLong, nullptr, peer, 1, context(1)); });
    post([&] { return fi_trecv(a->ep, &word_, 8, nullptr, peer, 1, 0, context(2)); });
    post([&] { return fi_write(a->ep, &word_, 8, nullptr, peer, 0, 1, context(3)); });
    for (const auto& step : {std::pair{FI_SUM, 5}, {FI_MAX, 6}}) {
      post([&] {
        return fi_fetch_atomic(a->ep, &word_, 1, nullptr, &word_, nullptr, peer, 0, 1, FI_UINT64, step.first,
                               context(step.second));
      });
    }
    post([&] { return fi_read(a->ep, &word_, 8, nullptr, peer, 0, 1, context(4)); });
  }

  std::set<int> errors_of_each_kind() {
    std::set<void*> contexts;
    std::set<int> errors;
    for (int count = 0; count < 6; ++count) {
      const Entry entry = next(*a);
      contexts.insert(entry.op_context);
      errors.insert(entry.err);
    }
    EXPECT_EQ(contexts.size(), 6U);
    return errors;
  }

  void expect_that_b_is_reached() {
    MUST(fi_recv(b->ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
    post([&] { return fi_inject(a->ep, nullptr, 0, 0); });
    next_good(*b);
  }

 private:
  Bytes buffer_ = Bytes(kLong);
  uint64_t word_ = 0;
};

TEST_P(Failures, AnAddressThatWasNeverInsertedGivesErrorEntries) {
  open({.bind_flags = FI_SELECTIVE_COMPLETION}, {});
  for (const fi_addr_t peer : {fi_addr_t{1}, fi_addr_t{1} << 60}) {
    start_each_kind(peer);
    EXPECT_THAT(errors_of_each_kind(), testing::ElementsAre(FI_EADDRNOTAVAIL));
  }
  MUST(fi_tinject(a->ep, "x", 1, FI_ADDR_UNSPEC, 0));
  EXPECT_THAT(next(*a).text, testing::HasSubstr("not in the address vector"));
  expect_that_b_is_reached();
}

TEST_P(Failures, AnErrorsTextFitsTheCallersBufferOrComesInTheProviders) {
  open();
  for (int count = 0; count < 2; ++count) MUST(fi_inject(a->ep, "x", 1, 7));
  MUST(fi_inject(a->ep, "x", 1, 777));
  std::array<char, 6> small = {'x', 'x', 'x', 'x', 'x', 'x'};
  fi_cq_err_entry entry = {.err_data = small.data(), .err_data_size = 5};
  ASSERT_EQ(fi_cq_readerr(a->cq.get(), &entry, 0), 1);
  EXPECT_THAT(small, testing::ElementsAre('a', 'd', 'd', 'r', 0, 'x'));
  entry = {};
  ASSERT_EQ(fi_cq_readerr(a->cq.get(), &entry, 0), 1);
  EXPECT_STREQ(fi_cq_strerror(a->cq.get(), entry.prov_errno, entry.err_data, nullptr, 0),
               "address 7 is not in the address vector");
  EXPECT_EQ(fi_cq_strerror(a->cq.get(), entry.prov_errno, entry.err_data, small.data(), 4), small.data());
  EXPECT_STREQ(small.data(), "add");
  ASSERT_EQ(fi_cq_readerr(a->cq.get(), &entry, 0), 1);  // with what the last call left in it
  EXPECT_STREQ(static_cast<const char*>(entry.err_data), "address 777 is not in the address vector");
  EXPECT_EQ(fi_cq_readerr(a->cq.get(), &entry, 0), -FI_EAGAIN);
}

TEST_P(Failures, AKilledPeerFailsWhatIsUnderWayAndWhatComesLaterButNoOtherPeer) {
  std::optional<Victim> victim(std::in_place);
  open();
  const fi_addr_t peer = a->insert(victim->hear());
  post([&] { return fi_inject(a->ep, nullptr, 0, peer); });
  victim->hear();
  start_each_kind(peer);
  EXPECT_TRUE(stays_quiet(*a));

  testing::internal::CaptureStderr();
  victim.reset();
  EXPECT_THAT(errors_of_each_kind(), testing::ElementsAre(FI_ECONNRESET));
  start_each_kind(peer);
  EXPECT_FALSE(errors_of_each_kind().contains(0));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("weft: lost a peer: "));
  expect_that_b_is_reached();
}

TEST_P(Failures, RemovingAnAddressEndsWhatIsUnderWayAndItsIndexServesTheNextPeer) {
  open();
  const Node absent;
  fi_addr_t peer = a->insert(absent.name());
  start_each_kind(peer);
  MUST(fi_av_remove(a->av.get(), &peer, 1, 0));
  ASSERT_EQ(a->insert(b->name()), peer);
  uint64_t word = 0;
  const Owned<fid_mr> region = b->expose(&word, 8, 1);
  EXPECT_THAT(errors_of_each_kind(), testing::ElementsAre(FI_ECANCELED));
  post([&] { return fi_write(a->ep, "\7", 1, nullptr, peer, 0, 1, nullptr); });
  next_good(*a);
  EXPECT_EQ(word, 7U);
}

TEST_P(Failures, AMessageLongerThanMaxMsgSizeGivesAnErrorEntry) {
  open();
  post([&] { return fi_send(a->ep, "x", a->info->ep_attr->max_msg_size + 1, nullptr, 0, nullptr); });
  const Entry entry = next(*a);
  EXPECT_EQ(entry.err, FI_EMSGSIZE);
  EXPECT_THAT(entry.text, testing::HasSubstr("longer than the address space"));
  expect_that_b_is_reached();
}

TEST_P(Failures, ClosingAnEndpointDropsItsOperationsWithoutATrace) {
  open({.counted = true});
  start_each_kind(0);
  Bytes buffer(100);
  const iovec piece = {buffer.data(), buffer.size()};
  const fi_msg many = {.msg_iov = &piece, .iov_count = 1, .addr = FI_ADDR_UNSPEC};
  for (int count = 0; count < 2; ++count) MUST(fi_recvmsg(a->ep, &many, FI_MULTI_RECV));
  a->endpoint.reset();
  EXPECT_FALSE(a->poll());
  for (const Owned<fid_cntr>& counter : a->counters) EXPECT_EQ(fi_cntr_readerr(counter.get()), 0U);
}

TEST_P(Failures, AnswersThatWaitForAnInitiatorThatHasGoneHoldUpNoOther) {
  constexpr size_t kWords = 1024;
  open();
  std::vector<uint64_t> words(kWords, 7);
  std::vector<uint64_t> old(kWords);
  const Owned<fid_mr> region = b->expose(words.data(), 8 * kWords, 1);
  const auto read = [&] {
    return fi_fetch_atomic(a->ep, nullptr, kWords, nullptr, old.data(), nullptr, 0, 0, 1, FI_UINT64, FI_ATOMIC_READ,
                           nullptr);
  };
  post(read);
  next_good(*a);
  // Far more than the credit for answers, which a never takes.
  for (int count = 0; count < 500 && read() == 0; ++count) b->progress();
  a = std::make_unique<Node>();
  MUST(a->insert(b->name()));
  old.assign(kWords, 0);
  post(read);
  next_good(*a);
  EXPECT_EQ(old, words);
  EXPECT_TRUE(stays_quiet(*b));
}

OVER_EACH_TRANSPORT(Failures);

class Removal : public Pair {};

// At one of the steps, Weft has sent all of the write and has yet to say so.
TEST_P(Removal, CancelsAWriteAtAnyStepThoughItsIndexIsInUseAgain) {
  Bytes data(1 << 20);
  Bytes target(data.size());
  std::set<std::string> reasons;
  bool is_done = false;
  for (int steps = 1; !is_done; ++steps) {
    setenv("WEFT_EMULATE", "y", 1);
    open();
    unsetenv("WEFT_EMULATE");
    const Owned<fid_mr> region = b->expose(target.data(), target.size(), 1);
    const auto write = [&](size_t length) {
      post([&] { return fi_write(a->ep, data.data(), length, nullptr, 0, 0, 1, context(length)); });
    };
    write(1);
    next_good(*a);
    write(data.size());
    for (int step = 0; step < steps && !is_done; ++step) {
      b->progress();
      is_done = a->poll().has_value();
    }
    if (is_done) break;

    fi_addr_t peer = 0;
    MUST(fi_av_remove(a->av.get(), &peer, 1, 0));
    MUST(a->insert(b->name()));
    write(1);
    for (const Entry& entry : {next(*a), next(*a)}) {
      EXPECT_EQ(entry.err, entry.op_context == context(1) ? 0 : FI_ECANCELED) << "after " << steps << " steps";
      reasons.insert(entry.text);
    }
  }
  EXPECT_THAT(reasons, testing::Contains("the way to the peer was closed"));
}

// Over tcp, the kernel would decide how far a step goes.
INSTANTIATE_TEST_SUITE_P(Over, Removal, testing::Values("shm"), [](const auto& test) { return test.param; });

}  // namespace
}  // namespace weft::test
