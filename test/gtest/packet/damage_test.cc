// Packets that a broken peer could send.
#include "base/actor.h"
#include "packet/simulated_ud.h"
#include "uct/base/packet/wire.h"

namespace weft::test {
namespace {

using uct::PacketHeader;

class DamagedPacket : public testing::Test {
 protected:
  ~DamagedPacket() override { uct::simulated::meddler = nullptr; }

  // Overwrites a field in the body of each packet of that kind.
  template <PacketHeader::Kind kKind, std::size_t kOffset, auto kValue>
  static void damage() {
    uct::simulated::meddler = [](ucs::MutableBytes packet) {
      if (ucs::ByteReader(packet).read<PacketHeader>().kind == kKind)
        ucs::ByteWriter(packet.subspan(sizeof(PacketHeader) + kOffset)).write(kValue);
    };
  }

  void expect_failure(Words words) {
    expect_ok(weft_am_short(near_.connect(far_), 0, nullptr, 0, 0));
    run({&near_, &far_}, [&] { return near_.error != WEFT_OK; });
    expect_words(near_.why.data(), words);
    EXPECT_EQ(far_.arrived, 0);
  }

  Stage stage_{{}, uct::simulated::catalog()};
  Actor near_{stage_};
  Actor far_{stage_};
};

TEST_F(DamagedPacket, AHelloThatOffersTooShortPacketsIsRefused) {
  damage<PacketHeader::kHello, offsetof(uct::Hello, max_packet), std::uint32_t{535}>();
  expect_failure({"the peer refused", "cannot take packets of 535 bytes"});
  EXPECT_EQ(near_.error, WEFT_ERR_PROTOCOL);
}

TEST_F(DamagedPacket, AHelloThatOffersTooLongPacketsIsRefused) {
  damage<PacketHeader::kHello, offsetof(uct::Hello, max_packet), std::uint32_t{1025}>();
  expect_failure({"the peer refused", "cannot take packets of 1025 bytes, but at most 1024"});
  EXPECT_EQ(near_.error, WEFT_ERR_PROTOCOL);
}

TEST_F(DamagedPacket, AFrameThatRunsPastItEndsTheEndpoint) {
  damage<PacketHeader::kData, offsetof(uct::PackedFrame, length), std::uint16_t{1}>();
  expect_failure({"the peer has closed its end"});
}

}  // namespace
}  // namespace weft::test
