// Errors of the driver, and endings while a GPU is at work.
#include "gpu/driver.h"
#include "ucp/tagged.h"

namespace weft::test {
namespace {

constexpr std::size_t kLength = 300 * kKiB;
constexpr const char* kError = "CUDA_ERROR_ILLEGAL_ADDRESS";

// All that a staged transfer calls.
constexpr const char* kStagingCalls[] = {"cuCtxPushCurrent", "cuStreamCreate", "cuMemHostRegister", "cuMemcpyAsync",
                                         "cuEventCreate",    "cuEventRecord",  "cuEventQuery"};

// Makes a function fail, for Weft alone: the test must not use the driver meanwhile.
class Broken {
 public:
  explicit Broken(const char* function) : function_(function) {
    DRIVER(stand_in_fail)(function, CUDA_ERROR_ILLEGAL_ADDRESS, 0);
  }
  Broken(const Broken&) = delete;
  Broken& operator=(const Broken&) = delete;
  ~Broken() { DRIVER(stand_in_fail)(function_, 0, 0); }

 private:
  const char* function_;
};

// The error may come from the call or from its completion.
void expect_driver_error(Side& side, const char* function, Side::Operation operation, Where where = {}) {
  Tracker tracker;
  std::string message;
  tracker.on_call = [&] { message = weft_last_error(); };
  weft_status_t status = tracker.track(side.retry([&] { return operation(&tracker); }));
  if (status == WEFT_IN_PROGRESS) {
    side.until([&] { return tracker.done(); }, where);
    status = tracker.status();
  } else {
    message = weft_last_error();
  }
  const bool is_of_a_pool = std::string_view(function) == "cuMemHostRegister";
  expect_status(status, is_of_a_pool ? WEFT_ERR_NO_MEMORY : WEFT_ERR_SYSTEM, where);
  expect_words(message, {function, kError}, where);
}

void take_any_failures(Side& side) {
  side.settle();
  while (side.untaken_failures() != 0) expect_words(side.next_failure().message, {kError});
}

TEST_P(EveryPathBetweenGpus, OnTheStandInAnErrorAtEitherSideFailsThePutOrGetWithTheCallAndItsError) {
  expect_deaths();
  set("WEFT_EMULATE=y");
  for (const char* function : kStagingCalls) {
    for (const int variant : {0, 1, 2, 3}) {
      const bool is_put = variant % 2 == 0;
      SCOPED_TRACE(function + std::string(is_put ? " in a put at side " : " in a get at side ") +
                   std::to_string(variant / 2));
      run_each(2, [&](Side& side) {
        const Storage buffer(kDevice, kLength);
        if (side.rank() == 1) side.expose(kLength);
        std::optional<Broken> broken;
        if (side.rank() == variant / 2) broken.emplace(function);
        side.barrier();
        if (side.rank() == 0) {
          const Remote remote = side.attach();
          expect_driver_error(side, function, [&](auto* done) {
            return is_put ? remote.try_put(kZcopy, buffer.bytes(), 0, WEFT_REMOTE_COMPLETE, done)
                          : remote.try_get(kZcopy, buffer.bytes(), 0, done);
          });
          take_any_failures(side);
        }
        side.barrier();
      });
    }
  }
}

TEST_P(CudaIpc, OnTheStandInAnErrorFailsADirectCopyOrAShortSendAndTheEndpointGoesOn) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage buffer(kDevice, kLength);
        for (const char* function : {"cuPointerGetAttributes", "cuMemcpyAsync", "cuEventRecord", "cuEventQuery"}) {
          const Broken broken(function);
          expect_driver_error(side, function,
                              [&](auto* done) { return remote.try_put(kZcopy, buffer.bytes(), 0, 0, done); });
        }
        {
          const Broken broken("cuStreamSynchronize");
          expect_error(remote.try_send(kShort, buffer.bytes().first(8)), WEFT_ERR_SYSTEM,
                       {"cuStreamSynchronize", kError});
        }
        remote.put(kZcopy, pattern(kLength, 1));
        expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, 1));
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(CudaIpc, OnTheStandInAnErrorAtTheTargetFailsAnAtomic) {
  for (const char* function :
       {"cuModuleLoadData", "cuModuleGetFunction", "cuMemHostGetDevicePointer", "cuLaunchKernel"}) {
    run(
        [&](Side& side) {
          const Remote remote = side.attach();
          std::uint64_t old = 0;
          expect_driver_error(side, function, [&](auto* done) { return remote.try_fetch(kAddOne, &old, 0, done); });
          take_any_failures(side);
          side.barrier();
        },
        [&](Side& target) {
          target.expose(8);
          const Broken broken(function);
          target.barrier();
        });
  }
}

