// Memory pools and mappings.
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <set>

#include "support.h"
#include "ucs/memory/mapping.h"
#include "ucs/memory/pool.h"

namespace weft::ucs {
namespace {

// The heap, as a device that refuses when it is told to.
struct FlakySource final : ChunkSource {
  ~FlakySource() override { EXPECT_EQ(bytes_held, 0U); }

  Result<std::byte*> allocate(size_t size, size_t alignment) override {
    requests.push_back(size);
    if (refuses && refuses()) {
      errno = EFAULT;
      return fail_errno("cannot register with rxe0");
    }
    bytes_held += size;
    return heap_chunks().allocate(size, alignment);
  }

  void release(MutableBytes chunk) override {
    std::ranges::fill(chunk, std::byte{0});  // a source may use its memory again, so none may be left poisoned
    bytes_held -= chunk.size();
    heap_chunks().release(chunk);
  }

  std::function<bool()> refuses;
  std::vector<size_t> requests;
  size_t bytes_held = 0;
};

class MemoryPoolTest : public testing::Test {
 protected:
  static constexpr MemoryPool::Shape kShape{.name = "receive", .element_size = 64, .chunk_elements = 8};

  // Takes `count` elements at once, checks that none overlaps another, and puts them back.
  static void use(MemoryPool& pool, size_t count, size_t size = kShape.element_size, size_t alignment = 16) {
    std::set<void*> elements;
    for (size_t i = 0; i < count; ++i) elements.insert(std::memset(value_of(pool.get()), 0xff, size));
    EXPECT_EQ(elements.size(), count);
    EXPECT_EQ(pool.in_use(), count);
    uintptr_t end = 0;
    for (void* element : elements) {
      const auto address = reinterpret_cast<uintptr_t>(element);
      EXPECT_TRUE(address % alignment == 0 && address >= end) << size << " bytes aligned to " << alignment;
      end = address + size;
      pool.put(element);
    }
  }

