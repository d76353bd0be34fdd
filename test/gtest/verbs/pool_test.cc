// Registrations that fail, and queues that are short.
#include <sys/mman.h>

#include <cerrno>
#include <climits>
#include <cstring>

#include "support/harness.h"
#include "support/usage.h"
#include "verbs/couple.h"
#include "verbs/faults.h"

namespace weft::test {
namespace {

void refuse(int first, int last, int error) {
  faults().registrations = 0;
  faults().first_refused = first;
  faults().last_refused = last;
  faults().error = error;
}

void expect_explained(const std::string& text, const std::string& device, int error, Where where = {}) {
  expect_words(text, {"pool \"", " bytes", device, std::strerror(error), error == EFAULT ? "IOMMU" : "ulimit -l"},
               where);
}

TEST_P(Verbs, WhicheverRegistrationOfAPoolFailsThereIsOneMessageAndNoLeakAndItRecovers) {
  allow(300s);
  run([](Side& side) {
    const int registered = faults().registered;
    int errors = 0;
    int warnings = 0;
    for (int first = 1;; ++first) {
      SCOPED_TRACE("from registration " + std::to_string(first));
      const int error = first % 2 == 0 ? EFAULT : ENOMEM;
      const std::size_t logged_before = logged_text().size();
      {
        Couple couple(side);
        refuse(first, INT_MAX, error);
        const std::string message = couple.exchange();
        if (faults().registrations < first) break;
        const std::string logged = logged_text().substr(logged_before);
        for (const char* pool : {"\"rc send", "\"rc receive", "\"ud send"})
          EXPECT_LE(occurrences(logged, pool), 1U) << logged;
        expect_explained(message.empty() ? logged : message, couple.device(), error);
        ++(message.empty() ? warnings : errors);

        refuse(0, -1, 0);
        EXPECT_EQ(couple.exchange(), "");
      }
      EXPECT_EQ(faults().registered, registered);
    }
    EXPECT_GE(errors, 4);
    EXPECT_GE(warnings, 2);
  });
}

TEST_P(Verbs, APoolThatIsRefusedAChunkTakesASmallerOne) {
  run([](Side& side) {
    for (int only = 1; only == 1 || faults().registrations >= only; ++only) {
      Couple couple(side);
      refuse(only, only, only % 2 == 0 ? ENOMEM : EFAULT);
      EXPECT_EQ(couple.exchange(), "") << only;
    }
    EXPECT_EQ(logged_text(), "");
  });
}

TEST_P(Rc, AShortageForTheCallersMemoryIsAnErrorThatNamesTheNeedAndTheEndpointGoesOn) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        const Bytes data = pattern(4 * kMiB, 1);
        refuse(1, INT_MAX, ENOMEM);
        expect_error(remote.try_put(kZcopy, data, 0), WEFT_ERR_NO_MEMORY, {"cannot register 4", "ulimit -l"});
        const Pages pages(kMiB);
        weft_memory_t* memory = nullptr;
        expect_error(weft_memory_register(initiator.context(), pages.bytes().data(), kMiB, nullptr, &memory),
                     WEFT_ERR_NO_MEMORY, {"1MiB", "ulimit -l"});
        refuse(0, -1, 0);
        remote.put(kZcopy, data);
        remote.flush();
        expect_bytes(remote.get(kZcopy, kKiB), View(data).first(kKiB));
      },
      [](Side& target) { target.expose(4 * kMiB); });
}

TEST_P(Rc, UnlessRcWasAskedForAShortageFallsBackOnMessagesWithOneWarning) {
  constexpr std::size_t kLength = 3 * kMiB;
  set("WEFT_TLS=^shm,tcp");
  prepare([](int rank) { faults().longest_registration = rank == 1 ? 2 * kMiB : SIZE_MAX; });
  run_each(2, [&](Side& side) {
    side.expose(kLength);
    EXPECT_EQ(logged_text().find("slower"), std::string::npos) << "nothing has used rc yet";
    side.barrier(kAway);
    const Remote remote = side.attach();
    for (int round = 0; round < 2; ++round) {
      remote.put(kZcopy, pattern(kLength, round));
      remote.flush();
      expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, round));
    }
    EXPECT_EQ(side.counters().emulated, 4U);
    side.barrier();
    EXPECT_EQ(occurrences(logged_text(), "go as messages"), std::size_t(side.rank()));
  });
}

