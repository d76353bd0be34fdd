// The provider against a peer that does not keep to its protocol: a bare Weft worker.
#include <cstring>
#include <span>
#include <weft/weft.hpp>

#include "node.h"

namespace weft::test {
namespace {

// The provider's formats, as in its endpoint.h and atomic.h.
enum Handler : unsigned { kRequest, kAnswer, kNotice };

struct Request {
  uint64_t key = 1;
  uint64_t address = 0;
  uint16_t count = 1;
  uint16_t type = FI_UINT64;
  uint16_t op = FI_SUM;
  uint8_t fetches = 1;
  uint8_t compares = 0;
  uint64_t operand = 1;
};

struct Answer {
  uint32_t error = 0;
  uint32_t has_gpus = 1;  // so that every atomic comes as a request
  uint64_t old = 7;
};

class Protocol : public Pair {
 protected:
  void SetUp() override {
    Pair::SetUp();
    a = std::make_unique<Node>();
    worker_ = std::make_unique<Worker>(*(context_ = std::make_unique<Context>()));
    Name name = a->name();
    const auto bytes = std::as_bytes(std::span(name));
    endpoint_ = Endpoint(*worker_, {bytes.begin(), bytes.end()});
    const weft::Bytes address = worker_->address(name.size());
    std::memcpy((name = {}).data(), address.data(), address.size());
    MUST(a->insert(name));
    worker_->set_handler(kAnswer, [this](const weft_message_t& message) {
      std::memcpy(&answers_.emplace_back(), message.data, std::min(message.length, sizeof(Answer)));
    });
  }

  void send(unsigned handler, const void* data, size_t length) {
    until([&] { return worker_->progress(), endpoint_.am_short(handler, data, length) == WEFT_OK; });
  }

  Answer ask(const Request& request, size_t length = sizeof(Request)) {
    send(kRequest, &request, length);
    until([&] { return worker_->progress(), !answers_.empty(); });
    return std::exchange(answers_, {}).front();
  }

  // Answers each request so many times, with the first bytes of `answer`.
  void answer_with(const Answer& answer, size_t length, int times = 1) {
    worker_->set_handler(kRequest, [=](const weft_message_t& message) {
      for (int count = 0; count < times; ++count)
        EXPECT_EQ(weft_am_short(message.reply, kAnswer, &answer, length, 0), WEFT_OK);
    });
  }

  // The error of an atomic from the provider.
  int fetch(uint64_t& old) {
    const uint64_t one = 1;
    post([&] {
      worker_->progress();
      return fi_fetch_atomic(a->ep, &one, 1, nullptr, &old, nullptr, 0, 0, 1, FI_UINT64, FI_MAX, nullptr);
    });
    std::optional<Entry> entry;
    until([&] { return worker_->progress(), (entry = a->poll()).has_value(); });
    return entry ? entry->err : -1;
  }

 private:
  std::vector<Answer> answers_;
  std::unique_ptr<Context> context_;
  std::unique_ptr<Worker> worker_;
  Endpoint endpoint_;
};

TEST_P(Protocol, AMalformedRequestIsAnsweredAndChangesNothing) {
  uint64_t word = 5;
  const Owned<fid_mr> region = a->expose(&word, 8, 1);
  for (const size_t length : {0, 23, 24, 31}) EXPECT_EQ(ask({}, length).error, uint32_t{FI_EINVAL}) << length;
  for (const Request& request : {Request{.count = 2}, {.type = 999}, {.op = 999}, {.compares = 1}}) {
    EXPECT_EQ(ask(request).error, uint32_t{FI_EINVAL});
  }
  EXPECT_EQ(ask({.count = 1025, .op = FI_ATOMIC_READ}, 24).error, uint32_t{FI_EINVAL});
  EXPECT_EQ(ask({}).old, 5U);
  EXPECT_EQ(word, 6U);
}

TEST_P(Protocol, AMalformedAnswerFailsOnlyItsAtomic) {
  uint64_t old = 0;
  for (const size_t length : {0, 7, 8, 15}) {
    answer_with({}, length);
    EXPECT_EQ(fetch(old), FI_EIO) << length;
  }
  answer_with({.error = FI_ENOMEM}, sizeof(Answer));
  EXPECT_EQ(fetch(old), FI_EIO);
  EXPECT_EQ(old, 0U);
  answer_with({}, sizeof(Answer));
  EXPECT_EQ(fetch(old), 0);
  EXPECT_EQ(old, 7U);
}

TEST_P(Protocol, AnAnswerThatWasNotAskedForAndAMalformedNoticeAreDropped) {
  uint64_t old = 0;
  const Answer answer;
  answer_with(answer, sizeof answer, 2);
  EXPECT_EQ(fetch(old), 0);
  send(kAnswer, &answer, sizeof answer);
  send(kNotice, "x", 1);
  EXPECT_EQ(ask({}).error, uint32_t{FI_EACCES});  // so the others have been handled
  EXPECT_FALSE(a->poll());
}

TEST_P(Protocol, APeerThatTakesNoAtomicsFailsThem) {
  uint64_t old = 0;
  EXPECT_EQ(fetch(old), FI_EIO);
}

OVER_EACH_TRANSPORT(Protocol);

}  // namespace
}  // namespace weft::test
