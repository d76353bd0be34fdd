// A provider that refuses calls or loses requests, and peers that it does not reach.
#include <poll.h>

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "support/confinement.h"
#include "support/full_heap.h"
#include "ucp/tagged.h"
#include "verbs/couple.h"

namespace weft::test {
namespace {

// Over test/ofi/demanding_provider.cc alone.
class StrictOfi : public EveryPath {};

std::vector<int> strict_paths() {
  for (std::size_t index = 0; index < all_paths().size(); ++index) {
    if (all_paths()[index].name == std::string_view("ofi_strict_two_deep")) return {static_cast<int>(index)};
  }
  return {};
}

INSTANTIATE_TEST_SUITE_P(, StrictOfi, testing::ValuesIn(strict_paths()), [](const auto&) { return "ofi_strict"; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(StrictOfi);

void set_fault(const char* name) {
  const char* folder = std::getenv("FI_PROVIDER_PATH");
  if (folder == nullptr) fail("FI_PROVIDER_PATH is not set");
  void* provider = dlopen((std::string(folder) + "/libstrict-fi.so").c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (provider == nullptr) fail("libfabric has not loaded the provider");
  reinterpret_cast<decltype(&set_fault)>(dlsym(provider, "set_fault"))(name);
}

constexpr std::pair<const char*, const char*> kFaults[] = {
    {"short messages", "messages of 200 bytes are too short"},
    {"fi_fabric", "cannot open the fabric on lo:strict: Unspecified error"},
    {"fi_domain", "cannot open a domain"},
    {"fi_cq_open", "cannot open a completion queue"},
    {"fi_av_open", "cannot open an address vector"},
    {"fi_endpoint", "cannot open an endpoint"},
    {"fi_ep_bind", "cannot bind a completion queue"},
    {"fi_enable", "cannot enable an endpoint"},
    {"fi_mr_reg", "ulimit -l"},
    {"fi_mr_bind", "cannot register"},
    {"fi_recvmsg", "takes no receive buffer"},
    {"fi_av_insert", "refuses the address fi_sockaddr_in://127.0.0.1:"},
};

TEST_P(StrictOfi, WhicheverCallIsRefusedWhileOpeningTheStepIsNamed) {
  run([](Side& side) {
    for (const auto& [fault, words] : kFaults) {
      SCOPED_TRACE(fault);
      set_fault(fault);
      expect_words(Couple(side, {"WEFT_OFI_PROVIDER=strict", "WEFT_CONNECT_TIMEOUT=50ms"}).exchange(8), {words});
    }
    set_fault("");
    EXPECT_EQ(Couple(side, {"WEFT_OFI_PROVIDER=strict"}).exchange(8), "");
  });
}

TEST_P(StrictOfi, APeerOnAProviderThatWeftDoesNotKnowIsUnreachable) {
  set_for(1, "WEFT_OFI_PROVIDER=bare");
  run_each(2, [](Side& side) {
    weft_endpoint_t* endpoint = nullptr;
    expect_error(weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint),
                 WEFT_ERR_UNREACHABLE, {"the peer's provider is another"});
  });
}

// Gives the process a network of its own, which leads nowhere.
void live_apart(const std::string& address) {
  enter_namespaces(CLONE_NEWNET);
  const std::string script =
      "PATH=$PATH:/usr/sbin:/sbin; ip link add eth0 type veth peer name eth1 && ip address add " + address +
      " dev eth0 && ip link set eth1 up && ip link set eth0 up && " +
      "until ip link show eth0 | grep -q 'state UP'; do sleep 0.01; done";
  expect_system(std::system(script.c_str()) == 0);  // NOLINT(cert-env33-c,bugprone-command-processor)
}

TEST_P(StrictOfi, APeerOfASoftwareProviderThatNoPacketWouldReachIsUnreachableWithTheReason) {
  struct Case {
    std::string device;
    const char* second_address;
    const char* reason;
  };
  set("WEFT_OFI_PROVIDER=tcp");
  for (const Case& each : {Case{"lo", "192.0.2.2/24", "only this network namespace"},
                           Case{"eth0", "2001:db8::1/64 nodad", "another IP version"},
                           Case{"eth0", "192.0.2.1/24", "has the peer's address too"}}) {
    set("WEFT_NET_DEVICES=" + each.device + ":tcp");
    prepare([&](int rank) { live_apart(rank == 0 ? "192.0.2.1/24" : each.second_address); });
    run_each(2, [&](Side& side) {
      weft_endpoint_t* endpoint = nullptr;
      expect_error(weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint),
                   WEFT_ERR_UNREACHABLE, {each.reason});
    });
  }
}

// Once the other side is in stop_here.
pid_t await_stop(Side& side) {
  side.barrier();
  const auto peer = side.hear<pid_t>();
  side.until([&] { return is_stopped(peer); });
  return peer;
}

void stop_here(Side& side) {
  side.barrier();
  side.tell(getpid());
  raise(SIGSTOP);
  side.die();
}

TEST_P(StrictOfi, APeerThatNeverAnswersIsUnreachableWithItsAddressNamed) {
  set("WEFT_CONNECT_TIMEOUT=100ms");
  run(
      [](Side& side) {
        const pid_t peer = await_stop(side);
        static_cast<void>(side.connect().try_send(kShort, pattern(8, 1)));
        const Failure failure = side.next_failure();
        expect_status(failure.status, WEFT_ERR_UNREACHABLE);
        expect_words(failure.message, {"sent to fi_sockaddr_in://127.0.0.1:", "WEFT_CONNECT_TIMEOUT"});
        expect_system(kill(peer, SIGCONT) == 0);
      },
      [](Side& side) { stop_here(side); });
}

TEST_P(StrictOfi, CuttingOffAPeerThatCouldStillReadABufferFailsTheOtherEndpointsToIt) {
  set("WEFT_CLOSE_TIMEOUT=50ms");
  run(
      [](Side& side) {
        const Link link = side.connect();
        const Link other = side.connect();
        for (const Link& each : {link, other}) {
          each.send_number(0);
          each.flush();
        }
        const pid_t peer = await_stop(side);
        const Send exposed(side, link, 1, kMiB);
        expect_accepted(weft_endpoint_close(link, WEFT_CLOSE_FORCE, nullptr));
        exposed.await(WEFT_ERR_CANCELED);
        static_cast<void>(other.try_send(kShort, pattern(8, 1)));
        const Failure failure = side.next_failure();
        expect_status(failure.status, WEFT_ERR_PEER_LOST);
        expect_words(failure.message, {"another endpoint to the same worker"});
        expect_system(kill(peer, SIGCONT) == 0);
      },
      [](Side& target) {
        target.listen();
        stop_here(target);
      });
}

TEST_P(StrictOfi, AnAtomicThatTheTargetsProviderNeverCompletesTimesOutAndSoDoesTheNextRegistration) {
  set("WEFT_CONNECT_TIMEOUT=2s");
  run([](Side& side) {
    weft_interface_t* iface = nullptr;
    expect_ok(weft_worker_interface(side.worker(), 1, &iface));  // the one after self
    const weft_interface_attr_t attr = query(weft_interface_query, iface);
    if (attr.has_atomics == 0) return;  // as under version 2
    const Remote remote =
        side.connect().unpack(packed_key_of(side.make_region(8, {.atomics_device = attr.device}).memory));
    set_fault("lost atomics");
    std::uint64_t old = 0;
    expect_status(side.outcome([&](auto* done) { return remote.try_fetch(kAddOne, &old, 0, done); }),
                  WEFT_ERR_TIMED_OUT);
    side.settle();
    while (side.untaken_failures() != 0) side.next_failure();
    const weft_memory_params_t params = params_for({.atomics_device = attr.device});
    weft_memory_t* memory = nullptr;
    expect_error(weft_memory_allocate(side.context(), 8, &params, &memory), WEFT_ERR_TIMED_OUT,
                 {"does not complete an atomic"});
  });
}

TEST_P(StrictOfi, AProviderThatKeepsABufferIsClosedWithItsOtherEndpoints) {
  set("WEFT_CLOSE_TIMEOUT=50ms");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Link other = side.connect();
        expect_zeroes(remote.get(kShort, 8));
        set_fault("lost reads");
        Bytes buffer(kMiB);
        Tracker get;
        side.start(get, [&](auto* done) { return remote.try_get(kZcopy, buffer, 0, done); });
        const pid_t peer = await_stop(side);
        expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
        side.await(get, WEFT_ERR_CANCELED);
        const Failure failure = side.next_failure();
        EXPECT_EQ(failure.endpoint, other);
        expect_words(failure.message, {"was closed, as its provider would not give back"});
        weft_endpoint_t* endpoint = nullptr;
        expect_error(weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint),
                     WEFT_ERR_UNREACHABLE, {"out of order", "was closed"});
        side.make_region(8);
        expect_words(logged_text(), {"go as messages", "lo:strict is out of order"});
        side.until([&] {
          pollfd sleep{query(weft_worker_query, side.worker()).fd, POLLIN, 0};
          return weft_worker_arm(side.worker()) == WEFT_OK && poll(&sleep, 1, 0) == 0;
        });
        expect_system(kill(peer, SIGCONT) == 0);
      },
      [](Side& target) {
        target.expose(kMiB);
        stop_here(target);
      });
}

