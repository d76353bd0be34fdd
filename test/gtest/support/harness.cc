// Places a test's sides in processes and threads, and runs the suites over the paths.
#include "support/harness.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "support/channel.h"
#include "support/node.h"

namespace weft::test {
namespace {

std::vector<int> paths_sharing_at_most(Sharing sharing) {
  std::vector<int> indices;
  for (std::size_t index = 0; index < all_paths().size(); ++index) {
    if (all_paths()[index].sharing <= sharing) indices.push_back(static_cast<int>(index));
  }
  return indices;
}

std::vector<int> first_path_of_each_transport() {
  std::vector<int> indices = paths_sharing_at_most(Sharing::kNothing);
  const auto same = [](int a, int b) { return std::string_view(all_paths()[a].transport) == all_paths()[b].transport; };
  indices.erase(std::unique(indices.begin(), indices.end(), same), indices.end());
  return indices;
}

std::vector<int> paths_named(Words names) {
  std::vector<int> indices = paths_sharing_at_most(Sharing::kNothing);
  std::erase_if(indices, [&](int index) { return std::ranges::count(names, all_paths()[index].name) == 0; });
  return indices;
}

std::vector<int> paths_where(bool (*holds)(const Path&)) {
  std::vector<int> indices = paths_sharing_at_most(Sharing::kWorker);
  std::erase_if(indices, [&](int index) { return !holds(all_paths()[index]); });
  return indices;
}

bool has_gpu(const Path& path) { return path.has_gpu(); }

bool is_between_gpus(const Path& path) {
  return path.local == kDevice && path.remote == kDevice && path.sharing == Sharing::kNothing;
}

std::string path_name(const testing::TestParamInfo<int>& index) { return all_paths().at(index.param).name; }

constexpr Path kSharedMemory = {"shm", "shm", "WEFT_TLS=sm", Backing::kAllocated, kEveryOperation};
constexpr Path kLoopback = {"tcp", "tcp", "WEFT_TLS=tcp WEFT_NET_DEVICES=lo", Backing::kRegistered, 0};

}  // namespace

INSTANTIATE_TEST_SUITE_P(, EveryPath, testing::ValuesIn(paths_sharing_at_most(Sharing::kWorker)), path_name);
INSTANTIATE_TEST_SUITE_P(, EveryPathBetweenProcesses, testing::ValuesIn(paths_sharing_at_most(Sharing::kNothing)),
                         path_name);
INSTANTIATE_TEST_SUITE_P(, EveryTransport, testing::ValuesIn(first_path_of_each_transport()), path_name);

INSTANTIATE_TEST_SUITE_P(, EveryTransportWithSockets, testing::ValuesIn(paths_named({"shm_mapped", "tcp"})), path_name);
INSTANTIATE_TEST_SUITE_P(, Ofi, testing::ValuesIn(paths_named({"ofi_tcp", "ofi_sockets", "ofi_strict_two_deep"})),
                         path_name);
INSTANTIATE_TEST_SUITE_P(, Verbs, testing::ValuesIn(paths_named({"rc", "ud"})), path_name);
INSTANTIATE_TEST_SUITE_P(, Rc, testing::ValuesIn(paths_named({"rc"})), path_name);
INSTANTIATE_TEST_SUITE_P(, Ud, testing::ValuesIn(paths_named({"ud"})), path_name);
INSTANTIATE_TEST_SUITE_P(, EveryGpuPath, testing::ValuesIn(paths_where(has_gpu)), path_name);
INSTANTIATE_TEST_SUITE_P(, EveryPathBetweenGpus, testing::ValuesIn(paths_where(is_between_gpus)), path_name);
INSTANTIATE_TEST_SUITE_P(, CudaIpc, testing::ValuesIn(paths_named({"shm_gpu_gpu"})), path_name);
INSTANTIATE_TEST_SUITE_P(, DmaBuf, testing::ValuesIn(paths_named({"rc_dma_buf_gpu_gpu"})), path_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(EveryGpuPath);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(EveryPathBetweenGpus);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CudaIpc);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DmaBuf);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(EveryTransportWithSockets);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Ofi);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Verbs);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Rc);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Ud);

