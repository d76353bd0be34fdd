// What is the ofi transport's own: providers that differ, lose a packet or keep a buffer, and their atomics.
#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "support/atomics.h"
#include "support/confinement.h"
#include "support/harness.h"
#include "support/usage.h"

namespace weft::test {
namespace {

// Loads the libfabric that TEST_LIBFABRIC names, which the module then finds loaded. Every test's processes inherit it
// started, which saves each a third of a second. test/ofi/test_ofi.py checks what Weft's own loading does.
class LoadedLibfabric : public testing::Environment {
  void SetUp() override {
    const char* path = std::getenv("TEST_LIBFABRIC");
    if (path == nullptr) return;
    setenv("IPATH_NO_BACKTRACE", "1", 1);
    setenv("FI_UNIVERSE_SIZE", "16", 1);  // or the first lap of ofi_rxm's 12 MB queue would look like a leak
    void* library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    ASSERT_NE(library, nullptr) << dlerror();
    weft_context_t* context = nullptr;
    ASSERT_EQ(create_context({"WEFT_TLS=ofi", "WEFT_OFI_PROVIDER=tcp"}, &context), WEFT_OK) << weft_last_error();
    weft_context_destroy(context);
    const auto version = reinterpret_cast<std::uint32_t (*)()>(dlsym(library, "fi_version"))();
    std::printf("libfabric %u.%u\n", version >> 16, version & 0xffff);
  }
};

const testing::Environment* const kLibfabric = testing::AddGlobalTestEnvironment(new LoadedLibfabric);

weft_interface_attr_t ofi_interface(const Side& side) {
  weft_interface_t* iface = nullptr;
  expect_ok(weft_worker_interface(side.worker(), 1, &iface));  // the one after self
  return query(weft_interface_query, iface);
}

TEST_P(Ofi, PutsAndGetsNeedNothingOfTheTargetsProgram) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        for (const Layout layout : kLayouts) {
          const Bytes data = pattern(std::min(remote.longest_transfer(layout), 3 * kMiB), layout);
          remote.put(layout, data);
          remote.flush();
          expect_bytes(remote.get(layout, data.size()), data);
        }
        EXPECT_EQ(initiator.counters().emulated, 0U);
        initiator.barrier();
      },
      [](Side& target) {
        target.expose(3 * kMiB);
        target.barrier(kAway);
      });
}

TEST_P(Ofi, AWorkerReachesMemoryThatWasRegisteredBeforeItAndOutlivesIt) {
  run([](Side& side) {
    const Region& region = side.make_region(kMiB);
    for (int round = 0; round < 20; ++round) {  // more than a key has room for at once
      weft_worker_t* late = nullptr;
      expect_ok(weft_worker_create(side.context(), nullptr, &late));
      const Bytes address = address_of(late);
      weft_endpoint_t* endpoint = nullptr;
      expect_ok(weft_connect(side.worker(), address.data(), address.size(), nullptr, &endpoint));
      const Remote remote = Link(side, endpoint).unpack(packed_key_of(region.memory)).settled();
      EXPECT_EQ(query(weft_rkey_query, remote.rkey).native, kEveryPutAndGet);
      remote.put(kZcopy, pattern(kMiB, round));
      remote.flush();
      expect_bytes(region.bytes, pattern(kMiB, round));
      remote.close();
      expect_ok(weft_worker_destroy(late));
    }
  });
}

TEST_P(Ofi, ABufferIsCopiedIfItFitsAPacketOf16KiBAndOtherwiseGoesThroughTheCache) {
  constexpr std::size_t kCopied = 16 * kKiB - 48;
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        for (const std::size_t length : {kCopied, kCopied + 1}) {
          remote.put(kZcopy, pattern(length, 1), 0, WEFT_REMOTE_COMPLETE);
          const weft_cache_attr_t cache = query(weft_context_query_cache, initiator.context());
          EXPECT_EQ(cache.hits + cache.misses, length - kCopied);
        }
      },
      [](Side& target) { target.expose(2 * kCopied); });
}

// Version 2's tcp has no atomics, and then they stay with the CPU.
TEST_P(Ofi, AtomicsAreTheProvidersWhereItHasThemAndARegistrationAsks) {
  set_for(2, "WEFT_EMULATE=y");
  run_star(
      [](Side& target) {
        const weft_interface_attr_t iface = ofi_interface(target);
        EXPECT_TRUE(iface.has_atomics != 0 || std::string_view(iface.device).ends_with(":tcp"));
        target.expose(80, {.atomics_device = iface.has_atomics != 0 ? iface.device : nullptr});
      },
      2,
      [](Side& initiator) {
        const Remote remote = initiator.attach().settled();
        const bool is_native = initiator.rank() == 1 && ofi_interface(initiator).has_atomics != 0;
        const Remote own(remote, remote.rkey, remote.base + (initiator.rank() == 1 ? 0 : 40));
        check_posted_atomics(own);
        check_fetching_atomics(initiator, own);
        check_order_of_atomics(initiator, {own, own.rkey, own.base + 32}, 100);
        const weft_counters_t counters = initiator.counters();
        EXPECT_EQ(counters.emulated == 0, is_native);
      });
}

TEST_P(Ofi, SidesOnDifferentProvidersAreUnreachableWithBothNamed) {
  set_for(1, "WEFT_OFI_PROVIDER=udp");
  run(
      [](Side& side) {
        weft_endpoint_t* endpoint = nullptr;
        expect_error(weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint),
                     WEFT_ERR_UNREACHABLE, {"ofi/lo:", "the peer's provider is udp;ofi_rxd, and this side's is"});
      },
      [](Side&) {});
}

TEST_P(Ofi, APacketThatTheProviderLosesFailsTheEndpointInsteadOfHangingIt) {
  set("WEFT_OFI_PROVIDER=strict");
  set("WEFT_KEEPALIVE_TIMEOUT=1s");
  prepare([](int rank) { setenv("LOSE_SEND", rank == 0 ? "20" : "0", 1); });
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        weft_status_t status = WEFT_OK;
        for (int i = 0; i < 30 && status == WEFT_OK; ++i) {
          link.send_number(i);
          status = link.flush_outcome();
        }
        expect_status(status, WEFT_ERR_PEER_LOST);
        expect_words(sender.next_failure().message, {"not confirmed what was sent", "WEFT_KEEPALIVE_TIMEOUT"});
      },
      [](Side& receiver) { receiver.listen(); });
}

TEST_P(Ofi, AGetFromAStoppedPeerCannotTouchItsBufferAfterAForcedClose) {
  constexpr std::size_t kLength = 8 * kMiB;
  set("WEFT_CLOSE_TIMEOUT=300ms");
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        expect_bytes(remote.get(kShort, 8), View(pattern(kLength, 1)).first(8));
        initiator.barrier();
        const auto target = initiator.hear<pid_t>();
        initiator.until([&] { return is_stopped(target); });
        Bytes buffer(kLength);
        Tracker get;
        initiator.start(get, [&](auto* done) { return remote.try_get(kZcopy, buffer, 0, done); });
        expect_words(description_of(initiator.worker()), {"requests are with the provider"});
        expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
        expect_system(kill(target, SIGCONT) == 0);
        initiator.await(get, WEFT_ERR_CANCELED);
        expect_status(wait_for(initiator.worker(), 500ms, [] { return false; }), WEFT_ERR_TIMED_OUT);
        expect_zeroes(buffer);
      },
      [&](Side& target) {
        target.expose(pattern(kLength, 1));
        target.barrier();
        target.tell(getpid());
        raise(SIGSTOP);
      });
}

}  // namespace
}  // namespace weft::test
