// InfiniBand's addresses, on a Soft-RoCE port that poses as one of its ports, and ports that cannot reach each other.
#include "support/harness.h"
#include "verbs/faults.h"

namespace weft::test {
namespace {

constexpr std::uint64_t kDefaultPrefix = 0xfe80'0000'0000'0000;

std::uint16_t lid_of(int rank) { return 0x1234 + rank; }

void expect_route(const ibv_ah_attr& route, std::uint16_t lid, bool is_global) {
  EXPECT_EQ(route.dlid, lid);
  EXPECT_EQ(route.sl, 9);
  ASSERT_EQ(route.is_global != 0, is_global);
  if (!is_global) return;
  EXPECT_EQ(be64toh(route.grh.dgid.global.subnet_prefix), kDefaultPrefix);
  EXPECT_EQ(be64toh(route.grh.dgid.global.interface_id), lid);
  EXPECT_EQ(route.grh.sgid_index, 0);
  EXPECT_GT(route.grh.hop_limit, 1);
}

TEST_P(Verbs, InTheGuestInfiniBandPeersAreReachedByLidAndAlsoByGidIfEitherPortNeedsThat) {
  set("WEFT_IB_SL=9");
  set("WEFT_IB_PKEY=2");
  for (const bool is_global : {false, true}) {
    std::atomic<int> routes = 0;
    prepare([&](int rank) {
      faults().partitions = {0xffff, std::uint16_t(rank == 0 ? 0x8002 : 0x0002)};  // a full member, and a limited one
      faults().lid = lid_of(rank);
      faults().needs_global_route = is_global && rank == 1;
      faults().on_route = [&, rank](const ibv_ah_attr& route) {
        expect_route(route, lid_of(1 - rank), is_global);
        ++routes;
      };
    });
    run_each(2, [&](Side& side) {
      side.expose(kKiB);
      const Remote remote = side.attach();
      remote.put(kBcopy, pattern(kKiB, 1));
      remote.flush();
      expect_bytes(remote.get(kBcopy, kKiB), pattern(kKiB, 1));
      EXPECT_GT(routes, 0);
      EXPECT_EQ(faults().partition_index, 1);
    });
  }
}

void expect_unreachable(Side& side, int rank, Words words, Where where = {}) {
  weft_endpoint_t* endpoint = nullptr;
  const Bytes& address = side.address(rank);
  expect_error(weft_connect(side.worker(), address.data(), address.size(), nullptr, &endpoint), WEFT_ERR_UNREACHABLE,
               words, where);
}

TEST_P(Rc, InTheGuestAPeerOnAnotherFabricPartitionOrKindOfGidIsUnreachableAndTheReasonIsGiven) {
  set_for(3, "WEFT_IB_GID_INDEX=0");
  prepare([](int rank) {
    if (rank < 2) faults().partitions = {std::uint16_t(0x8001 + rank)};
  });
  run_each(4, [](Side& side) {
    if (side.rank() == 0) expect_unreachable(side, 1, {"another subnet or partition"});
    if (side.rank() == 1) expect_unreachable(side, 2, {"the peer is on RoCE v2, and this port on InfiniBand"});
    if (side.rank() == 2) expect_unreachable(side, 3, {"the peer's GID is fe80:", "is 10.", "WEFT_IB_GID_INDEX"});
  });
}

}  // namespace
}  // namespace weft::test
