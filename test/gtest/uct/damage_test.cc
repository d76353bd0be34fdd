// Addresses and keys that are cut short, damaged, mixed up or from a later version.
#include "support/harness.h"

namespace weft::test {
namespace {

using Reader = Call<weft_status_t(View)>;

void expect_any_damage_refused(const Bytes& good, Reader read, const char* noun) {
  expect_ok(read(good));
  for (std::size_t length = 1; length < good.size(); ++length) {
    SCOPED_TRACE("cut to " + std::to_string(length) + " bytes");
    // A copy of just this length, so that a sanitizer sees any read past it.
    expect_error(read(Bytes(good.data(), good.data() + length)), WEFT_ERR_INVALID, {noun});
  }

  int taken_for_another_version = 0;
  for (std::size_t bit = 0; bit < 8 * good.size(); ++bit) {
    SCOPED_TRACE("bit " + std::to_string(bit) + " flipped");
    Bytes damaged = good;
    damaged[bit / 8] ^= 1 << bit % 8;
    const weft_status_t status = read(damaged);
    if (status != WEFT_ERR_VERSION) {
      expect_error(status, WEFT_ERR_INVALID, {noun});
    } else if (damaged[bit / 8] > good[bit / 8] && taken_for_another_version++ == 0) {
      expect_error(status, WEFT_ERR_VERSION,
                   {"version", std::to_string(good[bit / 8]), std::to_string(damaged[bit / 8])});
    }
  }
  EXPECT_GT(taken_for_another_version, 0) << "no byte holds a version";
  expect_error(read(Bytes(good.size())), WEFT_ERR_INVALID, {noun});
}

weft_status_t try_connect(Side& side, View address) {
  weft_endpoint_t* endpoint = nullptr;
  return weft_connect(side.worker(), address.data(), address.size(), nullptr, &endpoint);
}

weft_status_t try_unpack(const Link& link, View key) {
  weft_rkey_t* rkey = nullptr;
  return weft_rkey_unpack(link, key.data(), key.size(), &rkey);
}

TEST_P(EveryPath, ADamagedAddressIsRefusedWithTheCause) {
  run(
      [](Side& side) {
        std::uint64_t id = 0;
        expect_any_damage_refused(
            side.address(), [&](View address) { return try_connect(side, address); }, "address");
        expect_any_damage_refused(
            side.address(), [&](View address) { return weft_address_worker_id(address.data(), address.size(), &id); },
            "address");
      },
      [](Side&) {});
}

TEST_P(EveryPath, ADamagedKeyIsRefusedWithTheCause) {
  run(
      [](Side& initiator) {
        const Link link = initiator.connect();
        const Bytes good = initiator.hear_bytes();
        expect_any_damage_refused(
            good, [&](View key) { return try_unpack(link, key); }, "key");
        EXPECT_EQ(link.unpack(good).fetch(kAddOne), 0U);
      },
      [](Side& target) { target.expose(8); });
}

TEST_F(Api, AKeyIsNotTakenForAnAddressNorAnAddressForAKey) {
  run([](Side& side) {
    expect_error(try_connect(side, packed_key_of(side.make_region(8).memory)), WEFT_ERR_INVALID, {"address"});
    expect_error(try_unpack(side.connect(), side.address()), WEFT_ERR_INVALID, {"key"});
  });
}

TEST_P(EveryPathBetweenProcesses, AKeyFromOnePeerReachesNothingOfAnother) {
  // Forked from one parent, both targets have their regions at the same address.
  run_star(
      [](Side& initiator) {
        const Bytes key = initiator.hear_bytes(1);
        const Link wrong = initiator.connect(2);
        weft_rkey_t* rkey = nullptr;
        weft_status_t status = weft_rkey_unpack(wrong, key.data(), key.size(), &rkey);
        if (status == WEFT_OK) {
          const Remote remote(wrong, rkey, query(weft_rkey_query, rkey).address);
          const Bytes data = pattern(8, 1);
          status = initiator.outcome(
              [&](auto* done) { return remote.try_put(kZcopy, data, 0, WEFT_REMOTE_COMPLETE, done); });
          remote.close(WEFT_CLOSE_FORCE);
          if (initiator.untaken_failures() > 0) initiator.next_failure();
        }
        EXPECT_TRUE(status == WEFT_ERR_ACCESS || status == WEFT_ERR_INVALID) << weft_status_string(status);
        initiator.barrier();
      },
      2,
      [](Side& target) {
        const Region& region = target.expose(8);
        target.barrier();
        expect_zeroes(region.bytes);
      });
}

}  // namespace
}  // namespace weft::test
