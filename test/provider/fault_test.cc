// The provider when one call that it makes fails. For that, this program stands in front of those calls.
#include <dlfcn.h>
#include <rdma/providers/fi_prov.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <weft/weft.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "node.h"

// A sanitizer's runtime wants these calls for itself, and descriptors of its own.
#ifdef SANITIZER_no

namespace weft::test {
namespace {

thread_local int refused_allocation = 0;  // counts down to the one that fails
thread_local bool refuses_pools = false;
thread_local bool refuses_watches = false;
thread_local weft_status_t connect_status = WEFT_OK;

bool refuses_allocation() { return std::exchange(refused_allocation, std::max(refused_allocation - 1, 0)) == 1; }

// libfabric would turn any error of fi_getinfo into FI_ENODATA.
fi_provider& provider() {
  get_info(nullptr);
  const std::string path = std::string(getenv("FI_PROVIDER_PATH")) + "/libweft-fi.so";
  return *reinterpret_cast<fi_provider* (*)()>(dlsym(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD), "fi_prov_ini"))();
}

TEST(GetInfo, GivesNoAnswerIfAnyOfItsAllocationsFails) {
  const auto ask = provider().getinfo;
  for (int victim = 1;; ++victim) {
    fi_info* found = nullptr;
    refused_allocation = victim;
    const int result = ask(kVersion, nullptr, nullptr, 0, nullptr, &found);
    const bool was_spared = std::exchange(refused_allocation, 0) > 0;
    const Info info(found, fi_freeinfo);
    ASSERT_EQ(result, was_spared ? 0 : -FI_ENOMEM) << victim;
    ASSERT_EQ(info != nullptr, was_spared) << victim;
    if (!was_spared) continue;
    EXPECT_GT(victim, 3);
    break;
  }
}

TEST(WaitObject, IsRefusedWithTheSystemsCodeIfDescriptorsOrWatchesHaveRunOut) {
  const Node node({.wait = FI_WAIT_FD, .enabled = false});
  fi_cq_attr attr = {.wait_obj = FI_WAIT_FD};
  fid_cq* queue = nullptr;
  rlimit usual{};
  MUST(getrlimit(RLIMIT_NOFILE, &usual));
  const rlimit none = {0, usual.rlim_max};
  MUST(setrlimit(RLIMIT_NOFILE, &none));
  const int result = fi_cq_open(node.domain.get(), &attr, &queue, nullptr);
  MUST(setrlimit(RLIMIT_NOFILE, &usual));
  EXPECT_EQ(result, -FI_EMFILE);

  refuses_watches = true;
  EXPECT_EQ(fi_cq_open(node.domain.get(), &attr, &queue, nullptr), -FI_ENOSPC);
  EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_RECV), -FI_ENOSPC);
  refuses_watches = false;
  EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_RECV), 0);
}

class Faults : public Pair {};

TEST_P(Faults, AnAccessWithNoMemoryForItsKeyFailsAndTheNextWorks) {
  open();
  uint64_t word = 0;
  uint64_t old = 0;
  const uint64_t one = 1;
  const Owned<fid_mr> region = b->expose(&word, 8, 1);
  const auto read = [&] { return fi_read(a->ep, &old, 8, nullptr, 0, 0, 1, nullptr); };
  const auto add = [&](fi_op op) {
    return fi_fetch_atomic(a->ep, &one, 1, nullptr, &old, nullptr, 0, 0, 1, FI_UINT64, op, nullptr);
  };
  post([&] { return add(FI_MAX); });  // It connects, and needs no key.
  next_good(*a);

  refuses_pools = true;
  EXPECT_EQ(read(), 0);
  EXPECT_EQ(add(FI_SUM), 0);
  refuses_pools = false;
  for (int count = 0; count < 2; ++count) {
    const Entry entry = next(*a);
    EXPECT_EQ(entry.err, FI_ENOMEM);
    EXPECT_THAT(entry.text, testing::HasSubstr("cannot grow pool \"remote keys\""));
  }
  post(read);
  next_good(*a);
  EXPECT_EQ(old, 1U);
}

TEST_P(Faults, AConnectionThatFailsGivesTheNearestCodeAndIsTriedAgain) {
  open();
  testing::internal::CaptureStderr();
  for (const auto& [status, code] :
       {std::pair{WEFT_ERR_TIMED_OUT, FI_ETIMEDOUT}, {WEFT_ERR_UNSUPPORTED, FI_EOPNOTSUPP}}) {
    connect_status = status;
    post([&] { return fi_send(a->ep, nullptr, 0, nullptr, 0, nullptr); });
    EXPECT_EQ(next(*a).err, code);
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("weft: cannot connect to a peer: "));
  post([&] { return fi_send(a->ep, nullptr, 0, nullptr, 0, nullptr); });
  next_good(*a);
}

TEST_P(Faults, AReceiveFromAPeerThatClosesEndsAsAShutdown) {
  open();
  post([&] { return fi_tsend(a->ep, nullptr, 0, nullptr, 0, 1, nullptr); });
  next_good(*a);
  MUST(fi_trecv(b->ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  next_good(*b);
  MUST(fi_trecv(a->ep, nullptr, 0, nullptr, 0, 2, 0, nullptr));
  b.reset();
  EXPECT_EQ(next(*a).err, FI_ESHUTDOWN);
}

INSTANTIATE_TEST_SUITE_P(Over, Faults, testing::Values("shm"), [](const auto& test) { return test.param; });

}  // namespace
}  // namespace weft::test

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): glibc's names
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void* __libc_malloc(size_t size);  // dlsym may allocate
void* __libc_calloc(size_t count, size_t size);

void* malloc(size_t size) noexcept { return weft::test::refuses_allocation() ? nullptr : __libc_malloc(size); }

void* calloc(size_t count, size_t size) noexcept {
  return weft::test::refuses_allocation() ? nullptr : __libc_calloc(count, size);
}

int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  return weft::test::refuses_pools ? ENOMEM : REAL(posix_memalign)(memory, alignment, size);
}

int epoll_ctl(int epoll, int operation, int fd, epoll_event* event) noexcept {
  static const auto real = REAL(epoll_ctl);
  if (!weft::test::refuses_watches) return real(epoll, operation, fd, event);
  errno = ENOSPC;
  return -1;
}

weft_status_t weft_connect(weft_worker_t* worker, const void* address, size_t length,
                           const weft_endpoint_params_t* params, weft_endpoint_t** endpoint) {
  const weft_status_t fault = std::exchange(weft::test::connect_status, WEFT_OK);
  return fault != WEFT_OK ? fault : REAL(weft_connect)(worker, address, length, params, endpoint);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#endif