TEST_P(StrictOfi, AnAccessThatTheProviderDeniesIsBlamedOnTheKey) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        expect_zeroes(remote.get(kShort, 8));
        set_fault("denied access");
        Bytes word(8);
        expect_status(side.outcome([&](auto* done) { return remote.try_get(kShort, word, 0, done); }), WEFT_ERR_ACCESS);
        expect_words(side.next_failure().message, {"an RMA read", "Permission denied", "does not allow the access"});
      },
      [](Side& target) { target.expose(8); });
}

TEST_P(StrictOfi, AHelloThatFindsNoBufferOrNoRequestIsSentLater) {
  constexpr std::size_t kLinks = 72;  // the background thread may grow the pool meanwhile, but hardly three times
  for (const bool lacks_buffers : {true, false}) {
    run(
        [&](Side& side) {
          const Link first = side.connect();
          first.send_number(0);
          first.flush();
          std::vector<Link> links;
          while (links.size() < kLinks) links.push_back(side.connect());
          set_fault(lacks_buffers ? "late completions, fi_mr_reg" : "late completions");
          {
            std::optional<FullHeap> heap;
            if (!lacks_buffers) heap.emplace(FullHeap::kPoolChunks);
            for (const Link& link : links) static_cast<void>(link.try_send(kShort, pattern(8, 1)));
            EXPECT_TRUE(heap ? heap->has_refused() : occurrences(logged_text(), "ofi signals") == 1);
          }
          set_fault("");
          for (const Link& link : links) link.send_number(0);
          for (const Link& link : links) link.flush();
        },
        [](Side& receiver) { receiver.listen(); });
  }
}

