// Memory regions, reads and writes, and what comes of a bad key or range.
#include <sys/mman.h>

#include "node.h"

namespace weft::test {
namespace {

class Rma : public Pair {
 protected:
  Entry write(const Bytes& data, uint64_t address, uint64_t key) {
    post([&] { return fi_write(a->ep, data.data(), data.size(), nullptr, 0, address, key, context(1)); });
    return next(*a);
  }
  Entry read(Bytes& buffer, uint64_t address, uint64_t key) {
    post([&] { return fi_read(a->ep, buffer.data(), buffer.size(), nullptr, 0, address, key, context(2)); });
    return next(*a);
  }
};

TEST_P(Rma, WritesAndReadsEverySizeInEachMemoryMode) {
  for (const int mode : {0, kAllModes, int{FI_MR_VIRT_ADDR}, int{FI_MR_PROV_KEY}, 1 /* FI_MR_BASIC */}) {
    open({.mr_mode = mode});
    Bytes memory(kLong + 2);
    const Owned<fid_mr> region = b->expose(memory.data(), memory.size(), 77);
    const uint64_t key = fi_mr_key(region.get());
    EXPECT_EQ(key == 77, mode == 0 || mode == FI_MR_VIRT_ADDR);
    const uint64_t start = mode == 0 || mode == FI_MR_PROV_KEY ? 0 : reinterpret_cast<uintptr_t>(memory.data());
    for (const size_t size : {size_t{0}, size_t{8}, size_t{5000}, size_t{100000}, kLong}) {
      const Bytes data = pattern(size, 3);
      const Entry written = write(data, start + 1, key);
      EXPECT_EQ(std::tuple(written.err, written.flags, written.op_context),
                std::tuple(0, FI_RMA | FI_WRITE, context(1)));
      EXPECT_TRUE(std::equal(data.begin(), data.end(), &memory[1])) << size;
      EXPECT_EQ(memory[0] + memory[size + 1], 0);
      Bytes buffer(size);
      EXPECT_EQ(read(buffer, start + 1, key).flags, FI_RMA | FI_READ);
      EXPECT_TRUE(buffer == data) << size;
    }
  }
}

TEST_P(Rma, GathersAndScatters) {
  open();
  Bytes memory(6);
  const Owned<fid_mr> region = b->expose(memory.data(), memory.size(), 1);
  Bytes local = {1, 2, 3};
  const std::array<iovec, 2> crossed = {{{&local[2], 1}, {local.data(), 2}}};
  fi_rma_iov range = {3, 3, 1};
  fi_msg_rma message = {.msg_iov = crossed.data(), .iov_count = 2, .rma_iov = &range, .rma_iov_count = 1};
  post([&] { return fi_writev(a->ep, crossed.data(), nullptr, 2, 0, 0, 1, nullptr); });
  post([&] { return fi_writemsg(a->ep, &message, 0); });
  next_good(*a);
  next_good(*a);
  EXPECT_EQ(memory, (Bytes{3, 1, 2, 3, 1, 2}));
  post([&] { return fi_readv(a->ep, crossed.data(), nullptr, 2, 0, 1, 1, nullptr); });
  next_good(*a);
  EXPECT_EQ(local, (Bytes{2, 3, 1}));
  post([&] { return fi_readmsg(a->ep, &message, 0); });
  next_good(*a);
  EXPECT_EQ(local, (Bytes{1, 2, 3}));

  EXPECT_EQ(fi_writemsg(a->ep, &message, FI_FENCE), -FI_EBADFLAGS);
  range.len = 2;
  EXPECT_EQ(fi_writemsg(a->ep, &message, 0), -FI_EINVAL);
  message.iov_count = 17;
  EXPECT_EQ(fi_writemsg(a->ep, &message, 0), -FI_EINVAL);
}

TEST_P(Rma, CountsAnInjectedWriteOnlyOnceItHasLanded) {
  open({.counted = true});
  constexpr size_t kCount = 3000;  // more than may be under way
  const size_t size = a->info->tx_attr->inject_size;
  Bytes memory(kCount * size);
  const Owned<fid_mr> region = b->expose(memory.data(), memory.size(), 1);
  Bytes buffer(size);
  const auto length_of = [&](size_t index) { return index % 10 == 0 ? size : 8; };
  for (size_t index = 0; index < kCount; ++index) {
    std::fill(buffer.begin(), buffer.end(), index | 1);
    post([&] { return fi_inject_write(a->ep, buffer.data(), length_of(index), 0, index * size, 1); });
  }
  until([&] { return fi_cntr_read(a->counters[Node::kWrites].get()) == kCount; });
  for (size_t index = 0; index < kCount; ++index)
    ASSERT_EQ(memory[index * size + length_of(index) - 1], uint8_t(index | 1));
  EXPECT_TRUE(stays_quiet(*a));
}

TEST_P(Rma, TellsTheTargetOfAWriteWithDataOnceItHasLanded) {
  open();
  Bytes memory(kLong);
  const Owned<fid_mr> region = b->expose(memory.data(), memory.size(), 1);
  for (const size_t size : {size_t{4}, kLong, size_t{9}, kLong}) {
    const Bytes data = pattern(size, memory[0]);
    post([&] {
      return size == 4 ? fi_inject_writedata(a->ep, data.data(), size, ~size, 0, 0, 1)
                       : fi_writedata(a->ep, data.data(), size, nullptr, ~size, 0, 0, 1, nullptr);
    });
    const Entry entry = next_good(*b);
    EXPECT_TRUE(std::equal(data.begin(), data.end(), memory.begin()));
    EXPECT_EQ(std::tuple(entry.flags, entry.data, entry.op_context, entry.source),
              std::tuple(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, ~size, nullptr, 0));
    if (size != 4) next_good(*a);
  }
  post([&] { return fi_writedata(a->ep, "x", 1, nullptr, 0, 0, 0, 999, nullptr); });
  EXPECT_EQ(next(*a).err, FI_EACCES);
  EXPECT_TRUE(stays_quiet(*b));
}

TEST_P(Rma, AnInjectedWriteWithDataNeedsNoProgressOfItsSender) {
  open();
  Bytes memory(8);
  const Owned<fid_mr> region = b->expose(memory.data(), memory.size(), 1);
  post([&] { return fi_writedata(a->ep, "x", 1, nullptr, 1, 0, 0, 1, nullptr); });
  next_good(*b);
  next_good(*a);

  MUST(fi_inject_writedata(a->ep, "y", 1, 2, 0, 0, 1));
  std::optional<Entry> entry;
  for (const time_t start = time(nullptr); !entry && time(nullptr) < start + 30;) entry = b->poll();
  EXPECT_EQ(entry.value_or(Entry{}).data, 2U);
}

TEST_P(Rma, ReportsEachBadAccessAndLosesNeitherMessagesNorLaterAccesses) {
  open({.counted = true});
  Bytes memory(kLong);
  const Owned<fid_mr> region = b->expose(memory.data(), kLong, 1);
  const Owned<fid_mr> read_only = b->expose(memory.data(), kLong, 2, FI_REMOTE_READ);
  const Owned<fid_mr> write_only = b->expose(memory.data(), kLong, 3, FI_REMOTE_WRITE);
  const Owned<fid_mr> local = b->expose(memory.data(), kLong, 4, FI_SEND | FI_RECV);
  const Bytes message = pattern(kLong, 5);
  post([&] { return fi_send(a->ep, message.data(), kLong, nullptr, 0, nullptr); });

  uint64_t refusals = 0;
  for (const size_t size : {size_t{8}, size_t{200000}}) {
    Bytes buffer(size, 1);
    const auto expect_refusal = [&](const Entry& entry) {
      EXPECT_EQ(entry.err, FI_EACCES) << "refusal " << refusals << ": " << entry.text;
      EXPECT_NE(entry.op_context, nullptr);
      EXPECT_GT(entry.text.size(), 20U);
      ++refusals;
      Bytes word(8);
      EXPECT_EQ(read(word, 0, 1).err, 0);
    };
    for (const auto& [address, key] : {std::pair<uint64_t, uint64_t>{0, 999}, {0, 4}, {kLong - 1, 1}, {-4, 1}}) {
      expect_refusal(write(buffer, address, key));
      expect_refusal(read(buffer, address, key));
    }
    expect_refusal(write(buffer, 0, 2));
    expect_refusal(read(buffer, 0, 3));
  }
  EXPECT_TRUE(memory == Bytes(kLong));
  EXPECT_EQ(fi_cntr_readerr(a->counters[Node::kWrites].get()), refusals / 2);
  MUST(fi_recv(b->ep, memory.data(), kLong, nullptr, 0, nullptr));
  next_good(*b);
  EXPECT_TRUE(memory == message);
  next_good(*a);
}

TEST_P(Rma, FollowsAKeyThatIsClosedAndRegisteredAgain) {
  open();
  const Bytes data = pattern(100000, 1);
  std::vector<Bytes> memories(2, Bytes(data.size()));
  for (Bytes& memory : memories) {
    const Owned<fid_mr> region = b->expose(memory.data(), memory.size(), 1);
    for (int time = 0; time < 3; ++time) EXPECT_EQ(write(data, 0, 1).err, 0);
    EXPECT_TRUE(memory == data);
  }
  EXPECT_EQ(write(data, 0, 1).err, FI_EACCES);
}

TEST_P(Rma, ReachesMoreRegionsThanItKeepsKeysFor) {
  open({.mr_mode = FI_MR_PROV_KEY});
  Bytes memory(1500);
  std::vector<Owned<fid_mr>> regions;
  for (unsigned char& byte : memory) {
    const uint64_t key = fi_mr_key(regions.emplace_back(b->expose(&byte, 1, 0)).get());
    post([&] { return fi_write(a->ep, "\7", 1, nullptr, 0, 0, key, nullptr); });
  }
  for (size_t count = 0; count < memory.size(); ++count) next_good(*a);
  EXPECT_TRUE(memory == Bytes(1500, 7));
}

TEST_P(Rma, OverTheWholeAddressSpaceRefusesHolesAndProtectedPages) {
  open();
  const Owned<fid_mr> region = b->expose(nullptr, SIZE_MAX, 1);
  Bytes memory(8);
  void* page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const uint64_t one = 1;
  for (const auto& [place, error] :
       {std::pair<void*, int>{context(4096), FI_EACCES}, {page, FI_EACCES}, {memory.data(), 0}}) {
    const auto address = reinterpret_cast<uintptr_t>(place);
    EXPECT_EQ(write(Bytes(8), address, 1).err, error);
    post([&] { return fi_atomic(a->ep, &one, 1, nullptr, 0, address, 1, FI_UINT64, FI_MAX, nullptr); });
    EXPECT_EQ(next(*a).err, error);
  }
  EXPECT_EQ(memory[0], 1);
  munmap(page, 4096);
}

TEST(MemoryRegion, RefusesAKeyInUseAndWhatItDoesNotOffer) {
  const Node node;
  std::array<char, 8> memory{};
  const Owned<fid_mr> region = node.expose(memory.data(), 8, 5);
  const std::array<iovec, 2> pieces = {{{memory.data(), 4}, {&memory[4], 4}}};
  fid_mr* other = nullptr;
  fid_domain* domain = node.domain.get();
  EXPECT_EQ(fi_mr_reg(domain, memory.data(), 8, kReadWrite, 0, 5, 0, &other, nullptr), -FI_ENOKEY);
  EXPECT_EQ(fi_mr_reg(domain, memory.data(), 8, kReadWrite, 1, 6, 0, &other, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_mr_reg(domain, memory.data(), SIZE_MAX, kReadWrite, 0, 6, 0, &other, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_mr_reg(domain, memory.data(), 8, kReadWrite, 0, 6, FI_RMA_EVENT, &other, nullptr), -FI_EBADFLAGS);
  EXPECT_EQ(fi_mr_regv(domain, pieces.data(), 2, kReadWrite, 0, 6, 0, &other, nullptr), -FI_EINVAL);
}

OVER_EACH_TRANSPORT(Rma);

}  // namespace
}  // namespace weft::test
