// One libfabric endpoint with all that it needs, and a pair of them over each transport.
#pragma once

#include <gmock/gmock.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// Ends the test, from any function, unless the call gives zero.
#define MUST(call) ::weft::test::must(call, #call, __LINE__)

namespace weft::test {

using Bytes = std::vector<unsigned char>;
using Name = std::array<unsigned char, 64>;
using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

inline constexpr uint32_t kVersion = FI_VERSION(1, 17);
inline constexpr uint64_t kReadWrite = FI_REMOTE_READ | FI_REMOTE_WRITE;
inline constexpr int kAllModes = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
inline constexpr size_t kLong = 3 << 20;  // far past any eager limit

void must(ssize_t result, const char* call, int line);
Bytes pattern(size_t size, unsigned seed);
inline void* context(uintptr_t number) { return reinterpret_cast<void*>(number); }

struct Close {
  void operator()(auto* object) const { EXPECT_EQ(fi_close(&object->fid), 0); }
};
template <class Object>
using Owned = std::unique_ptr<Object, Close>;

Info weft_hints();
// Null if there is no match.
Info get_info(const fi_info* hints);

struct Options {
  uint64_t caps = 0;
  fi_threading threading = FI_THREAD_DOMAIN;
  int mr_mode = 0;
  uint64_t transmit_flags = 0;
  uint64_t bind_flags = 0;
  fi_cq_format format = FI_CQ_FORMAT_TAGGED;
  fi_wait_obj wait = FI_WAIT_NONE;
  bool counted = false;
  bool enabled = true;
};

// A completion of either kind.
struct Entry : fi_cq_err_entry {
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  std::string text;
};

struct Node {
  enum Counted { kSends, kReceives, kReads, kWrites };

  explicit Node(const Options& options = {});

  [[nodiscard]] Name name() const;
  [[nodiscard]] fi_addr_t insert(const Name& name) const;
  [[nodiscard]] Owned<fid_mr> expose(void* data, size_t length, uint64_t key, uint64_t rights = kReadWrite) const;
  void progress() const { fi_cq_read(cq.get(), nullptr, 0); }
  [[nodiscard]] std::optional<Entry> poll() const;

  Info info;
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
  Owned<fid_av> av;
  Owned<fid_cq> cq;
  std::array<Owned<fid_cntr>, 4> counters;
  Owned<fid_ep> endpoint;
  fid_ep* ep = nullptr;
};

// Nodes a and b, each with a domain of its own, that know each other as address 0.
class Pair : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;
  void TearDown() override;
  void open(const Options& for_a, const Options& for_b);
  void open(const Options& options = {}) { open(options, options); }

  // These progress both nodes, and end the test if they wait for too long.
  void until(const std::function<bool()>& done);
  void post(const std::function<ssize_t()>& call);
  Entry next(const Node& node);
  Entry next_good(const Node& node);
  bool stays_quiet(const Node& node);

  std::unique_ptr<Node> a, b;  // NOLINT(readability-identifier-naming): they are in every line of the tests
};

#define OVER_EACH_TRANSPORT(suite) \
  INSTANTIATE_TEST_SUITE_P(Over, suite, testing::Values("shm", "tcp"), [](const auto& test) { return test.param; })

}  // namespace weft::test
