// ud's reliability as a state machine: two streams on a simulated wire, with a simulated clock.
#include "uct/base/packet/stream.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <optional>
#include <random>

namespace weft::uct {
namespace {

using namespace std::chrono_literals;

struct Weather {
  double loss = 0;
  double duplicates = 0;
  double reordering = 0;  // such a packet takes up to 50 times as long
  double refusals = 0;    // the device has no room, or no spare receive buffer
};

// Carries packets between two places. What is still in it when a stream ends reaches the next stream in that place.
class Network {
 public:
  static constexpr Duration kDelay = 5us;

  Network(const Weather& weather, uint32_t seed) : weather_(weather), random_(seed) {}

  bool chance(double probability) { return probability != 0 && std::bernoulli_distribution(probability)(random_); }
  uint32_t below(uint32_t limit) { return random_() % limit; }
  bool refuses() { return chance(weather_.refusals); }

  void carry(int to, Bytes packet) {
    if (drops(ByteReader(packet).read<PacketHeader>())) return;
    do {
      const Duration delay = chance(weather_.reordering) ? kDelay * (1 + below(50)) : kDelay;
      if (!chance(weather_.loss)) in_flight.emplace(now + delay, Parcel{to, {packet.begin(), packet.end()}});
    } while (chance(weather_.duplicates));
  }

  Packet& new_packet() { return *new (*pool.get()) Packet(pool, 0); }

  struct Parcel {
    int to;
    std::vector<std::byte> bytes;
  };

  Time now{1s};
  std::multimap<Time, Parcel> in_flight;
  std::function<bool(const PacketHeader&)> drops = [](const PacketHeader&) { return false; };
  ucs::Log log;
  ucs::MemoryPool pool{{"packets", Packet::footprint(64), alignof(Packet)}, log};

 private:
  Weather weather_;
  std::minstd_rand random_;
};

// Sends numbered packets, and checks those that it gets.
class Party final : private Stream::Wire {
 public:
  Party(Network& network, int place, LinkId id, uint8_t window, Stream::Delivery delivery)
      : stream(*this, {delivery, 0, window}, id), network_(network), place_(place) {}

  void receive(Bytes bytes) {
    Packet& packet = network_.new_packet();
    std::ranges::copy(bytes, packet.data());
    packet.length = bytes.size();
    if (!stream.receive(packet, !is_choosy || !network_.refuses())) ++rejected;
  }

  void act() {
    if (network_.now >= stream.deadline()) stream.expire(network_.now);
    while (Packet* packet = network_.now >= away_until ? stream.take() : nullptr) {
      const auto [generation, number] = ByteReader(packet->bytes().subspan(sizeof(PacketHeader))).read<LinkId>();
      is_in_order = is_in_order && generation == stream.peer().generation && number == received++;
      stream.give_back(*packet);
    }
    for (; sent < to_send && stream.has_room(); ++sent) {
      Packet& packet = network_.new_packet();
      const LinkId payload{stream.id().generation, sent};
      std::memcpy(packet.data() + sizeof(PacketHeader), &payload, sizeof payload);
      packet.length = sizeof(PacketHeader) + sizeof payload;
      stream.push(packet);
    }
    if (sent < to_send) stream.await_room();
    is_blocked_ = !stream.pump();
  }

  [[nodiscard]] Time next_turn() const {
    const Time turn = is_blocked_ ? network_.now + 1us : stream.deadline();
    return away_until > network_.now ? std::min(turn, away_until) : turn;
  }

  Stream stream;
  uint32_t to_send = 0;
  uint32_t sent = 0;
  uint32_t received = 0;
  uint32_t rejected = 0;
  uint32_t signals = 0;
  bool is_in_order = true;
  bool is_choosy = false;
  Time away_until{};

 private:
  Time now() override { return network_.now; }
  bool transmit(Packet& packet) override { return carry(packet.bytes()); }
  bool signal(Bytes packet) override { return carry(packet) && ++signals != 0; }
  bool carry(Bytes packet) {
    if (network_.refuses()) return false;
    network_.carry(1 - place_, packet);
    return true;
  }

  Network& network_;
  int place_;
  bool is_blocked_ = false;
};

struct Pair {
  // The generations lie just below 2^32, so that the sequence numbers wrap.
  explicit Pair(Network& on, uint32_t serial = 0, uint8_t window = kWidestWindow,
                Stream::Delivery delivery = Stream::Delivery::kLossy)
      : network(on),
        a(on, 0, {0, UINT32_MAX - 10 - 2 * serial}, window, delivery),
        b(on, 1, {0, UINT32_MAX - 11 - 2 * serial}, window, delivery) {
    a.stream.open(b.stream.id(), window);
    b.stream.open(a.stream.id(), window);
  }

