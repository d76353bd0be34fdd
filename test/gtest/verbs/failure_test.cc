// A device that refuses calls, fails requests, or reports trouble.
#include <cerrno>
#include <cstring>

#include "verbs/couple.h"
#include "verbs/faults.h"

namespace weft::test {
namespace {

// ---- Opening

struct Refusal {
  const char* function;
  int good_calls;
  const char* attempt;
};

// Two workers make a datagram queue each. Then the caller opens rc, and then the other.
constexpr Refusal kRefusals[] = {
    {"ibv_get_device_list", 0, "list the RDMA devices"},
    {"ibv_open_device", 0, "open a context"},
    {"ibv_query_device", 0, "query the limits"},
    {"ibv_alloc_pd", 0, "create a protection domain"},
    {"ibv_query_port", 0, "query the port"},
    {"ibv_create_comp_channel", 0, "create a completion channel"},
    {"ibv_create_cq", 0, "create a completion queue"},
    {"ibv_create_qp", 0, "create a queue pair"},
    {"ibv_modify_qp", 0, "bind a queue pair"},
    {"ibv_modify_qp", 1, "start a queue pair"},
    {"ibv_post_recv", 0, "post a receive buffer"},
    {"ibv_create_cq", 2, "create a completion queue"},
    {"ibv_create_srq", 0, "create a shared receive queue"},
    {"ibv_post_srq_recv", 0, "post a receive buffer"},
    {"ibv_create_qp", 3, "create a queue pair"},
    {"ibv_modify_qp", 7, "connect a queue pair to"},
    {"ibv_modify_qp", 11, "start a queue pair"},
};

TEST_P(Rc, InTheGuestWhicheverCallIsRefusedWhileOpeningTheStepIsNamedAndNothingLeaks) {
  run([](Side& side) {
    const int registered = faults().registered;
    const int queue_pairs = faults().queue_pairs;
    const std::size_t descriptors = names_in("/proc/self/fd").size();
    for (const auto& [function, good_calls, attempt] : kRefusals) {
      SCOPED_TRACE(function + (" after " + std::to_string(good_calls)));
      faults().good_calls = good_calls;
      faults().refused_call = function;
      expect_words(Couple(side, {"WEFT_CLOSE_TIMEOUT=10ms"}).exchange(8), {attempt, std::strerror(EIO)});
      EXPECT_EQ(faults().registered, registered);
      EXPECT_EQ(faults().queue_pairs, queue_pairs);
      EXPECT_EQ(names_in("/proc/self/fd").size(), descriptors);
    }
  });
}

TEST_P(Rc, InTheGuestAMachineWhoseVerbsAreUnfitIsToldTheMend) {
  run([](Side& side) {
    faults().no_fork_safety = faults().no_device = true;
    expect_words(Couple(side).exchange(), {"finds no device", "ibverbs-providers"});
    expect_words(logged_text(), {"a fork may corrupt", "RDMAV_FORK_SAFE"});
    faults().no_device = false;
    faults().refused_call = "ibv_query_gid_ex";
    expect_words(Couple(side).exchange(), {"has no GID", "give its network device an address"});
    faults().partitions = {0xffff};
    faults().refused_call = "ibv_query_gid";
    expect_words(Couple(side).exchange(), {"cannot read the GID"});
    faults().is_iwarp = true;
    expect_words(Couple(side).exchange(), {"neither InfiniBand nor RoCE", "ofi"});
  });
}

TEST_P(Rc, WithNoSharedQueueAConnectionThatItsCompletionQueueHasNoRoomForFailsAlone) {
  prepare([](int rank) {
    faults().no_shared_queue = true;
    faults().longest_completion_queue = rank == 0 ? 64 : 0;
  });
  run(
      [](Side& side) {
        const Link first = side.connect();
        first.send_number(0);
        const Link second = side.connect();
        static_cast<void>(second.try_send(kShort, pattern(8, 1)));
        const Failure failure = side.next_failure();
        expect_status(failure.status, WEFT_ERR_NO_MEMORY);
        expect_words(failure.message, {"no room for more connections", "use ud"});
        first.send_number(1);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.receive_numbers(2);
      });
}

// ---- Requests

struct Ending {
  ibv_wc_status reported;
  weft_status_t status;
  const char* cause;
};

constexpr Ending kEndings[] = {
    {IBV_WC_REM_INV_REQ_ERR, WEFT_ERR_PROTOCOL, "the two devices disagree"},
    {IBV_WC_LOC_PROT_ERR, WEFT_ERR_INVALID, "released while it was in use"},
    {IBV_WC_LOC_QP_OP_ERR, WEFT_ERR_SYSTEM, "has no route"},
    {IBV_WC_WR_FLUSH_ERR, WEFT_ERR_PEER_LOST, "the connection had failed"},
    {IBV_WC_FATAL_ERR, WEFT_ERR_SYSTEM, "its driver is at fault"},
};

TEST_P(Rc, ARequestThatTheDeviceFailsEndsItsEndpointWithTheStatusAndTheLikelyCause) {
  run(
      [](Side& initiator) {
        const Bytes key = initiator.hear_bytes();
        for (const auto& [reported, status, cause] : kEndings) {
          const Remote remote = initiator.connect().unpack(key);
          expect_zeroes(remote.get(kShort, 8));
          faults().next_status = reported;
          Bytes word(8);
          expect_status(initiator.outcome([&](auto* done) { return remote.try_get(kShort, word, 0, done); }), status);
          expect_words(initiator.next_failure().message, {"an RDMA read", ibv_wc_status_str(reported), cause});
        }
        initiator.barrier();
      },
      [](Side& target) {
        target.expose(8);
        target.barrier();
        target.die();  // its goodbyes would wait for ends that are gone
      });
}

// ---- Events

void await_log(Side& side, std::string_view words, Where where = {}) {
  side.until([&] { return logged_text().find(words) != std::string::npos; }, where);
}

void expect_out_of_order(Side& side, std::string_view reason, Where where = {}) {
  weft_endpoint_t* endpoint = nullptr;
  expect_error(weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint),
               WEFT_ERR_UNREACHABLE, {"out of order", reason}, where);
}

TEST_P(Ud, NewsOfAPortIsLoggedOnceAndNoEndpointIsMadeOnItWhileItIsDown) {
  prepare([](int) { faults().has_staged_events = true; });
  run(
      [](Side& side) {
        const Link link = side.connect();
        link.send_number(0);
        link.flush();
        for (const auto event : {IBV_EVENT_COMM_EST, IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ERR, IBV_EVENT_LID_CHANGE}) {
          raise_event(event);
        }
        await_log(side, "new address or partition");
        EXPECT_EQ(occurrences(logged_text(), "has gone down"), 1U);
        expect_out_of_order(side, "is down");
        raise_event(IBV_EVENT_PORT_ACTIVE);
        await_log(side, "is up again");
        side.connect();
        link.send_number(1);
      },
      [](Side& receiver) {
        receiver.listen();
        receiver.receive_numbers(2);
      });
}

TEST_P(Ud, AReceiveThatFailsStopsTheDatagramQueueAndWhileItWillNotRestartEndpointsSaySo) {
  set("WEFT_LOG_LEVEL=info");
  set("WEFT_CONNECT_TIMEOUT=100ms");
  const auto call_in_vain = [](Side& side) {
    static_cast<void>(side.connect().try_send(kShort, pattern(8, 1)));
    const Failure failure = side.next_failure();
    expect_status(failure.status, WEFT_ERR_UNREACHABLE);
    return failure.message;
  };
  run(
      [&](Side& side) {
        faults().refused_call = "ibv_modify_qp";
        faults().next_receive_status = IBV_WC_LOC_LEN_ERR;
        side.barrier();
        await_log(side, "restarting the datagram queue");
        expect_words(logged_text(), {"a receive ended with", ibv_wc_status_str(IBV_WC_LOC_LEN_ERR)});
        side.until([] { return faults().good_calls < 0; });
        expect_words(call_in_vain(side), {"On this side", "bind a queue pair", std::strerror(EIO)});
      },
      [&](Side& caller) {
        caller.barrier();
        call_in_vain(caller);
      });
}

TEST_P(Verbs, ADeviceThatReportsItsOwnFailureEndsItsEndpoints) {
  prepare([](int) { faults().has_staged_events = true; });
  run_each(2, [](Side& side) {
    side.listen();
    side.barrier();
    const Link link = side.connect();
    link.send_number(0);
    link.flush();
    side.barrier();
    raise_event(side.rank() == 0 ? IBV_EVENT_DEVICE_FATAL : IBV_EVENT_CQ_ERR);
    await_log(side, side.rank() == 0 ? "has failed or was removed" : "so its endpoints fail");
    expect_out_of_order(side, "has failed");
    side.until([&] { return query(weft_endpoint_query, link).status != WEFT_OK; });
    side.settle();
    while (side.untaken_failures() != 0) expect_words(side.next_failure().message, {"has failed: see dmesg"});
  });
}

}  // namespace
}  // namespace weft::test
