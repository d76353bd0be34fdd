// Datagrams that are stray, stale, lost, repeated or late.
//
// The formats are written out here, apart from the library's own, so that a change to them shows.
#include <infiniband/verbs.h>

#include <cstdlib>

#include "support/harness.h"
#include "verbs/faults.h"

namespace weft::test {
namespace {

// What a process sends through its own device, recorded so that it can be sent again: as it was, or spoilt.
class Recorder {
 public:
  Recorder() {
    faults().on_request = [this](ibv_qp* pair, const ibv_send_wr& request) { record(pair, request); };
  }

  struct Datagram {
    ibv_qp* pair;
    ibv_send_wr request;
    Bytes bytes;
  };

  std::vector<Datagram> stop() {
    faults().stop_watching();
    return std::move(datagrams_);
  }

 private:
  void record(ibv_qp* pair, const ibv_send_wr& request) {
    if (pair->qp_type != IBV_QPT_UD) return;
    const auto* first = reinterpret_cast<const std::uint8_t*>(request.sg_list->addr);  // NOLINT(*-no-int-to-ptr)
    datagrams_.push_back({pair, request, Bytes(first, first + request.sg_list->length)});
  }

  std::vector<Datagram> datagrams_;
};

// A queue pair of the test's own, beside the worker's, which sends to where that has sent.
class Stranger {
 public:
  explicit Stranger(const Recorder::Datagram& model) : request_(model.request) {
    ibv_qp_attr attributes = {};
    ibv_qp_init_attr shape = {};
    expect_system(ibv_query_qp(model.pair, &attributes, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY, &shape) == 0);
    queue_ = shape.send_cq = shape.recv_cq = ibv_create_cq(model.pair->context, 2, nullptr, nullptr, 0);
    shape.cap = {1, 1, 1, 1, 0};
    pair_ = ibv_create_qp(model.pair->pd, &shape);
    region_ = ibv_reg_mr_iova2(model.pair->pd, buffer_.data(), buffer_.size(),
                               reinterpret_cast<std::uintptr_t>(buffer_.data()), 0);
    expect_system(pair_ != nullptr && region_ != nullptr);
    for (const auto& [state, mask] :
         {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
          {IBV_QPS_RTR, 0},
          {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
      attributes.qp_state = state;
      expect_system(ibv_modify_qp(pair_, &attributes, IBV_QP_STATE | mask) == 0);
    }
  }
  Stranger(const Stranger&) = delete;
  Stranger& operator=(const Stranger&) = delete;
  ~Stranger() {
    ibv_destroy_qp(pair_);
    ibv_destroy_cq(queue_);
    ibv_dereg_mr(region_);
  }

  void send(View bytes) {
    overwrite(buffer_, bytes);
    ibv_sge piece = {reinterpret_cast<std::uintptr_t>(buffer_.data()), std::uint32_t(bytes.size()), region_->lkey};
    request_.next = nullptr;
    request_.sg_list = &piece;
    request_.num_sge = bytes.empty() ? 0 : 1;
    request_.send_flags = IBV_SEND_SIGNALED;
    ibv_send_wr* refused = nullptr;
    expect_system(ibv_post_send(pair_, &request_, &refused) == 0);
    ibv_wc completion = {};
    while (ibv_poll_cq(queue_, 1, &completion) == 0) nap(10us);
    EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
    nap(200us);  // or most would be dropped for want of a buffer, unread
  }

 private:
  ibv_send_wr request_;
  Bytes buffer_ = Bytes(4 * kKiB);
  ibv_cq* queue_;
  ibv_qp* pair_;
  ibv_mr* region_;
};

constexpr std::size_t kHeaderLength = 20;
constexpr std::size_t kKindOffset = 19;
constexpr std::size_t kVersionOffset = kHeaderLength;
constexpr std::size_t kTokenOffset = kHeaderLength + 32;
constexpr std::size_t kPathOffset = kHeaderLength + 49;

TEST_P(Verbs, StrayAndStaleDatagramsAreDropped) {
  run(
      [](Side& sender) {
        Recorder recorder;
        const Link old = sender.connect();
        for (std::uint64_t number = 0; number < 5; ++number) {
          old.send_number(number);
          old.flush();
        }
        old.close();
        sender.settle();
        const std::vector<Recorder::Datagram> recorded = recorder.stop();
        const Link link = sender.connect();  // in the same place as the old one
        link.send_number(5);
        link.flush();

        Stranger stranger(recorded.at(0));
        for (const Recorder::Datagram& datagram : recorded) stranger.send(datagram.bytes);
        const Bytes& hello = recorded[0].bytes;
        for (std::size_t length = 0; length < hello.size(); ++length) stranger.send(View(hello).first(length));
        for (unsigned kind = 0; kind < 256; ++kind) {
          Bytes junk = pattern(kHeaderLength + std::size_t{3} * kind, kind);
          overwrite(junk, Bytes(4));  // the place of a link that is there
          junk[kKindOffset] = kind;
          stranger.send(junk);
        }
        link.send_number(6);
        link.flush();
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.receive_numbers(7);
        receiver.settle();
        EXPECT_EQ(receiver.unread(), 0U);
        EXPECT_EQ(logged_text(), "");
      });
}

// Spoils each hello on its way out.
void expect_hello_to_fail(Side& caller, std::size_t offset, weft_status_t status, Words words) {
  faults().on_request = [=](ibv_qp*, const ibv_send_wr& request) {
    reinterpret_cast<std::uint8_t*>(request.sg_list->addr)[offset] ^= 8;  // NOLINT(performance-no-int-to-ptr)
  };
  caller.connect().send_number(0);
  const Failure failure = caller.next_failure();
  faults().stop_watching();
  expect_status(failure.status, status);
  expect_words(failure.message, words);
}

TEST_P(Verbs, AHelloOfAnotherVersionIsRefusedNamingBothAndOneWithoutTheTokenIsNotAnswered) {
  expect_deaths();
  run(
      [](Side& caller) {
        expect_hello_to_fail(caller, kVersionOffset, WEFT_ERR_VERSION, {"version 9", "version 1"});
        expect_hello_to_fail(caller, kTokenOffset, WEFT_ERR_UNREACHABLE,
                             {"requests to connect", "WEFT_CONNECT_TIMEOUT"});
      },
      [](Side& called) { called.handle(kId, [](const weft_message_t&) { fail("it came through"); }); });
}

TEST_P(Verbs, AHelloWhosePathMakesNoSenseIsRefusedAndASoundCopyIsThenWelcomed) {
  set_for(1, "WEFT_LOG_LEVEL=info");
  run(
      [](Side& caller) {
        faults().on_request = [](ibv_qp*, const ibv_send_wr& request) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          reinterpret_cast<std::uint8_t*>(request.sg_list->addr)[kPathOffset] |= 3;  // no fabric has this number
        };
        const Link link = caller.connect();
        link.send_number(0);
        caller.barrier();
        faults().stop_watching();
        link.flush();
      },
      [](Side& called) {
        called.listen();
        called.until([] { return logged_text().find("no sense") != std::string::npos; });
        called.barrier();
        called.receive_numbers(1);
      });
}

void in_guest(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are this file's own
  ASSERT_EQ(std::system(("guest " + command).c_str()), 0) << command;
}

TEST_P(Ud, InTheGuestMessagesArriveOnceAndInOrderThroughLossDuplicatesAndReorderingWhileEndpointsComeAndGo) {
  constexpr std::uint64_t kEndpoints = 12;
  constexpr std::uint64_t kMessages = 25;
  const auto contents = [](std::uint64_t number) { return pattern(number % 5 == 0 ? 20 * kKiB : 8 + number, number); };
  in_guest("add --network 9 lossy0 lossy1");
  in_guest("netem loss 20% duplicate 10% delay 2ms reorder 25%");
  set_for(0, "WEFT_NET_DEVICES=lossy0");
  set_for(1, "WEFT_NET_DEVICES=lossy1");
  run_each(2, [&](Side& side) {
    side.listen();
    side.barrier();
    for (std::uint64_t first = 0; first < kEndpoints * kMessages; first += kMessages) {
      const Link link = side.connect();
      for (std::uint64_t number = first; number < first + kMessages; ++number) link.send(kZcopy, contents(number));
      link.close(first % 2 == 0 ? 0 : WEFT_CLOSE_FORCE);
      for (std::uint64_t number = first; number < first + kMessages; ++number) {
        expect_bytes(side.receive(), contents(number));
      }
      side.barrier();  // nothing orders two endpoints
    }
    side.settle();
    EXPECT_EQ(side.unread(), 0U);
  });
  in_guest("dropped | grep -qE '[0-9]{3}'");
  in_guest("mend");
  in_guest("remove lossy0 lossy1");
}

TEST_P(Ud, InTheGuestAPortWithNoRouteToThePeerIsTriedOnlyIfTheTransportIsNamed) {
  in_guest("add --network 8 apart0");
  set_for(0, "WEFT_TLS=^shm,tcp");
  set_for(0, "WEFT_NET_DEVICES=rxe0");
  set_for(1, "WEFT_NET_DEVICES=apart0");
  run(
      [](Side& side) {
        weft_endpoint_t* endpoint = nullptr;
        expect_error(weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint),
                     WEFT_ERR_UNREACHABLE, {"no route to 10.78.8.", "name ud in WEFT_TLS"});
      },
      [](Side& side) { side.connect(); });
  in_guest("remove apart0");
}

}  // namespace
}  // namespace weft::test
