// Atomics that a registration gives to a device.
#include "support/atomics.h"
#include "support/harness.h"
#include "verbs/faults.h"

namespace weft::test {
namespace {

weft_interface_attr_t rc_interface(const Side& side) {
  for (std::size_t index = 0;; ++index) {
    weft_interface_t* iface = nullptr;
    expect_ok(weft_worker_interface(side.worker(), index, &iface));
    const weft_interface_attr_t attr = query(weft_interface_query, iface);
    if (attr.transport == std::string_view("rc")) return attr;
  }
}

Region& expose_to_device(Side& side, std::size_t length) {
  EXPECT_NE(rc_interface(side).has_atomics, 0);
  return side.expose(length, {.atomics_device = rc_interface(side).device});
}

TEST_P(Rc, EveryAtomicOfADeviceIsNativeAndNeedsNothingOfTheTarget) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).native == kEveryOperation; });
        check_posted_atomics(remote);
        check_fetching_atomics(initiator, remote);
        check_order_of_atomics(initiator, {remote, remote.rkey, remote.base + 32}, 300);
        EXPECT_EQ(initiator.counters().emulated, 0U);
        initiator.barrier();
      },
      [](Side& target) {
        expose_to_device(target, 40);
        target.barrier(kAway);
      });
}

TEST_P(Rc, AtomicsThatComeAsMessagesGoThroughTheDeviceToo) {
  prepare([](int rank) { faults().no_atomics = rank == 0; });
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        check_posted_atomics(remote);
        check_fetching_atomics(initiator, remote);
        EXPECT_EQ(initiator.counters().emulated, initiator.counters().atomics);
      },
      [](Side& target) { expose_to_device(target, 32); });
}

// Whether the CPU and Soft-RoCE exclude each other says nothing of a card, so this also counts the target's requests.
TEST_P(Rc, AtomicsOnOneWordOverRcUdSharedMemoryAndSelfAllGoThroughTheDeviceAndAddUp) {
  constexpr std::uint32_t kEach = 300;
  set_for(0, "WEFT_TLS=rc,ud,sm");
  set_for(2, "WEFT_TLS=ud");
  set_for(3, "WEFT_TLS=sm");
  run_each(4, [&](Side& side) {
    weft_memory_t* memory = nullptr;
    if (side.rank() == 0) {
      const weft_memory_params_t params = params_for({.atomics_device = rc_interface(side).device});
      expect_ok(weft_memory_allocate(side.context(), 8, &params, &memory));
      side.offer(memory);
    }
    const Bytes key = side.rank() == 0 ? packed_key_of(memory) : side.hear_bytes();
    weft_endpoint_t* endpoint = nullptr;
    expect_ok(weft_connect(side.worker(), side.address(0).data(), side.address(0).size(), nullptr, &endpoint));
    const Remote remote = Link(side, endpoint).unpack(key);
    for (std::uint32_t i = 0; i < kEach; ++i) {
      remote.post(kAddOne);
      remote.post({WEFT_ATOMIC_ADD, 4, 1, 0}, 4);
    }
    remote.flush();
    side.barrier();
    EXPECT_EQ(query(weft_rkey_query, remote.rkey).native & WEFT_OP_ATOMIC,
              side.rank() == 1 ? unsigned{WEFT_OP_ATOMIC} : 0U);
    EXPECT_EQ(remote.fetch({WEFT_ATOMIC_OR, 8, 0, 0}), (std::uint64_t{4} * kEach << 32) + std::uint64_t{4} * kEach);
    EXPECT_TRUE(side.rank() != 0 || faults().signalled >= int{3 * 2 * kEach});
  });
}

TEST_P(Rc, APostedLoopOfCompareSwapEndsThoughItsCallerIsAwayOrClosesByForce) {
  constexpr weft_atomic_t kFlip = {WEFT_ATOMIC_XOR, 8, 0xff, 0};
  run(
      [&](Side& initiator) {
        const Remote remote = initiator.attach();
        remote.post(kFlip);
        initiator.barrier(kAway);
        remote.post(kFlip, 8);
        remote.close(WEFT_CLOSE_FORCE);
        initiator.barrier(kAway);
      },
      [](Side& target) {
        const Bytes start = {1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0};
        const Region& region = target.expose(start, {.atomics_device = rc_interface(target).device});
        for (const std::size_t word : {0, 1}) {
          target.until([&] { return region.word(word) == 0x1fe; });
          target.barrier();
        }
      });
}

TEST_P(Rc, ARegistrationThatADeviceCannotDoAtomicsOnIsRefused) {
  run([](Side& side) {
    const Pages pages(kKiB);
    const auto attempt = [&](std::size_t offset, std::size_t length, const RegionOptions& options) {
      const weft_memory_params_t params = params_for(options);
      weft_memory_t* memory = nullptr;
      return weft_memory_register(side.context(), &pages.bytes()[offset], length, &params, &memory);
    };
    const char* device = rc_interface(side).device;
    expect_error(attempt(0, 8, {.atomics_device = "mlx5_99"}), WEFT_ERR_UNSUPPORTED, {"mlx5_99", "weft_info"});
    expect_error(attempt(4, 8, {.atomics_device = device}), WEFT_ERR_INVALID, {"multiples of 8"});
    expect_error(attempt(0, 12, {.atomics_device = device}), WEFT_ERR_INVALID, {"multiples of 8"});
    expect_error(attempt(0, 8, {.flags = WEFT_MEMORY_UNPINNED, .atomics_device = device}), WEFT_ERR_INVALID,
                 {"pinned"});
  });
}

// The outcome of an atomic that the side does on its own memory, through a new endpoint.
weft_status_t add_one(Side& side, const Region& region, std::string& message) {
  const Remote remote = side.connect().unpack(packed_key_of(region.memory));
  std::uint64_t old = 0;
  const weft_status_t status = side.outcome([&](auto* done) { return remote.try_fetch(kAddOne, &old, 0, done); });
  message = weft_last_error();
  side.settle();
  while (side.untaken_failures() != 0) message += side.next_failure().message;
  return status;
}

TEST_P(Rc, AnAtomicThatTheTargetsDeviceRefusesOrFailsIsAnErrorAndTheNextSucceeds) {
  run([](Side& side) {
    const Region& region = side.make_region(8, {.atomics_device = rc_interface(side).device});
    std::string message;
    faults().refused_call = "ibv_post_send";
    expect_status(add_one(side, region, message), WEFT_ERR_SYSTEM);
    expect_words(message, {"cannot post an atomic"});
    faults().refused_call = nullptr;
    faults().next_status = IBV_WC_GENERAL_ERR;
    expect_status(add_one(side, region, message), WEFT_ERR_SYSTEM);
    expect_words(message, {"an atomic on the target's side", "dmesg"});
    const std::uint64_t before = region.first_word();
    expect_ok(add_one(side, region, message));
    EXPECT_EQ(region.first_word(), before + 1);
  });
}

TEST_P(Rc, AnAtomicThatTheTargetsDeviceNeverCompletesTimesOut) {
  set("WEFT_RC_TIMEOUT=5ms");
  run([](Side& side) {
    const Region& region = side.make_region(8, {.atomics_device = rc_interface(side).device});
    std::string message;
    faults().holds_completions = true;
    expect_status(add_one(side, region, message), WEFT_ERR_TIMED_OUT);
    expect_words(message, {"does not complete an atomic"});
  });
}

}  // namespace
}  // namespace weft::test