TEST_P(EveryPathBetweenGpus, OnTheStandInAnErrorFailsOneTaggedReceiveAndTheNextSucceeds) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        for (const std::uint64_t tag : {1, 2}) Send(sender, link, tag, kStreamLength).await();
      },
      [](Side& receiver) {
        {
          const Receive first(receiver, exactly(1), kStreamLength);
          const Broken broken("cuMemcpyAsync");
          first.expect_failure(WEFT_ERR_SYSTEM, {"cuMemcpyAsync", kError});
        }
        Receive(receiver, exactly(2), kStreamLength).expect(2, kStreamLength);
      });
}

TEST_P(CudaIpc, OnTheStandInATaggedSendThatGetsNoStreamEndsItsEndpointAndTheReceiverIsToldWhy) {
  set("WEFT_EMULATE=y");
  run(
      [](Side& sender) {
        const Send send(sender, sender.connect(), 1, kDirectLength);
        const Broken broken("cuStreamCreate");
        sender.barrier();
        send.await(WEFT_ERR_SYSTEM);
        expect_words(sender.next_failure().message, {"could not move GPU memory", "cuStreamCreate", kError});
      },
      [](Side& receiver) {
        receiver.barrier();
        Receive(receiver, exactly(1), kDirectLength).expect_failure(WEFT_ERR_SYSTEM, {"cuStreamCreate", kError});
      });
}

TEST_P(EveryPathBetweenGpus, OnTheStandInNoCopyOutlivesAForcedCloseOrAWorker) {
  for (const bool destroys : {false, true}) {
    run(
        [&](Side& side) {
          const Remote remote = side.attach();
          const Storage buffer(kDevice, 2 * kLength);
          expect_zeroes(remote.get(kZcopy, 8));
          DRIVER(stand_in_hold)(true);
          Tracker both;
          side.start(both, [&](auto* done) { return remote.try_get(kShort, buffer.bytes().first(8), 0, done); });
          side.until([&] { return DRIVER(stand_in_unfinished)() != 0; });
          side.start(both,
                     [&](auto* done) { return remote.try_put(kZcopy, buffer.bytes().last(kLength), 0, 0, done); });
          if (destroys) {
            side.destroy_worker();
          } else {
            expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
          }
          EXPECT_EQ(DRIVER(stand_in_unfinished)(), 0);
          if (!destroys) side.until([&] { return both.done(); });
          EXPECT_EQ(both.status(), WEFT_ERR_CANCELED);
        },
        [](Side& target) { target.expose(kLength); });
  }
}

TEST_P(EveryPathBetweenGpus, OnTheStandInNoCopyOutlivesTheReleaseOfItsRegion) {
  set("WEFT_EMULATE=y");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        remote.put(kBcopy, pattern(100, 1));
        side.barrier();
      },
      [](Side& target) {
        const Storage storage(kDevice, 100);
        Region& region = target.enrol(storage.bytes());
        DRIVER(stand_in_hold)(true);
        target.offer(region.memory);
        target.until([&] { return DRIVER(stand_in_unfinished)() != 0; });
        region.release();
        EXPECT_EQ(DRIVER(stand_in_unfinished)(), 0);
        DRIVER(stand_in_hold)(false);
        target.barrier();
      });
}