  // False if nothing is left to happen first, or a simulated minute passes.
  bool run_until(const std::function<bool()>& is_done) {
    for (const Time limit = network.now + 60s;;) {
      a.act();
      b.act();
      if (is_done()) return true;
      const Time arrival = network.in_flight.empty() ? ucs::kNever : network.in_flight.begin()->first;
      const Time next = std::min({arrival, a.next_turn(), b.next_turn()});
      if (next > limit) return false;
      network.now = std::max(network.now, next);
      if (arrival != next) continue;
      const Network::Parcel parcel = std::move(network.in_flight.extract(network.in_flight.begin()).mapped());
      (parcel.to == 0 ? a : b).receive(parcel.bytes);
    }
  }
  bool deliver_all() {
    return run_until([&] { return b.received >= a.to_send && a.received >= b.to_send; });
  }
  void run_out() {
    run_until([] { return false; });
  }

  Network& network;
  Party a;
  Party b;
};

std::function<bool(const PacketHeader&)> drop_once(std::function<bool(const PacketHeader&)> is_victim) {
  return [is_victim = std::move(is_victim), has_dropped = false](const PacketHeader& header) mutable {
    return is_victim(header) && !std::exchange(has_dropped, true);
  };
}

// Each schedule makes three streams in turn, in the same places. Some are closed, and some just dropped.
TEST(UdReliability, DeliversOnceAndInOrderOnTenThousandSchedulesOfLossDuplicatesAndReordering) {
  uint64_t rejected = 0;
  for (uint32_t seed = 1; seed <= 10'000; ++seed) {
    Network network(
        {.loss = 0.2, .duplicates = seed % 2 * 0.1, .reordering = seed % 3 * 0.15, .refusals = seed % 5 * 0.02}, seed);
    for (uint32_t serial = 0; serial < 3; ++serial) {
      Pair pair(network, serial, kNarrowestWindow << network.below(4));
      pair.a.to_send = network.below(100);
      pair.b.to_send = network.below(2) * network.below(30);
      pair.b.away_until = network.now + network.below(2) * network.below(3000) * 10us;
      pair.a.is_choosy = pair.b.is_choosy = true;
      if (network.chance(0.2)) {
        ASSERT_TRUE(pair.run_until([&] { return pair.b.received >= pair.a.to_send / 2; })) << "seed " << seed;
      } else {
        ASSERT_TRUE(pair.run_until([&] { return pair.a.sent == pair.a.to_send && pair.a.received == pair.b.to_send; }))
            << "seed " << seed;
        pair.a.stream.finish();
        ASSERT_TRUE(pair.run_until([&] { return pair.a.stream.is_finished(); })) << "seed " << seed;
        pair.b.away_until = {};
        pair.b.act();
        ASSERT_EQ(pair.b.received, pair.a.to_send) << "seed " << seed;
        ASSERT_TRUE(pair.b.stream.peer_has_finished()) << "seed " << seed;
      }
      ASSERT_TRUE(pair.a.is_in_order && pair.b.is_in_order) << "seed " << seed;
      rejected += pair.a.rejected + pair.b.rejected;
    }
    ASSERT_EQ(network.pool.in_use(), 0U) << "seed " << seed;
  }
  EXPECT_GT(rejected, 10'000U) << "too few old packets met a new stream";
}

TEST(UdReliability, ResendsOnlyTheLostPacketAndWithoutWaitingForATimeout) {
  Network network({}, 1);
  Pair pair(network);
  network.drops = drop_once([&](const PacketHeader& header) {
    return header.kind == PacketHeader::kData && header.sequence == pair.a.stream.id().generation + 3;
  });
  pair.a.to_send = 20;
  const Time start = network.now;
  ASSERT_TRUE(pair.deliver_all());
  EXPECT_EQ(network.now - start, 3 * Network::kDelay);
  pair.run_out();
  EXPECT_EQ(pair.a.stream.resends(), 1U);
}

TEST(UdReliability, TheTimeoutForALostLastPacketFollowsTheMeasuredRoundTrip) {
  Network network({}, 1);
  Pair pair(network);
  pair.a.to_send = 200;
  pair.run_out();
  network.drops = drop_once([](const PacketHeader& header) { return header.kind == PacketHeader::kData; });
  ++pair.a.to_send;
  const Time start = network.now;
  ASSERT_TRUE(pair.deliver_all());
  EXPECT_LT(network.now - start, 300us);
  EXPECT_EQ(pair.a.stream.resends(), 1U);
}

TEST(UdReliability, ACleanWireCarriesNothingTwiceAndFewAcknowledgementsAndThenFallsSilent) {
  Network network({}, 1);
  Pair pair(network);
  pair.a.to_send = 8000;
  pair.run_out();
  EXPECT_EQ(pair.b.received, 8000U);
  EXPECT_EQ(pair.a.stream.resends(), 0U);
  EXPECT_LT(pair.b.signals, 8000U / 3);
  EXPECT_EQ(std::min(pair.a.stream.deadline(), pair.b.stream.deadline()), ucs::kNever);
}

TEST(UdReliability, OnePercentOfLossCostsLessThanHalfTheRate) {
  const auto time_with = [](double loss) {
    Network network({.loss = loss}, 1);
    Pair pair(network);
    pair.a.to_send = 20'000;
    EXPECT_TRUE(pair.deliver_all());
    EXPECT_LT(pair.a.stream.resends(), 2 * loss * pair.a.to_send + 1);
    return network.now - Time(1s);
  };
  EXPECT_LT(time_with(0.01), 2 * time_with(0));
}

TEST(UdReliability, ASenderLearnsOfRoomThoughTheNewsIsLost) {
  Network network({}, 1);
  Pair pair(network, 0, kNarrowestWindow);
  pair.a.to_send = 3 * kNarrowestWindow;
  pair.b.away_until = network.now + 5s;
  ASSERT_TRUE(pair.run_until([&] { return network.now >= Time(5s); }));
  EXPECT_EQ(pair.a.sent, kNarrowestWindow);
  network.drops = [&](const PacketHeader&) { return network.now == pair.b.away_until; };
  EXPECT_TRUE(pair.deliver_all());
}

TEST(UdReliability, ASilentPeerIsAskedEverMoreRarely) {
  Network network({.loss = 1}, 1);
  Pair pair(network);
  pair.a.to_send = 30;
  pair.run_out();
  EXPECT_GT(pair.a.stream.resends(), 100U);
  EXPECT_LT(pair.a.stream.resends(), 300U);  // in a minute
}

TEST(UdReliability, AGoodbyeThatNobodyAnswersIsGivenUpSoon) {
  Network network({}, 1);
  Pair pair(network);
  network.drops = [](const PacketHeader& header) { return header.kind == PacketHeader::kGoodbye; };
  pair.a.stream.finish();
  ASSERT_TRUE(pair.run_until([&] { return pair.a.stream.is_finished(); }));
  EXPECT_LT(network.now, Time(1500ms));
  EXPECT_GT(pair.a.signals, 5U);
}

TEST(Stream, OnAWireThatOnlyReordersNothingIsResentAndGoodbyeComesLast) {
  for (uint32_t seed = 1; seed <= 1000; ++seed) {
    Network network({.reordering = 0.4, .refusals = seed % 3 * 0.05}, seed);
    Pair pair(network, 0, kNarrowestWindow << network.below(4), Stream::Delivery::kInAnyOrder);
    pair.a.to_send = network.below(200);
    ASSERT_TRUE(pair.run_until([&] { return pair.a.sent == pair.a.to_send; })) << "seed " << seed;
    pair.a.stream.finish();
    ASSERT_TRUE(pair.run_until([&] { return pair.a.stream.is_finished(); })) << "seed " << seed;
    ASSERT_TRUE(pair.b.stream.peer_has_finished() && pair.b.is_in_order) << "seed " << seed;
    ASSERT_EQ(pair.b.received, pair.a.to_send) << "seed " << seed;
    ASSERT_EQ(pair.a.stream.resends(), 0U);
  }
}

TEST(Stream, IsStuckIfAWireThatShouldLoseNothingDoes) {
  for (const bool loses : {false, true}) {
    Network network({}, 1);
    Pair pair(network, 0, kWidestWindow, Stream::Delivery::kInAnyOrder);
    network.drops = drop_once([&](const PacketHeader&) { return loses; });
    pair.a.to_send = 3;
    pair.a.stream.probe();
    pair.run_out();
    pair.a.stream.is_stuck();
    EXPECT_EQ(pair.a.stream.is_stuck(), loses);
  }
}

TEST(Stream, OnAWireThatLosesNothingItKeepsNoPacketAndOnlyReturnsCredit) {
  Network network({}, 1);
  Pair pair(network, 0, 16, Stream::Delivery::kInOrder);
  pair.a.to_send = 1600;
  pair.b.away_until = network.now + 1s;
  pair.a.act();
  EXPECT_EQ(pair.a.sent, 16U);
  EXPECT_EQ(network.pool.in_use(), 0U);
  ASSERT_TRUE(pair.deliver_all());
  EXPECT_TRUE(pair.b.is_in_order);
  EXPECT_LE(pair.b.signals, 200U);
}

}  // namespace
}  // namespace weft::uct
