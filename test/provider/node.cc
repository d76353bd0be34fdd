// One libfabric endpoint with all that it needs, a pair of them over each transport, and the tests' main.
#include "node.h"

#include <chrono>
#include <cstring>
#include <filesystem>
#include <random>

namespace weft::test {
namespace {

using Clock = std::chrono::steady_clock;

template <class Object, class Open>
void open_into(Owned<Object>& owner, Open open) {
  Object* opened = nullptr;
  MUST(open(&opened));
  owner.reset(opened);
}

}  // namespace

void must(ssize_t result, const char* call, int line) {
  if (result == 0) return;
  throw std::runtime_error("line " + std::to_string(line) + ": " + call + " gave " + std::to_string(result) + ", " +
                           fi_strerror(static_cast<int>(-result)));
}

Bytes pattern(size_t size, unsigned seed) {
  // A prime length, so that a piece in the wrong place shows.
  std::array<unsigned char, 4099> period{};
  std::generate_n(period.begin(), std::min(size, period.size()), std::minstd_rand(seed + 1));
  Bytes bytes(size);
  for (size_t at = 0; at < size; at += period.size()) {
    std::memcpy(&bytes[at], period.data(), std::min(period.size(), size - at));
  }
  return bytes;
}

Info weft_hints() {
  Info hints(fi_allocinfo(), fi_freeinfo);
  hints->fabric_attr->prov_name = strdup("weft");
  return hints;
}

Info get_info(const fi_info* hints) {
  fi_info* found = nullptr;
  const int result = fi_getinfo(kVersion, nullptr, nullptr, 0, hints, &found);
  if (result != -FI_ENODATA) MUST(result);
  return {found, fi_freeinfo};
}

Node::Node(const Options& options) : info(weft_hints()) {
  info->caps = options.caps;
  info->domain_attr->threading = options.threading;
  info->domain_attr->mr_mode = options.mr_mode;
  info->tx_attr->op_flags = options.transmit_flags;
  info = get_info(info.get());
  MUST(info ? 0 : -FI_ENODATA);
  fi_av_attr av_attr{};
  fi_cq_attr cq_attr = {.format = options.format, .wait_obj = options.wait};
  fi_cntr_attr counter_attr = {.wait_obj = options.wait};
  open_into(fabric, [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  open_into(domain, [&](auto out) { return fi_domain(fabric.get(), info.get(), out, nullptr); });
  open_into(av, [&](auto out) { return fi_av_open(domain.get(), &av_attr, out, nullptr); });
  open_into(cq, [&](auto out) { return fi_cq_open(domain.get(), &cq_attr, out, nullptr); });
  open_into(endpoint, [&](auto out) { return fi_endpoint(domain.get(), info.get(), out, nullptr); });
  ep = endpoint.get();
  if (!options.enabled) return;

  MUST(fi_ep_bind(ep, &av->fid, 0));
  MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV | options.bind_flags));
  const std::array<uint64_t, 4> kinds = {FI_SEND, FI_RECV, FI_READ, FI_WRITE};
  for (size_t index = 0; options.counted && index < kinds.size(); ++index) {
    open_into(counters[index], [&](auto out) { return fi_cntr_open(domain.get(), &counter_attr, out, nullptr); });
    MUST(fi_ep_bind(ep, &counters[index]->fid, kinds[index]));
  }
  MUST(fi_enable(ep));
}

Name Node::name() const {
  Name name{};
  size_t length = name.size();
  MUST(fi_getname(&ep->fid, name.data(), &length));
  return name;
}

fi_addr_t Node::insert(const Name& name) const {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  MUST(fi_av_insert(av.get(), name.data(), 1, &address, 0, nullptr) - 1);
  return address;
}

Owned<fid_mr> Node::expose(void* data, size_t length, uint64_t key, uint64_t rights) const {
  Owned<fid_mr> region;
  open_into(region, [&](auto out) { return fi_mr_reg(domain.get(), data, length, rights, 0, key, 0, out, nullptr); });
  return region;
}

std::optional<Entry> Node::poll() const {
  Entry entry{};
  const ssize_t result = fi_cq_readfrom(cq.get(), static_cast<fi_cq_err_entry*>(&entry), 1, &entry.source);
  if (result == -FI_EAGAIN) return std::nullopt;
  if (result == 1) return entry;
  MUST(result + FI_EAVAIL);
  std::array<char, 512> data{};
  entry.err_data = data.data();
  entry.err_data_size = data.size();
  if (fi_cq_readerr(cq.get(), &entry, 0) != 1) return std::nullopt;  // Another thread has it.
  entry.text = fi_cq_strerror(cq.get(), entry.prov_errno, std::exchange(entry.err_data, nullptr), nullptr, 0);
  return entry;
}

void Pair::SetUp() { setenv("WEFT_TLS", std::string_view(GetParam()) == "shm" ? "sm" : GetParam(), 1); }

void Pair::TearDown() {
  a.reset();
  b.reset();
  unsetenv("WEFT_TLS");
}

void Pair::open(const Options& for_a, const Options& for_b) {
  a = std::make_unique<Node>(for_a);
  b = std::make_unique<Node>(for_b);
  MUST(a->insert(b->name()) + b->insert(a->name()));
}

void Pair::until(const std::function<bool()>& done) {
  for (const auto deadline = Clock::now() + std::chrono::seconds(20); !done();) {
    MUST(Clock::now() < deadline ? 0 : -FI_ETIMEDOUT);
    for (const Node* node : {a.get(), b.get()}) {
      if (node != nullptr) node->progress();
    }
  }
}

void Pair::post(const std::function<ssize_t()>& call) {
  ssize_t result = 0;
  until([&] { return (result = call()) != -FI_EAGAIN; });
  MUST(result);
}

Entry Pair::next(const Node& node) {
  std::optional<Entry> entry;
  until([&] { return (entry = node.poll()).has_value(); });
  return *entry;
}

Entry Pair::next_good(const Node& node) {
  Entry entry = next(node);
  must(-entry.err, entry.text.c_str(), __LINE__);
  return entry;
}

bool Pair::stays_quiet(const Node& node) {
  const auto end = Clock::now() + std::chrono::milliseconds(20);
  until([&] { return Clock::now() > end; });
  return !node.poll();
}

}  // namespace weft::test

int main(int argc, char** argv) {
  // The provider of this build, before it is installed, and no other.
  const auto built = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../../.libs";
  setenv("FI_PROVIDER_PATH", built.c_str(), 1);
  setenv("FI_PROVIDER", "weft", 1);
  std::printf("libfabric %u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
