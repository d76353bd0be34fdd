// Short messages that the endpoint writes into a packet by itself, in a burst.
#include "packet/party.h"
#include "uct/base/packet/wire.h"

namespace weft::test {
namespace {

// The records of the packet's first burst, or nothing.
ucs::MutableBytes burst_in(ucs::MutableBytes packet) {
  if (ucs::ByteReader(packet).read<uct::PacketHeader>().kind != uct::PacketHeader::kData) return {};
  for (std::size_t end = sizeof(uct::PacketHeader); end < packet.size();) {
    const std::size_t start = uct::PackedFrame::start_after(end);
    const auto frame = ucs::ByteReader(packet.subspan(start - sizeof(uct::PackedFrame))).read<uct::PackedFrame>();
    if (frame.type == uct::kBurst) return packet.subspan(start, frame.length);
    end = start + frame.length;
  }
  return {};
}

class Burst : public PartyTest {
 protected:
  Burst() { uct::simulated::latency = 1; }  // so that the slowest build sends in bursts

  // Mostly short ones, of every length, with no progress until there is back-pressure. Each is followed by a tagged
  // one, as only those go into bursts in a debug build. Returns how many of the first kind were sent.
  static std::size_t flood(const Party& from, const Party& to, std::size_t count) {
    weft_endpoint_t* endpoint = from.connect(to);
    Note note{0, 0};
    for (; note.number < count && from.errors.empty(); ++note.number) {
      const std::size_t length = note.number % 97 == 96 ? sizeof note : 16 + note.number % 19;
      run({&from, &to}, [&] { return weft_am_short(endpoint, kAnswer, &note, length, 0) != WEFT_NO_RESOURCE; });
      const weft_envelope_t envelope{note.number, 0, 0, 0};
      run({&from, &to}, [&] { return weft_tag_send_short(endpoint, &envelope, &note, 8, 0) != WEFT_NO_RESOURCE; });
    }
    return note.number;
  }

  static std::uint64_t drop_next_tagged(const Party& from, const Party& to) {
    const weft_tag_filter_t any{};
    weft_tag_info_t info{};
    weft_claim_t* claim = nullptr;
    run({&from, &to}, [&] { return weft_tag_probe(to.worker, &any, &info, sizeof info, &claim) == WEFT_OK; });
    expect_ok(weft_tag_receive_claimed(to.worker, claim, nullptr, 0, 0, nullptr));
    return info.envelope.tag;
  }
};

TEST_F(Burst, ItsMessagesKeepTheirPlaceAmongOthersThoughPacketsAreLost) {
  constexpr std::size_t kCount = 20'000;
  static std::atomic<std::size_t> bursts;
  bursts = 0;
  uct::simulated::meddler = [](ucs::MutableBytes packet) { bursts += burst_in(packet).empty() ? 0 : 1; };
  uct::simulated::percent_lost = 3;
  Party near, far;
  flood(near, far, kCount);
  run({&near, &far}, [&] { return far.arrived == kCount; });
  for (std::uint64_t tag = 0; tag < kCount; ++tag) ASSERT_EQ(drop_next_tagged(near, far), tag);
  EXPECT_GT(bursts, 0);
  EXPECT_EQ(near.counters().am_sent_bytes, far.counters().am_received_bytes);
  EXPECT_TRUE(near.errors.empty() && far.errors.empty());
}

TEST_F(Burst, ARecordThatRunsPastItEndsTheEndpoint) {
  uct::simulated::meddler = [](ucs::MutableBytes packet) {
    const ucs::MutableBytes burst = burst_in(packet);
    if (!burst.empty()) ucs::ByteWriter(burst).write(uint32_t(burst.size()));  // a header starts with the length
  };
  Party near, far;
  const std::size_t sent = flood(near, far, 20'000);
  run({&near, &far}, [&] { return !near.errors.empty(); });
  EXPECT_LT(far.arrived, sent);
}

}  // namespace
}  // namespace weft::test
