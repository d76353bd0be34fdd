// FI_HMEM: messages, RMA and atomics with GPU memory. TEST_CUDA_DRIVER names a driver other than the stand-in.
#include <cuda.h>
#include <dlfcn.h>
#include <weft/weft.h>

#include <cstring>
#include <filesystem>

#include "../cuda/stand_in.h"
#include "node.h"

#define QUOTE(name) #name
#define CUDA(function, ...) MUST(reinterpret_cast<decltype(&(function))>(dlsym(driver(), QUOTE(function)))(__VA_ARGS__))

namespace weft::test {
namespace {

void* driver() {
  static void* const library = [] {
    const char* name = std::getenv("TEST_CUDA_DRIVER");
    const auto stand_in = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../cuda/.libs/libcuda.so.1";
    void* loaded = dlopen(name != nullptr ? name : stand_in.c_str(), RTLD_NOW);
    if (loaded == nullptr) throw std::runtime_error(dlerror());
    return loaded;
  }();
  return library;
}

// GPU memory, registered as fi_mr(3) asks.
class OnGpu {
 public:
  OnGpu(const Node& node, const Bytes& contents, uint64_t key = 0) : size(contents.size()) {
    CUDA(cuMemAlloc, &address_, size);
    CUDA(cuMemcpy, address_, reinterpret_cast<CUdeviceptr>(contents.data()), size);
    CUDA(cuStreamSynchronize, nullptr);
    const iovec range = {data(), size};
    const uint64_t access = key != 0 ? kReadWrite : FI_SEND | FI_RECV | FI_READ | FI_WRITE;
    const fi_mr_attr attr = {
        .mr_iov = &range, .iov_count = 1, .access = access, .requested_key = key, .iface = FI_HMEM_CUDA};
    fid_mr* region = nullptr;
    MUST(fi_mr_regattr(node.domain.get(), &attr, 0, &region));
    region_.reset(region);
  }
  ~OnGpu() {
    region_.reset();
    EXPECT_NO_THROW(CUDA(cuMemFree, address_));
  }

  [[nodiscard]] void* data() const { return context(address_); }
  [[nodiscard]] void* descriptor() const { return fi_mr_desc(region_.get()); }
  [[nodiscard]] Bytes contents() const {
    Bytes bytes(size);
    CUDA(cuMemcpy, reinterpret_cast<CUdeviceptr>(bytes.data()), address_, size);
    return bytes;
  }

  const size_t size;

 private:
  CUdeviceptr address_ = 0;
  Owned<fid_mr> region_;
};

class Hmem : public Pair {
 protected:
  static void SetUpTestSuite() {
    CUcontext primary = nullptr;
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &primary, 0);
    CUDA(cuCtxPushCurrent, primary);
  }

