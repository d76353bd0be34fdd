// Atomics: each operation on each type, their order, and their atomicity whichever way they travel.
#include <complex>
#include <thread>

#include "node.h"

namespace weft::test {
namespace {

// What an operation makes of a target of 12, as fi_atomic(3) defines it.
struct Case {
  fi_op op;
  int operand;
  int compare;
  int result;
  enum { kAny, kOrdered, kBits } needs = kAny;
};

constexpr int kBefore = 12;
constexpr Case kCases[] = {
    {FI_MIN, 10, 0, 10, Case::kOrdered},
    {FI_MIN, 14, 0, 12, Case::kOrdered},
    {FI_MAX, 10, 0, 12, Case::kOrdered},
    {FI_MAX, 14, 0, 14, Case::kOrdered},
    {FI_SUM, 10, 0, 22},
    {FI_PROD, 10, 0, 120},
    {FI_LOR, 0, 0, 1},
    {FI_LAND, 3, 0, 1},
    {FI_LAND, 0, 0, 0},
    {FI_LXOR, 3, 0, 0},
    {FI_LXOR, 0, 0, 1},
    {FI_BOR, 10, 0, 14, Case::kBits},
    {FI_BAND, 10, 0, 8, Case::kBits},
    {FI_BXOR, 10, 0, 6, Case::kBits},
    {FI_ATOMIC_READ, 10, 0, 12},
    {FI_ATOMIC_WRITE, 10, 0, 10},
    {FI_CSWAP, 10, 12, 10},
    {FI_CSWAP, 10, 13, 12},
    {FI_CSWAP_NE, 10, 12, 12},
    {FI_CSWAP_NE, 10, 13, 10},
    {FI_CSWAP_LE, 10, 12, 10, Case::kOrdered},
    {FI_CSWAP_LE, 10, 13, 12, Case::kOrdered},
    {FI_CSWAP_LT, 10, 11, 10, Case::kOrdered},
    {FI_CSWAP_LT, 10, 12, 12, Case::kOrdered},
    {FI_CSWAP_GE, 10, 12, 10, Case::kOrdered},
    {FI_CSWAP_GE, 10, 11, 12, Case::kOrdered},
    {FI_CSWAP_GT, 10, 13, 10, Case::kOrdered},
    {FI_CSWAP_GT, 10, 12, 12, Case::kOrdered},
    {FI_MSWAP, 10, 6, 10, Case::kBits},
    {FI_MSWAP, 3, 6, 10, Case::kBits},
};

class Atomics : public Pair {
 protected:
  // By the family of calls that has the operation, and one that fetches if `results` is not null.
  ssize_t start(fi_datatype type, fi_op op, size_t count, const void* operands, const void* compares, void* results,
                uint64_t address = 0, uint64_t key = 1) {
    if (op >= FI_CSWAP) {
      return fi_compare_atomic(a->ep, operands, count, nullptr, compares, nullptr, results, nullptr, 0, address, key,
                               type, op, nullptr);
    }
    if (results == nullptr) return fi_atomic(a->ep, operands, count, nullptr, 0, address, key, type, op, nullptr);
    return fi_fetch_atomic(a->ep, operands, count, nullptr, results, nullptr, 0, address, key, type, op, nullptr);
  }

  template <class Number>
  void try_case(fi_datatype type, const Case& test, size_t count, bool fetches) {
    using Numbers = std::vector<Number>;
    Numbers target(count + 1, kBefore);
    Numbers results(count);
    const Numbers operands(count, test.operand);
    const Numbers compares(count, test.compare);
    const Owned<fid_mr> region = b->expose(target.data(), target.size() * sizeof(Number), 1);
    post([&] {
      return start(type, test.op, count, operands.data(), compares.data(), fetches ? results.data() : nullptr);
    });
    EXPECT_EQ(next_good(*a).flags, FI_ATOMIC | (fetches ? FI_READ : FI_WRITE));
    Numbers expected(count, test.result);
    expected.emplace_back(kBefore);
    EXPECT_TRUE(target == expected && (!fetches || results == Numbers(count, kBefore)))
        << "type " << type << ", operation " << test.op << ", count " << count;
  }