  Log log_;
  FlakySource source_;
};

TEST_F(MemoryPoolTest, ElementsAreAlignedAndApart) {
  for (const size_t size : {1, 8, 20, 64, 5000}) {
    for (const size_t alignment : {1, 8, 64, 4096}) {
      MemoryPool pool({.name = "shapes", .element_size = size, .alignment = alignment}, log_, source_);
      use(pool, 40, size, alignment);
    }
  }
}

TEST_F(MemoryPoolTest, GrowsByDoublingAndOnlyWhenItIsEmpty) {
  MemoryPool pool(kShape, log_, source_);
  EXPECT_TRUE(source_.requests.empty());
  use(pool, 33);
  use(pool, 64);
  EXPECT_EQ(source_.requests, (std::vector<size_t>{512, 512, 1024, 2048}));
}

TEST_F(MemoryPoolTest, DoublingStopsAtAMegabyte) {
  MemoryPool pool({.name = "large", .element_size = 256 << 10, .chunk_elements = 1}, log_, source_);
  use(pool, 20);
  EXPECT_EQ(source_.requests.back(), 1U << 20);
}

TEST_F(MemoryPoolTest, AtItsCapItReportsBackPressureUntilAnElementReturns) {
  MemoryPool pool({.name = "capped", .element_size = 64, .chunk_elements = 8, .max_elements = 11}, log_, source_);
  void* element = nullptr;
  for (int i = 0; i < 11; ++i) element = value_of(pool.get());
  EXPECT_EQ(pool.get().status(), Status::kNoResource);
  EXPECT_EQ(source_.bytes_held, 11U * 64);
  pool.put(element);
  EXPECT_EQ(value_of(pool.get()), element);
  pool.abandon();
}

TEST_F(MemoryPoolTest, WhicheverAllocationFailsASmallerChunkTakesItsPlace) {
  for (size_t nth = 1; nth <= 6; ++nth) {
    FlakySource source;
    source.refuses = [&] { return source.requests.size() == nth; };
    MemoryPool pool(kShape, log_, source);
    use(pool, 256);
    EXPECT_EQ(source.requests.at(nth), source.requests.at(nth - 1) / 2) << nth;
  }
}

TEST_F(MemoryPoolTest, WheneverMemoryRunsOutItSaysWhyAndLaterRecovers) {
  for (size_t nth = 1; nth <= 6; ++nth) {
    FlakySource source;
    source.refuses = [&] { return source.requests.size() >= nth; };
    MemoryPool pool(kShape, log_, source);
    std::vector<void*> held;
    for (Result<void*> element = pool.get(); element.ok(); element = pool.get()) held.push_back(*element);
    EXPECT_TRUE(fails_with(pool.get().status(), Status::kNoMemory,
                           "cannot grow pool \"receive\" by " + std::to_string(source.requests.at(nth - 1)) +
                               " bytes, nor by as little as 64: cannot register with rxe0: Bad address"));
    EXPECT_EQ(source.requests.back(), 64U);
    EXPECT_EQ(pool.capacity(), held.size());
    source.refuses = nullptr;
    for (void* element : held) pool.put(element);
    use(pool, held.size() + 20);
  }
}

TEST_F(MemoryPoolTest, LeakIsNamedAtCloseUnlessItWasAbandoned) {
  for (const bool abandons : {false, true}) {
    const CapturedErrors errors;
    {
      MemoryPool pool(kShape, log_, source_);
      for (int i = 0; i < 3; ++i) value_of(pool.get());
      if (abandons) pool.abandon();
    }
    EXPECT_EQ(bool(contains(errors.text(), "pool \"receive\" is closed with 3 of its elements")), !abandons);
  }
}

#if defined(__SANITIZE_ADDRESS__) || defined(WEFT_ADDRESS_SANITIZER)
TEST_F(MemoryPoolTest, AddressSanitizerSeesOverrunsAndUseAfterPut) {
  MemoryPool pool({.name = "poisoned", .element_size = 20, .alignment = 64}, log_, source_);
  auto* element = static_cast<char*>(value_of(pool.get()));
  EXPECT_EQ(__asan_region_is_poisoned(element, 64), element + 20);
  EXPECT_TRUE(__asan_address_is_poisoned(element + 64)) << "an element that was never handed out";
  pool.put(element);
  EXPECT_TRUE(__asan_address_is_poisoned(element) && __asan_address_is_poisoned(element + 19));
}
#endif

TEST_F(MemoryPoolTest, ObjectPoolRunsConstructorsAndDestructors) {
  const auto token = std::make_shared<int>();
  ObjectPool<std::shared_ptr<int>> pool("tokens", log_);
  std::shared_ptr<int>* copy = value_of(pool.make(token));
  EXPECT_EQ(token.use_count(), 2);
  pool.destroy(*copy);
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_EQ(pool.in_use(), 0U);
}

TEST(Mapping, IsUnmappedByItsLastOwner) {
  Mapping first = value_of(Mapping::anonymous(page_size()));
  const std::byte* address = first.data();
  Mapping second = std::move(first);
  first = {};
  EXPECT_TRUE(is_mapped(address, page_size()));
  second = {};
  EXPECT_FALSE(is_mapped(address, 1));
}

TEST(Mapping, OneThatCannotFitIsRefusedWithItsSize) {
  EXPECT_TRUE(fails_with(Mapping::anonymous(size_t{1} << 62).status(), Status::kNoMemory, "4611686018427387904 bytes"));
}

TEST(Mapping, RangeChecksSeeHolesAndProtectionToTheByte) {
  const size_t page = page_size();
  const Mapping mapping = value_of(Mapping::anonymous(4 * page));
  std::byte* data = mapping.data();
  ASSERT_EQ(mprotect(data + page, page, PROT_READ), 0);
  ASSERT_EQ(munmap(data + 2 * page, page), 0);
  EXPECT_TRUE(is_mapped(data + 1, 2 * page - 1));
  EXPECT_FALSE(is_mapped(data + 1, 2 * page));
  EXPECT_FALSE(is_mapped(data, 4 * page));
  EXPECT_TRUE(is_accessible(data + 1, 2 * page - 1, false));
  EXPECT_FALSE(is_accessible(data + 1, 2 * page, false));
  EXPECT_TRUE(is_accessible(data + 1, page - 1, true));
  const bool kernel_sees_protection = madvise(data, page, MADV_POPULATE_READ) == 0;
  EXPECT_EQ(is_accessible(data + 1, page, true), !kernel_sees_protection);
  EXPECT_TRUE(is_accessible(nullptr, 0, true));
}

TEST(SharedSegment, IsSharedByItsMappingsAndCannotChangeSize) {
  const SharedSegment segment = value_of(SharedSegment::create("test", 8192, 8192));
  const Mapping other = value_of(Mapping::of_segment(segment.fd, 1));
  *segment.mapping.at<int>(8188) = 7;
  EXPECT_EQ(*other.at<int>(8188), 7);
  EXPECT_NE(ftruncate(segment.fd.get(), 4096), 0);
  EXPECT_NE(ftruncate(segment.fd.get(), 16384), 0);
}

TEST(SharedSegment, TakesOnlyThePagesThatAreReserved) {
  const SharedSegment segment = value_of(SharedSegment::create("test", 64 << 20, 2 << 20));
  ASSERT_EQ(segment.reserve(8 << 20, 4 << 20), Status::kOk);
  struct stat file {};
  ASSERT_EQ(fstat(segment.fd.get(), &file), 0);
  EXPECT_EQ(file.st_blocks * 512, 6 << 20);
}

TEST(SharedSegment, OneThatIsShortOrCouldShrinkIsNotMapped) {
  const SharedSegment segment = value_of(SharedSegment::create("test", 4096, 0));
  EXPECT_TRUE(fails_with(Mapping::of_segment(segment.fd, 4097).status(), Status::kProtocol, "smaller than 4097"));
  const Descriptor unsealed(memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(unsealed.get(), 4096), 0);
  EXPECT_TRUE(fails_with(Mapping::of_segment(unsealed, 4096).status(), Status::kProtocol, "not sealed"));
}

TEST(SharedSegment, LimitsGiveAnErrorInsteadOfASignal) {
  // The reservation is larger than the file, so the kernel would refuse it too, before taking any memory.
  EXPECT_TRUE(fails_with(SharedSegment::create("test", 4096, size_t{1} << 50).status(), Status::kNoMemory,
                         "the machine has less"));
  const Status status = [] {
    const LoweredLimit limit(RLIMIT_FSIZE, 4096);
    return SharedSegment::create("test", 8192, 0).status();
  }();
  EXPECT_TRUE(fails_with(status, Status::kNoMemory, "the file size limit is 4KiB: raise it (ulimit -f)"));
}

}  // namespace
}  // namespace weft::ucs