  void open_with(int mode) { open({.caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_HMEM, .mr_mode = mode}); }
};

constexpr size_t kSizes[] = {1, 8, 5000, 100'000, kLong};

template <class Word>
Bytes bytes_of(std::initializer_list<Word> words) {
  Bytes bytes(words.size() * sizeof(Word));
  std::memcpy(bytes.data(), words.begin(), bytes.size());
  return bytes;
}

TEST_P(Hmem, IsGrantedOnlyWhenAskedForAndNeedsNoMode) {
  EXPECT_EQ(Node().info->caps & FI_HMEM, 0U);
  for (const int mode : {0, int{FI_MR_HMEM}}) {
    open_with(mode);
    EXPECT_NE(a->info->caps & a->info->tx_attr->caps & a->info->rx_attr->caps & FI_HMEM, 0U);
    EXPECT_EQ(a->info->domain_attr->mr_mode, mode);
  }
}

TEST_P(Hmem, MessagesOfEverySizeArriveExpectedOrNot) {
  for (const int mode : {0, int{FI_MR_HMEM}}) {
    open_with(mode);
    for (const size_t size : kSizes) {
      const OnGpu data(*a, pattern(size, 1));
      const OnGpu expected(*b, Bytes(size));
      const OnGpu unexpected(*b, Bytes(size));
      MUST(fi_trecv(b->ep, expected.data(), size, expected.descriptor(), 0, 7, 0, nullptr));
      post([&] { return fi_send(a->ep, data.data(), size, data.descriptor(), 0, nullptr); });
      post([&] { return fi_tsend(a->ep, data.data(), size, data.descriptor(), 0, 7, nullptr); });
      EXPECT_EQ(next_good(*b).len, size);
      EXPECT_TRUE(expected.contents() == pattern(size, 1)) << size;
      MUST(fi_recv(b->ep, unexpected.data(), size, unexpected.descriptor(), 0, nullptr));
      EXPECT_EQ(next_good(*b).len, size);
      EXPECT_TRUE(unexpected.contents() == pattern(size, 1)) << size;
      next_good(*a);
      next_good(*a);
    }
  }
}

TEST_P(Hmem, AnInjectedBufferMayBeFreedAtOnce) {
  open_with(0);
  const size_t size = a->info->tx_attr->inject_size;
  Bytes arrived(size);
  Bytes written(size);
  const Owned<fid_mr> region = b->expose(written.data(), size, 1);
  {
    const OnGpu data(*a, pattern(size, 2));
    post([&] { return fi_inject(a->ep, data.data(), size, 0); });
    post([&] { return fi_inject_write(a->ep, data.data(), size, 0, 0, 1); });
  }
  MUST(fi_recv(b->ep, arrived.data(), size, nullptr, 0, nullptr));
  next_good(*b);
  EXPECT_EQ(arrived, pattern(size, 2));
  until([&] { return written == arrived; });
}

TEST_P(Hmem, WritesAndReadsEverySize) {
  open_with(FI_MR_HMEM);
  for (const size_t size : kSizes) {
    const OnGpu target(*b, Bytes(size), 5);
    const OnGpu data(*a, pattern(size, 3));
    const OnGpu buffer(*a, Bytes(size));
    post([&] { return fi_write(a->ep, data.data(), size, data.descriptor(), 0, 0, 5, nullptr); });
    next_good(*a);
    EXPECT_TRUE(target.contents() == pattern(size, 3)) << size;
    post([&] { return fi_read(a->ep, buffer.data(), size, buffer.descriptor(), 0, 0, 5, nullptr); });
    next_good(*a);
    EXPECT_TRUE(buffer.contents() == pattern(size, 3)) << size;
  }
}

TEST_P(Hmem, AnAtomicHasItsOperandsResultsAndTargetOnGpus) {
  open_with(FI_MR_HMEM);
  const OnGpu target(*b, bytes_of({1.5, 2.5}), 5);
  const OnGpu operands(*a, bytes_of({10.0, 20.0}));
  const OnGpu results(*a, Bytes(16));
  post([&] {
    return fi_fetch_atomic(a->ep, operands.data(), 2, operands.descriptor(), results.data(), results.descriptor(), 0, 0,
                           5, FI_DOUBLE, FI_SUM, nullptr);
  });
  next_good(*a);
  EXPECT_EQ(results.contents(), bytes_of({1.5, 2.5}));
  EXPECT_EQ(target.contents(), bytes_of({11.5, 22.5}));
}

TEST_P(Hmem, AnInitiatorWithoutItReachesAWordOnAGpu) {
  open({}, {.caps = FI_ATOMIC | FI_HMEM});
  const OnGpu target(*b, Bytes(8), 5);
  const uint64_t one = 1;
  for (uint64_t count = 0, old = 0; count < 3; ++count) {
    post([&] { return fi_fetch_atomic(a->ep, &one, 1, nullptr, &old, nullptr, 0, 0, 5, FI_UINT64, FI_SUM, nullptr); });
    next_good(*a);
    EXPECT_EQ(old, count);
  }
  EXPECT_EQ(target.contents(), bytes_of<uint64_t>({3}));
}

// The copies are, in turn: the target's read, its write, and that of the results.
TEST_P(Hmem, ACopyThatTheStandInRefusesFailsOneAtomic) {
  const auto fail = reinterpret_cast<decltype(&stand_in_fail)>(dlsym(driver(), "stand_in_fail"));
  open_with(FI_MR_HMEM);
  const OnGpu target(*b, Bytes(8), 5);
  const OnGpu result(*a, Bytes(8));
  const uint64_t one = 1;
  uint64_t on_host = 0;
  for (const int good_copies : {0, 1, 2, 3}) {
    void* old = good_copies < 2 ? &on_host : result.data();  // or its copy would hide the target's failure
    fail("cuMemcpyAsync", CUDA_ERROR_INVALID_VALUE, good_copies);
    post([&] {
      return fi_fetch_atomic(a->ep, &one, 1, nullptr, old, result.descriptor(), 0, 0, 5, FI_UINT64, FI_SUM, nullptr);
    });
    const Entry entry = next(*a);
    fail("cuMemcpyAsync", 0, 0);
    EXPECT_EQ(entry.err, good_copies < 3 ? FI_EIO : 0) << good_copies;
    EXPECT_EQ(target.contents(), bytes_of<uint64_t>({uint64_t(std::max(good_copies - 1, 0))})) << good_copies;
  }
  EXPECT_EQ(result.contents(), bytes_of<uint64_t>({1}));
}

TEST_P(Hmem, WithItsModeTheStandInIsAskedAboutBuffersOnlyWhileGpuMemoryIsRegistered) {
  const auto calls = reinterpret_cast<decltype(&stand_in_calls)>(dlsym(driver(), "stand_in_calls"));
  open_with(FI_MR_HMEM);
  const auto looks_up = [&] {
    Bytes data(1000);
    Bytes buffer(data.size());
    const long before = calls("cuPointerGetAttributes");
    MUST(fi_recv(b->ep, buffer.data(), buffer.size(), nullptr, 0, nullptr));
    post([&] { return fi_send(a->ep, data.data(), data.size(), nullptr, 0, nullptr); });
    next_good(*a);
    next_good(*b);
    return calls("cuPointerGetAttributes") - before;
  };
  const bool checks_every_buffer = std::strstr(weft_build_info(), "debug: yes") != nullptr;
  EXPECT_TRUE(looks_up() == 0 || checks_every_buffer);
  {
    const OnGpu registered(*a, Bytes(8));
    EXPECT_GE(looks_up(), 1);
  }
  EXPECT_TRUE(looks_up() == 0 || checks_every_buffer);
}

TEST_P(Hmem, AnotherVendorsMemoryIsRefused) {
  open_with(0);
  Bytes memory(8);
  const iovec range = {memory.data(), memory.size()};
  const fi_mr_attr attr = {.mr_iov = &range, .iov_count = 1, .access = FI_SEND, .iface = FI_HMEM_ROCR};
  fid_mr* region = nullptr;
  EXPECT_EQ(fi_mr_regattr(a->domain.get(), &attr, 0, &region), -FI_EOPNOTSUPP);
}

OVER_EACH_TRANSPORT(Hmem);

}  // namespace
}  // namespace weft::test