  template <class Number>
  void try_every_case(fi_datatype type, int has) {
    for (const Case& test : kCases) {
      fi_atomic_attr attr{};
      const uint64_t family = test.op >= FI_CSWAP ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC;
      const int validity = fi_query_atomic(a->domain.get(), type, test.op, &attr, family);
      EXPECT_EQ(validity, test.needs <= has ? 0 : -FI_EOPNOTSUPP);
      if (validity != 0) continue;
      EXPECT_EQ(attr.size, sizeof(Number));
      try_case<Number>(type, test, 1, true);
      try_case<Number>(type, test, attr.count, true);
      if (test.op < FI_CSWAP && test.op != FI_ATOMIC_READ) try_case<Number>(type, test, 3, false);
    }
  }

  template <class Number>
  Number after(fi_datatype type, fi_op op, Number target, Number operand) {
    const Owned<fid_mr> region = b->expose(&target, sizeof target, 1);
    post([&] { return start(type, op, 1, &operand, nullptr, nullptr); });
    next_good(*a);
    return target;
  }
};

TEST_P(Atomics, DoEveryOperationOnEveryTypeThatHasIt) {
  open();
  try_every_case<int8_t>(FI_INT8, Case::kBits);
  try_every_case<int8_t>(FI_UINT8, Case::kBits);  // The cases fit either sign.
  for (const fi_datatype type : {FI_INT16, FI_UINT16}) try_every_case<int16_t>(type, Case::kBits);
  for (const fi_datatype type : {FI_INT32, FI_UINT32}) try_every_case<int32_t>(type, Case::kBits);
  for (const fi_datatype type : {FI_INT64, FI_UINT64}) try_every_case<int64_t>(type, Case::kBits);
  for (const fi_datatype type : {FI_INT128, FI_UINT128}) try_every_case<__int128_t>(type, Case::kBits);
  try_every_case<float>(FI_FLOAT, Case::kOrdered);
  try_every_case<double>(FI_DOUBLE, Case::kOrdered);
  try_every_case<long double>(FI_LONG_DOUBLE, Case::kOrdered);
  try_every_case<std::complex<float>>(FI_FLOAT_COMPLEX, Case::kAny);
  try_every_case<std::complex<double>>(FI_DOUBLE_COMPLEX, Case::kAny);
  try_every_case<std::complex<long double>>(FI_LONG_DOUBLE_COMPLEX, Case::kAny);
}

TEST_P(Atomics, KnowSignsWrapAroundAndMultiplyComplexNumbers) {
  open();
  EXPECT_EQ(after<int8_t>(FI_INT8, FI_MIN, 1, -1), -1);
  EXPECT_EQ(after<uint16_t>(FI_UINT16, FI_MAX, 1, 65535), 65535);
  EXPECT_EQ(after<uint16_t>(FI_UINT16, FI_PROD, 65535, 65535), 1);
  EXPECT_EQ(after<int64_t>(FI_INT64, FI_SUM, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(after<std::complex<double>>(FI_DOUBLE_COMPLEX, FI_PROD, {1, 2}, {3, 4}), std::complex<double>(-5, 10));
}

TEST_P(Atomics, GatherAndScatterByEveryCall) {
  open({.counted = true});
  std::array<int32_t, 3> target{};
  std::array<int32_t, 3> operands = {1, 2, 3};
  std::array<int32_t, 3> old{};
  const Owned<fid_mr> region = b->expose(target.data(), sizeof target, 1);
  const std::array<fi_ioc, 2> from = {{{&operands[2], 1}, {operands.data(), 2}}};  // 3, 1, 2
  std::array<fi_ioc, 2> into = {{{&old[1], 2}, {old.data(), 1}}};
  const fi_rma_ioc range = {0, 3, 1};
  fi_msg_atomic message = {.msg_iov = from.data(),
                           .iov_count = 2,
                           .rma_iov = &range,
                           .rma_iov_count = 1,
                           .datatype = FI_INT32,
                           .op = FI_SUM};
  post([&] { return fi_atomicv(a->ep, from.data(), nullptr, 2, 0, 0, 1, FI_INT32, FI_SUM, nullptr); });
  post([&] { return fi_atomicmsg(a->ep, &message, 0); });
  post([&] { return fi_inject_atomic(a->ep, operands.data(), 3, 0, 0, 1, FI_INT32, FI_SUM); });
  post([&] { return fi_fetch_atomicmsg(a->ep, &message, into.data(), nullptr, 2, 0); });
  post([&] {
    return fi_fetch_atomicv(a->ep, from.data(), nullptr, 2, into.data(), nullptr, 2, 0, 0, 1, FI_INT32, FI_SUM,
                            nullptr);
  });
  until([&] { return fi_cntr_read(a->counters[Node::kReads].get()) == 2; });
  EXPECT_EQ(fi_cntr_read(a->counters[Node::kWrites].get()), 3U);
  EXPECT_THAT(old, testing::ElementsAre(9, 10, 5));

  std::array<int32_t, 3> compares = {13, 0, 11};
  const fi_ioc with = {compares.data(), 3};
  message.op = FI_CSWAP;
  post([&] { return fi_compare_atomicmsg(a->ep, &message, &with, nullptr, 1, into.data(), nullptr, 2, 0); });
  compares = {0, 6, 0};
  post([&] {
    return fi_compare_atomicv(a->ep, from.data(), nullptr, 2, &with, nullptr, 1, into.data(), nullptr, 2, 0, 0, 1,
                              FI_INT32, FI_CSWAP, nullptr);
  });
  until([&] { return fi_cntr_read(a->counters[Node::kReads].get()) == 4; });
  EXPECT_THAT(old, testing::ElementsAre(2, 3, 6));
  EXPECT_THAT(target, testing::ElementsAre(3, 1, 2));
}

// A fetched sum is Weft's own atomic and a product is the provider's. They do not commute.
TEST_P(Atomics, KeepTheirOrderAcrossKeysAndWhicheverWayTheyTravel) {
  open({.mr_mode = FI_MR_ALLOCATED});
  uint64_t word = 0;
  const std::array regions = {b->expose(&word, 8, 0), b->expose(&word, 8, 1)};
  std::vector<uint64_t> seen(3000);
  std::vector<uint64_t> expected;
  uint64_t model = 0;
  for (uint64_t index = 0; index < seen.size(); ++index) {
    const fi_op op = index % 3 == 0 ? FI_PROD : FI_SUM;
    const uint64_t operand = 2 * index + 1;
    post([&] { return start(FI_UINT64, op, 1, &operand, nullptr, &seen[index], 0, index % 2); });
    expected.push_back(std::exchange(model, op == FI_SUM ? model + operand : model * operand));
  }
  for (size_t count = 0; count < seen.size(); ++count) next_good(*a);
  EXPECT_TRUE(seen == expected);
}

TEST_P(Atomics, WithLongAnswersWaitForRoomInOrder) {
  open();
  std::vector<uint64_t> target(1024);
  const std::vector<uint64_t> ones(1024, 1);
  std::vector<std::vector<uint64_t>> seen(600, target);
  const Owned<fid_mr> region = b->expose(target.data(), 8192, 1);
  // Reads are short requests, so many reach the target at once, and their answers cannot all be sent.
  for (size_t index = 0; index < seen.size(); ++index) {
    const fi_op op = index % 100 == 99 ? FI_SUM : FI_ATOMIC_READ;
    post([&] { return start(FI_UINT64, op, 1024, ones.data(), nullptr, seen[index].data()); });
  }
  for (int poll = 0; poll < 1000; ++poll) b->progress();
  for (size_t index = 0; index < seen.size(); ++index) {
    next_good(*a);
    ASSERT_TRUE(seen[index] == std::vector<uint64_t>(1024, index / 100)) << index;
  }
}

// Two endpoints of the target's process, on two threads, serve the same words.
TEST_P(Atomics, LoseNoUpdateWhenBothWaysMeetOnOneWord) {
  constexpr int kRounds = 20000;
  struct {
    uint64_t word = 0;
    long double wide = 0;
  } shared;
  const auto hammer = [&](bool fetches) {
    const Node node({.bind_flags = FI_SELECTIVE_COMPLETION, .counted = true});
    const Owned<fid_mr> region = node.expose(&shared, sizeof shared, 1);
    const fi_addr_t self = node.insert(node.name());
    const uint64_t one = 1;
    const long double wide_one = 1;
    uint64_t old = 0;
    for (int round = 0; round < kRounds; ++round) {
      while (fetches ? fi_fetch_atomic(node.ep, &one, 1, nullptr, &old, nullptr, self, 0, 1, FI_UINT64, FI_SUM, nullptr)
                     : fi_inject_atomic(node.ep, &one, 1, self, 0, 1, FI_UINT64, FI_SUM)) {
      }
      while (fi_inject_atomic(node.ep, &wide_one, 1, self, alignof(long double), 1, FI_LONG_DOUBLE, FI_SUM) != 0) {
      }
    }
    while (fi_cntr_read(node.counters[Node::kReads].get()) + fi_cntr_read(node.counters[Node::kWrites].get()) <
           2 * kRounds) {
    }
  };
  std::thread other(hammer, false);
  hammer(true);
  other.join();
  EXPECT_EQ(shared.word, 2U * kRounds);
  EXPECT_EQ(shared.wide, 2 * kRounds);
}

TEST_P(Atomics, NeedTheRightsAndTheRangeAndWorkOnOddAddresses) {
  open();
  std::array<uint64_t, 2> words{};
  const std::array regions = {b->expose(words.data(), 16, 1), b->expose(words.data(), 16, 2, FI_REMOTE_READ),
                              b->expose(words.data(), 16, 3, FI_REMOTE_WRITE)};
  const uint64_t one = 1;
  uint64_t old = 0;
  const auto error_of = [&](fi_op op, uint64_t* result, uint64_t address, uint64_t key) {
    post([&] { return start(FI_UINT64, op, 1, &one, nullptr, result, address, key); });
    return next(*a).err;
  };
  for (const fi_op op : {FI_SUM, FI_MAX}) {
    for (const uint64_t key : {2, 3, 99}) EXPECT_EQ(error_of(op, &old, 0, key), FI_EACCES) << key;
    for (const uint64_t address : {9, 16, -8}) EXPECT_EQ(error_of(op, &old, address, 1), FI_EACCES) << address;
  }
  EXPECT_EQ(error_of(FI_SUM, nullptr, 0, 2), FI_EACCES);
  EXPECT_EQ(error_of(FI_SUM, nullptr, 0, 3), 0);
  EXPECT_EQ(error_of(FI_SUM, &old, 1, 1), 0);
  EXPECT_EQ(error_of(FI_ATOMIC_READ, &old, 0, 2), 0);
  EXPECT_EQ(old, 257U);
}

TEST_P(Atomics, OfWeftsOwnFailOnAWordThatIsAlignedWithinItsRegionButNotInMemory) {
  open();
  alignas(8) std::array<unsigned char, 16> bytes{};
  const Owned<fid_mr> region = b->expose(&bytes[1], 8, 1);
  const uint64_t one = 1;
  uint64_t old = 0;
  for (const bool is_first : {true, false}) {  // the first to a peer goes to its provider
    post([&] { return start(FI_UINT64, FI_SUM, 1, &one, nullptr, &old, 0, 1); });
    EXPECT_EQ(next(*a).err == 0, is_first);
    EXPECT_EQ(bytes[1], 1);
  }
}

TEST_P(Atomics, ThatAreNotValidAreRefusedAtOnce) {
  open();
  size_t most = 0;
  std::vector<double> numbers(2000);
  MUST(fi_atomicvalid(a->ep, FI_DOUBLE, FI_SUM, &most));
  EXPECT_EQ(start(FI_DOUBLE, FI_SUM, most + 1, numbers.data(), nullptr, nullptr), -FI_EMSGSIZE);
  EXPECT_EQ(start(FI_DOUBLE, FI_BOR, 1, numbers.data(), nullptr, nullptr), -FI_EOPNOTSUPP);
  EXPECT_EQ(start(FI_VOID, FI_SUM, 1, numbers.data(), nullptr, nullptr), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_fetch_atomicvalid(a->ep, FI_FLOAT, FI_BXOR, &most), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_compare_atomicvalid(a->ep, FI_FLOAT_COMPLEX, FI_CSWAP_LT, &most), -FI_EOPNOTSUPP);
}

TEST_P(Atomics, OfOneFamilyWorkThroughTheCallsOfAnother) {
  open();
  int32_t target = 0;
  const Owned<fid_mr> region = b->expose(&target, 4, 1);
  const std::array<int32_t, 2> operands = {5, 3};
  std::array<int32_t, 2> old{};
  post([&] { return fi_atomic(a->ep, &operands[0], 1, nullptr, 0, 0, 1, FI_INT32, FI_CSWAP, nullptr); });
  post([&] { return fi_atomic(a->ep, nullptr, 1, nullptr, 0, 0, 1, FI_INT32, FI_ATOMIC_READ, nullptr); });
  post([&] {
    return fi_fetch_atomic(a->ep, &operands[1], 1, nullptr, &old[0], nullptr, 0, 0, 1, FI_INT32, FI_CSWAP, nullptr);
  });
  post([&] {
    return fi_compare_atomic(a->ep, &operands[1], 1, nullptr, &operands[0], nullptr, &old[1], nullptr, 0, 0, 1,
                             FI_INT32, FI_MIN, nullptr);
  });
  for (int count = 0; count < 4; ++count) next_good(*a);
  EXPECT_EQ(std::tuple(old[0], old[1], target), std::tuple(5, 5, 3));
}

OVER_EACH_TRANSPORT(Atomics);

}  // namespace
}  // namespace weft::test
