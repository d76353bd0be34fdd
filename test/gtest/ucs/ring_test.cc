// The ring of records. test/model checks its memory orderings.
#include "ucs/datastruct/ring.h"

#include <array>
#include <random>

#include "support.h"

namespace weft::ucs {
namespace {

// Records are numbered by their tags. No byte of payload is zero, so any that is left over could pass for a header.
class RingOfSize : public testing::TestWithParam<size_t> {
 protected:
  static std::byte payload_byte(uint32_t tag, size_t index) { return std::byte((tag + index) % 255 + 1); }

  bool send(size_t length, size_t reserved) {
    std::byte* room = writer_.reserve(reserved);
    if (room == nullptr) return false;
    EXPECT_LE(room + reserved, ring_.data + RingMemory::footprint(ring_.size));
    ++sent_;
    for (size_t i = 0; i < length; ++i) room[i] = payload_byte(sent_, i);
    writer_.commit(sent_, length);
    return true;
  }

  bool send(size_t length) { return send(length, length); }

  testing::AssertionResult receive(size_t length) {
    const RingReader::Record record = reader_.peek();
    if (record.tag != ++received_ || record.length != length) {
      return testing::AssertionFailure() << "record " << received_ << " has tag " << record.tag << " and length "
                                         << record.length;
    }
    for (size_t i = 0; i < length; ++i) {
      if (reader_.payload(record)[i] != payload_byte(received_, i)) return testing::AssertionFailure() << "byte " << i;
    }
    if (reader_.pop(record)) reader_.publish();
    return testing::AssertionSuccess();
  }

  size_t random_length(std::mt19937& random) const { return random() % (max_payload_ + 1) >> random() % 4; }

  const size_t max_payload_ = RingMemory::max_payload(GetParam());
  std::vector<uint64_t> words_ = std::vector<uint64_t>(RingMemory::footprint(GetParam()) / 8);
  std::atomic<uint64_t> consumed_ = 0;
  const RingMemory ring_{reinterpret_cast<std::byte*>(words_.data()), GetParam(), &consumed_};
  RingWriter writer_{ring_};
  RingReader reader_{ring_};
  uint32_t sent_ = 0;
  uint32_t received_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Bytes, RingOfSize, testing::Values(RingMemory::kSmallestSize, 192, 320, 1024, 12 << 10),
                         testing::PrintToStringParamName());

TEST_P(RingOfSize, FillsAndDrainsWithRecordsOfEveryLength) {
  for (size_t length = 0; length <= max_payload_; ++length) {
    const uint64_t start = writer_.position();
    while (send(length)) ASSERT_LE(writer_.position() - start, ring_.size) << length;
    ASSERT_GE(writer_.position() - start, ring_.size / 2) << length;
    while (received_ != sent_) ASSERT_TRUE(receive(length));
    ASSERT_FALSE(reader_.peek());
    ASSERT_EQ(reader_.position(), writer_.position());
  }
}

TEST_P(RingOfSize, OldPayloadNeverPassesForAHeader) {
  std::mt19937 random(1);
  while (writer_.position() < 200 * ring_.size) {
    const size_t length = random_length(random);
    ASSERT_TRUE(send(length)) << "an empty ring must have room, however lazy its credit";
    ASSERT_TRUE(receive(length));
    ASSERT_FALSE(reader_.peek());
  }
}

TEST_P(RingOfSize, RecordMayBeShorterThanWhatWasReserved) {
  std::mt19937 random(2);
  std::vector<size_t> lengths;
  while (writer_.position() < 50 * ring_.size) {
    const size_t length = random_length(random);
    while (!send(length, max_payload_)) ASSERT_TRUE(receive(lengths.at(received_)));
    lengths.push_back(length);
  }
  while (received_ != sent_) ASSERT_TRUE(receive(lengths[received_]));
}

TEST_P(RingOfSize, FewBytesGoInOneStepWhereThereIsRoomToSpare) {
  const auto length_of = [&](uint32_t tag) { return tag % (std::min(kFewBytes, max_payload_) + 1); };
  uint32_t in_one_step = 0;
  while (writer_.position() < 20 * ring_.size) {
    const size_t length = length_of(sent_ + 1);
    std::array<std::byte, kFewBytes> payload{};
    for (size_t i = 0; i < length; ++i) payload[i] = payload_byte(sent_ + 1, i);
    const bool has_room = writer_.has_room(length);
    if (writer_.write_few(sent_ + 1, payload.data(), length)) {
      ASSERT_TRUE(has_room);
      ++sent_;
      ++in_one_step;
    } else {
      while (!send(length)) ASSERT_TRUE(receive(length_of(received_ + 1)));
    }
  }
  while (received_ != sent_) ASSERT_TRUE(receive(length_of(received_ + 1)));
  EXPECT_EQ(in_one_step != 0, max_payload_ >= kFewBytes);
}

TEST_P(RingOfSize, WriterThatStopsBeforeCommittingLeavesNothing) {
  std::fill_n(writer_.reserve(max_payload_), max_payload_, std::byte{0xff});
  EXPECT_FALSE(reader_.peek());
}

TEST_P(RingOfSize, CreditComesBackFourTimesALapAndTheReaderWritesNothingElse) {
  while (send(8)) {
  }
  const std::vector<uint64_t> before = words_;
  for (size_t read = 16; read < ring_.size / 4; read += 16) ASSERT_TRUE(receive(8));
  EXPECT_FALSE(send(8));
  EXPECT_EQ(writer_.last_seen(), 0U);
  ASSERT_TRUE(receive(8));
  EXPECT_EQ(writer_.consumed(), ring_.size / 4);
  EXPECT_TRUE(words_ == before);
  EXPECT_TRUE(send(8));
}

TEST_P(RingOfSize, CarriesRecordsBetweenThreads) {
  std::atomic<bool> broken = false;
  on_threads(2, [&](int thread) {
    std::mt19937 random(3);
    // Bounded by laps, as on one core each costs a change of thread.
    for (size_t bytes = 0; bytes < 100 * ring_.size && !broken;) {
      const size_t length = random_length(random);
      bytes += length + RingMemory::kHeaderSize;
      ASSERT_TRUE(eventually([&] { return broken || (thread == 0 ? send(length) : bool(reader_.peek())); }));
      if (thread == 1) broken = !receive(length);
    }
  });
  EXPECT_FALSE(broken) << "at record " << received_;
  EXPECT_EQ(received_, sent_);
}

TEST(RingWriter, HasNoRoomUntilItHasARing) { EXPECT_FALSE(RingWriter().has_room(0)); }

}  // namespace
}  // namespace weft::ucs