Api::Api() : Scenario(kSharedMemory) {}

Tcp::Tcp() : Scenario(kLoopback) {}

Scenario::Scenario(const Path& path) : path_(path), sharing_(path.sharing) {
  path.has_dma_buf ? setenv("TEST_DMA_BUF", "y", 1) : unsetenv("TEST_DMA_BUF");  // for verbs/faults.cc
  std::istringstream settings(path.settings);
  for (std::string setting; settings >> setting;) set(setting);
  // The owner of a card names it so.
  const char* devices = std::getenv("WEFT_NET_DEVICES");
  if (devices != nullptr && path.is_verbs()) set(std::string("WEFT_NET_DEVICES=") + devices);
}

void Scenario::expect_deaths() {
  if (!path_.is_verbs() && !path_.is("ofi")) return;
  set("WEFT_CONNECT_TIMEOUT=3s");
  set("WEFT_KEEPALIVE_TIMEOUT=3s");
  set("WEFT_RC_TIMEOUT=130ms");
}

std::vector<std::string> Scenario::settings_for(int rank) const {
  std::map<std::string, std::string> by_name;
  for (const auto& [for_rank, text] : settings_) {
    if (for_rank == kEverySide || for_rank == rank) by_name[text.substr(0, text.find('='))] = text;
  }
  std::vector<std::string> list;
  list.reserve(by_name.size());
  for (const auto& [name, text] : by_name) list.push_back(text);
  return list;
}

void Scenario::run_star(Body hub, int spokes, Body spoke) {
  run_each(1 + spokes, [&](Side& side) { side.rank() == 0 ? hub(side) : spoke(side); });
}

void Scenario::play_here(Body alone) const {
  const Switchboard switchboard(1);
  Channel channel(switchboard, 0);
  const OwnedContext context(settings_for(0));
  Node node(context.get(), mode_, nullptr);
  Side(path_, 0, node, channel).play(alone);
}

void Scenario::run_each(int sides, Body body) {
  if (HasFailure()) return;  // A test with many runs would otherwise wait out the same hang in each.
  const Switchboard switchboard(sides);
  if (path_.has_gpu()) load_gpu_driver();

  const auto with_own_worker = [&](weft_context_t* context, int rank) {
    Channel channel(switchboard, rank);
    Node node(context, mode_, nullptr);
    Side(path_, rank, node, channel).play(body);
  };
  const auto with_own_context = [&](int rank) {
    if (preparation_) preparation_(rank);
    with_own_worker(OwnedContext(settings_for(rank)).get(), rank);
  };
  const auto with_one_worker = [&](weft_context_t* context) {
    Turns turns(sides);
    Node node(context, mode_ == WEFT_THREAD_SINGLE ? WEFT_THREAD_SERIALIZED : mode_, &turns);
    std::deque<Channel> channels;
    std::deque<Side> all;
    for (int rank = 0; rank < sides; ++rank)
      all.emplace_back(path_, rank, node, channels.emplace_back(switchboard, rank));
    Side::in_threads(sides, [&](int rank) {
      turns.await(rank);
      all[rank].play(body);
      turns.leave(rank);
    });
    node.destroy_worker();
  };
  const auto in_one_process = [&](int) {
    if (sharing_ == Sharing::kProcess) return Side::in_threads(sides, with_own_context);
    const OwnedContext context(settings_for(0));
    if (sharing_ == Sharing::kWorker) return with_one_worker(context.get());
    Side::in_threads(sides, [&](int rank) { with_own_worker(context.get(), rank); });
  };

  if (sharing_ == Sharing::kNothing || sides == 1) return run_processes(sides, with_own_context, time_limit_);
  run_processes(1, in_one_process, time_limit_);
}

}  // namespace weft::test