TEST_P(EveryPathBetweenGpus, OnTheStandInAGetWhoseDataHasComeSucceedsThoughThePeerThenCloses) {
  set("WEFT_EMULATE=y");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage buffer(kDevice, 100);
        DRIVER(stand_in_hold)(true);
        Tracker got;
        side.start(got, [&](auto* done) { return remote.try_get(kZcopy, buffer.bytes(), 0, done); });
        side.until([&] { return DRIVER(stand_in_unfinished)() != 0; });
        side.tell(0);
        side.until([&] { return query(weft_endpoint_query, remote).status == WEFT_ERR_PEER_CLOSED; });
        side.settle();
        DRIVER(stand_in_hold)(false);
        side.await(got);
        expect_bytes(buffer.bytes(), pattern(100, 1));
      },
      [](Side& target) {
        target.expose(pattern(100, 1));
        target.hear<int>();
        target.destroy_worker();
      });
}

TEST_P(EveryPathBetweenGpus, OnTheStandInAFailedEndpointsPutKeepsNoStagingBufferFromItsGet) {
  set("WEFT_EMULATE=y");
  set("WEFT_GPU_STAGING_BUFFERS=2");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage buffer(kDevice, 8 + kLength);
        expect_zeroes(remote.get(kZcopy, 8));
        side.barrier();
        DRIVER(stand_in_hold)(true);
        Tracker got;
        Tracker put;
        side.start(got, [&](auto* done) { return remote.try_get(kZcopy, buffer.bytes().first(8), 0, done); });
        side.start(put, [&](auto* done) { return remote.try_put(kZcopy, buffer.bytes().last(kLength), 0, 0, done); });
        side.until([&] { return gpu_counters(side).staging_waits != 0; });
        side.tell(0);
        side.until([&] { return query(weft_endpoint_query, remote).status == WEFT_ERR_PEER_CLOSED; });
        DRIVER(stand_in_hold)(false);
        side.until([&] { return got.done() && put.done(); });
        EXPECT_EQ(got.status(), WEFT_OK);
        EXPECT_EQ(put.status(), WEFT_ERR_PEER_CLOSED);
      },
      [](Side& target) {
        target.expose(kLength);
        target.barrier();
        target.hear<int>();
        target.destroy_worker();
      });
}

TEST_P(CudaIpc, OnTheStandInADirectGetFailsIfThePeerClosesMeanwhileAndItsMemoryIsUnmapped) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage buffer(kDevice, kLength);
        DRIVER(stand_in_hold)(true);
        Tracker got;
        side.start(got, [&](auto* done) { return remote.try_get(kZcopy, buffer.bytes(), 0, done); });
        side.tell(0);
        side.hear<int>(kPartner, kAway);
        DRIVER(stand_in_hold)(false);
        side.until([&] { return got.done(); });
        EXPECT_EQ(got.status(), WEFT_ERR_PEER_CLOSED);
        side.until([] { return DRIVER(stand_in_calls)("cuIpcCloseMemHandle") == 1; });
      },
      [](Side& target) {
        target.expose(kLength);
        target.hear<int>();
        target.destroy_worker();
        target.tell(0);
      });
}

TEST_P(CudaIpc, OnTheStandInAMappingThatOlderOnesBlockIsTriedAgainWithoutThem) {
  run(
      [](Side& side) {
        expect_zeroes(side.attach().get(kZcopy, kLength));
        DRIVER(stand_in_fail)("cuIpcOpenMemHandle", CUDA_ERROR_ALREADY_MAPPED, 0);
        expect_zeroes(side.attach().get(kZcopy, kLength));
        EXPECT_EQ(DRIVER(stand_in_calls)("cuIpcCloseMemHandle"), 1);
        EXPECT_EQ(DRIVER(stand_in_calls)("cuIpcOpenMemHandle"), 3);
      },
      [](Side& target) {
        for (int region = 0; region < 2; ++region) target.expose(kLength);
      });
}

}  // namespace
}  // namespace weft::test