TEST_P(StrictOfi, APutThatFindsNoMemoryForItsRequestEndsItsEndpoint) {
  set("WEFT_OFI_SEND_QUEUE=128");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        expect_zeroes(remote.get(kShort, 8));
        set_fault("late completions");
        {
          const FullHeap heap(FullHeap::kPoolChunks);
          side.until([&] { return remote.try_put(kShort, pattern(8, 1), 0) == WEFT_ERR_NO_MEMORY; });
        }
        set_fault("");
        const Failure failure = side.next_failure();
        expect_status(failure.status, WEFT_ERR_NO_MEMORY);
        expect_words(failure.message, {"cannot grow pool", "ofi requests"});
      },
      [](Side& target) { target.expose(8); });
}

// The provider's keys have 64 bits.
TEST_P(StrictOfi, AKeyHasRoomForMoreWorkersThanACompactOneAndPeersOfTheRestGetEmulation) {
  run([](Side& side) {
    const Region& region = side.make_region(8);
    const Bytes early_key = packed_key_of(region.memory);
    std::array<weft_worker_t*, 12> workers{};  // with the side's own, more than one part of a key holds
    for (weft_worker_t*& worker : workers) expect_ok(weft_worker_create(side.context(), nullptr, &worker));
    const Bytes key = packed_key_of(region.memory);
    Bytes compact(WEFT_PACKED_KEY_COMPACT);
    std::size_t length = compact.size() - 1;
    expect_error(weft_memory_pack_key(region.memory, compact.data(), &length), WEFT_ERR_TOO_LARGE, {"248"});
    length = compact.size();
    expect_ok(weft_memory_pack_key(region.memory, compact.data(), &length));
    const auto is_native = [&](weft_worker_t* worker, const Bytes& packed) {
      const Bytes address = address_of(worker);
      weft_endpoint_t* endpoint = nullptr;
      expect_ok(weft_connect(side.worker(), address.data(), address.size(), nullptr, &endpoint));
      const Remote remote = Link(side, endpoint).unpack(packed).settled();
      const std::uint64_t emulated = side.counters().emulated;
      const std::uint64_t number = region.first_word() + 1;
      expect_ok(side.retry([&] { return remote.try_put(kShort, bytes_of(number), 0); }));
      side.until([&] {
        weft_worker_progress(worker);
        return region.first_word() == number;
      });
      expect_accepted(weft_endpoint_close(endpoint, WEFT_CLOSE_FORCE, nullptr));
      return side.counters().emulated == emulated;
    };
    EXPECT_TRUE(is_native(workers[11], key));
    EXPECT_TRUE(is_native(workers[7], compact));
    EXPECT_FALSE(is_native(workers[8], compact));
    EXPECT_FALSE(is_native(workers[7], early_key));
    for (weft_worker_t* worker : workers) expect_ok(weft_worker_destroy(worker));
  });
}

}  // namespace
}  // namespace weft::test