TEST_P(Verbs, WithAReceiveQueueOfEightSendersAreHeldBackWhileTheReceiverPausesAndNothingIsLost) {
  constexpr int kSenders = 3;
  constexpr std::uint64_t kMessages = 200;
  constexpr std::size_t kLength = 900;
  set("WEFT_IB_RECEIVE_QUEUE=8");
  set("WEFT_KEEPALIVE_TIMEOUT=1s");
  const Shared<std::atomic<std::uint64_t>> accepted;
  run_star(
      [&](Side& receiver) {
        std::uint64_t received[kSenders + 1] = {};
        for (unsigned rank = 1; rank <= kSenders; ++rank) {
          receiver.handle(rank, [&, rank](const weft_message_t& message) {
            expect_bytes(data_of(message), pattern(kLength, received[rank]++));
          });
        }
        receiver.barrier(kAway);
        nap(2500ms);
        EXPECT_GT(*accepted, 0U);
        EXPECT_LE(*accepted, kSenders * 8 * (8 * kKiB / kLength));
        receiver.until([&] { return received[1] + received[2] + received[3] == kSenders * kMessages; });
      },
      kSenders,
      [&](Side& sender) {
        const Link link = sender.connect();
        sender.barrier();
        for (std::uint64_t number = 0; number < kMessages; ++number, ++*accepted) {
          link.send(kShort, pattern(kLength, number), sender.rank());
        }
        link.flush();
      });
}

TEST_P(Rc, AShortageWhileTransfersHoldRegistrationsIsBackPressureAndAProtectedBufferIsInvalid) {
  constexpr std::size_t kLength = 64 * kKiB;
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        const Pages first(kLength);
        const Pages second(2 * kLength);
        expect_zeroes(remote.get(kShort, 8));
        Tracker tracker;
        faults().holds_completions = true;
        initiator.start(tracker, [&](auto* done) { return remote.try_put(kZcopy, first.bytes(), 0, 0, done); });
        refuse(1, INT_MAX, ENOMEM);
        expect_status(remote.try_put(kZcopy, second.bytes(), 0), WEFT_NO_RESOURCE);
        refuse(0, -1, 0);
        faults().holds_completions = false;
        initiator.await(tracker);

        expect_system(mprotect(second.bytes().data(), 2 * kLength, PROT_READ) == 0);
        expect_error(remote.try_get(kZcopy, second.bytes(), 0, &tracker), WEFT_ERR_INVALID,
                     {"131072 bytes", "protected"});
        remote.flush();
      },
      [&](Side& target) { target.expose(2 * kLength); });
}

TEST_P(Rc, AGetThatFindsNoBufferWhileThePoolCannotGrowMeetsBackPressure) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        expect_bytes(remote.get(kShort, 8), pattern(8, 1));
        faults().holds_completions = true;
        refuse(1, INT_MAX, ENOMEM);
        Bytes word(8);
        Tracker gets;
        weft_status_t status = WEFT_IN_PROGRESS;
        while (status == WEFT_IN_PROGRESS) status = gets.track(remote.try_get(kShort, word, 0, &gets));
        expect_status(status, WEFT_NO_RESOURCE);
        expect_words(logged_text(), {"going on with", "rc signals"});
        faults().holds_completions = false;
        initiator.start(gets, [&](auto* done) { return remote.try_get(kShort, word, 0, done); });
        initiator.await(gets);
        expect_bytes(word, pattern(8, 1));
      },
      [](Side& target) { target.expose(pattern(8, 1)); });
}

TEST_P(Rc, AGoodbyeWaitsForRoomInASendQueueThatIsFullOfPuts) {
  set("WEFT_IB_SEND_QUEUE=8");
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        expect_zeroes(remote.get(kShort, 8));
        const int queue_pairs = faults().queue_pairs;
        faults().holds_completions = true;
        remote.put(kBcopy, Bytes(kKiB));  // signalled out of step, so that the last to fit is not
        std::uint64_t puts = 0;
        while (remote.try_put(kShort, bytes_of(puts + 1), 0) == WEFT_OK) ++puts;
        initiator.settle();
        const int requests = faults().requests;
        expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
        initiator.settle();
        EXPECT_EQ(faults().requests, requests);
        faults().holds_completions = false;
        initiator.until([&] { return faults().queue_pairs < queue_pairs; });
        EXPECT_GT(faults().requests, requests);
        initiator.tell(puts);
      },
      [](Side& target) {
        const Region& region = target.expose(kKiB);
        const auto puts = target.hear<std::uint64_t>();
        EXPECT_EQ(region.first_word(), puts);
      });
}

}  // namespace
}  // namespace weft::test
