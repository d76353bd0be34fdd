// Topology on machines that hwloc is told to imagine, and the memory policies. test/guest has two real nodes.
#include "ucs/sys/topology.h"

#include <numaif.h>
#include <sched.h>

#include <csignal>
#include <cstdio>

#include "support.h"

namespace weft::ucs {
namespace {

// Each test may bind its thread and set variables. The imagined machines are made of the CPUs that it may really use.
class ImaginedMachine : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(sched_getaffinity(0, sizeof original_, &original_), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &original_)) cpus_.push_back(cpu);
    }
    ASSERT_GE(cpus_.size(), 2U);
  }

  void TearDown() override {
    sched_setaffinity(0, sizeof original_, &original_);
    unsetenv("HWLOC_SYNTHETIC");
    unsetenv("HWLOC_XMLFILE");
  }

  // To the first of those CPUs, the second, or both.
  void bind_to(std::initializer_list<int> indexes) const {
    cpu_set_t set{};
    for (const int index : indexes) CPU_SET(cpus_[index], &set);
    ASSERT_EQ(sched_setaffinity(0, sizeof set, &set), 0);
  }

  void imagine(const std::string& levels) const {
    const std::string indexes = std::to_string(cpus_[0]) + "," + std::to_string(cpus_[1]);
    setenv("HWLOC_SYNTHETIC", (levels + "(indexes=" + indexes + ")").c_str(), 1);
  }

  void imagine_from_xml(const std::string& text) const {
    ASSERT_EQ(write(file_.get(), text.data(), text.size()), std::ssize(text));
    setenv("HWLOC_XMLFILE", ("/proc/self/fd/" + std::to_string(file_.get())).c_str(), 1);
  }

  // Node 0 has the first CPU and mlx5_0. Node 2 has the second, mlx5_1 and eth0. eth1 belongs to neither.
  void imagine_two_sockets() const {
    const auto card = [](const std::string& bus, const std::string& devices) {
      return R"(<object type="PCIDev" pci_busid="0000:)" + bus +
             R"(:00.0" pci_type="0207 [15b3:101b] [15b3:0007] 00">)" + devices + "</object>";
    };
    const auto device = [](const std::string& name) {
      const std::string kind = name.starts_with("eth") ? "2" : "3";
      return R"(<object type="OSDev" name=")" + name + R"(" osdev_type=")" + kind + R"("/>)";
    };
    const auto socket = [&](int cpu, int node, const std::string& cards) {
      const std::string sets = sets_of({cpu}, {node});
      return R"(<object type="Package")" + sets + R"(><object type="NUMANode" os_index=")" + std::to_string(node) +
             '"' + sets + R"(/><object type="PU" os_index=")" + std::to_string(cpu) + '"' + sets + "/>" + cards +
             "</object>";
    };
    imagine_from_xml(R"(<topology version="2.0"><object type="Machine")" + sets_of({cpus_[0], cpus_[1]}, {0, 2}) + ">" +
                     socket(cpus_[0], 0, card("01", device("mlx5_0"))) +
                     socket(cpus_[1], 2, card("81", device("mlx5_1") + device("eth0"))) + device("eth1") +
                     R"(</object><distances2 type="NUMANode" nbobjs="2" kind="5" indexing="os">)"
                     R"(<indexes length="4">0 2 </indexes><u64values length="12">10 32 28 10 </u64values>)"
                     "</distances2></topology>");
  }

 private:
  // As hwloc writes one: words of 32 bits, the highest first.
  static std::string bitmap_of(std::initializer_list<int> members) {
    std::vector<unsigned> words(std::max(members) / 32 + 1);
    for (const int member : members) words[member / 32] |= 1U << (member % 32);
    std::string text;
    for (const unsigned word : words) {
      char digits[16];
      std::snprintf(digits, sizeof digits, "0x%08x%s", word, text.empty() ? "" : ",");
      text.insert(0, digits);
    }
    return '"' + text + '"';
  }

  static std::string sets_of(std::initializer_list<int> cpus, std::initializer_list<int> nodes) {
    return " cpuset=" + bitmap_of(cpus) + " complete_cpuset=" + bitmap_of(cpus) + " nodeset=" + bitmap_of(nodes) +
           " complete_nodeset=" + bitmap_of(nodes);
  }

  cpu_set_t original_{};
  std::vector<int> cpus_;
  Descriptor file_{memfd_create("topology", MFD_CLOEXEC)};
};

TEST_F(ImaginedMachine, DevicesAreOnTheNodesOfTheirSlots) {
  imagine_two_sockets();
  const Topology topology;
  EXPECT_EQ(topology.node_of_device("mlx5_0"), 0);
  EXPECT_EQ(topology.node_of_device("mlx5_1"), 2);
  EXPECT_EQ(topology.node_of_device("mlx5_1:1"), 2);
  EXPECT_EQ(topology.node_of_device("eth0"), 2);
  EXPECT_EQ(topology.node_of_device("eth1"), -1);
  EXPECT_EQ(topology.node_of_device("mlx5_10"), -1);
}

TEST_F(ImaginedMachine, ADeviceWithAnUnknownNameIsFoundByItsSlot) {
  imagine_two_sockets();
  Topology topology;
  topology.add_device("cxi1:cxi", {0, 0x81, 0, 0});
  topology.add_device("cxi2:cxi", {0, 0x82, 0, 0});
  EXPECT_EQ(topology.node_of_device("cxi1:cxi"), 2);
  EXPECT_EQ(topology.node_of_device("cxi2:cxi"), -1);
}

TEST_F(ImaginedMachine, DistancesFollowTheCallersBinding) {
  imagine_two_sockets();
  const Topology topology;
  const auto view = [&] {
    return std::tuple(topology.node_of_caller(), topology.distance_from_caller(0), topology.distance_from_caller(2));
  };
  bind_to({0});
  EXPECT_EQ(view(), std::tuple(0, 10U, 32U));
  bind_to({1});
  EXPECT_EQ(view(), std::tuple(2, 28U, 10U));
  bind_to({0, 1});
  EXPECT_EQ(view(), std::tuple(-1, 19U, 21U));
  EXPECT_EQ(topology.distance_from_caller(1), 0U);
  EXPECT_EQ(topology.distance_from_caller(-1), 0U);
}

TEST_F(ImaginedMachine, ThreadsThatAskAtOnceEachGetTheirOwnNode) {
  imagine("pack:2 [numa] pu:1");
  const Topology topology;
  on_threads(8, [&](int number) {
    bind_to({number % 2});
    EXPECT_EQ(topology.node_of_caller(), number % 2);
    EXPECT_EQ(topology.distance_from_caller(number % 2), 10U);
    EXPECT_EQ(topology.distance_from_caller(1 - number % 2), 20U);
  });
}

TEST_F(ImaginedMachine, ACpuWithTwoKindsOfMemoryIsOnTheFirst) {
  imagine("pack:2 [numa] [numa] pu:1");
  bind_to({1});
  EXPECT_EQ(Topology().node_of_caller(), 2);
}

TEST_F(ImaginedMachine, OneNodeLeavesNothingToChoose) {
  imagine("[numa] pack:2 pu:1");
  bind_to({1});
  EXPECT_EQ(Topology().node_of_caller(), -1);
}

TEST_F(ImaginedMachine, ADamagedFileIsPassedOverInSilence) {
  imagine_from_xml(R"(<topology version="2.0"><object type="Mach)");
  const CapturedErrors errors;
  EXPECT_EQ(Topology().node_of_device("mlx5_9"), -1);
  EXPECT_EQ(errors.text(), "");
}

TEST_F(ImaginedMachine, DescribingItPrintsNothingAndChangesNoSignalHandler) {
  const auto handlers = [] {
    std::vector<sighandler_t> all;
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  imagine_two_sockets();
  const auto before = handlers();
  const CapturedErrors errors;
  const Topology topology;
  EXPECT_EQ(topology.node_of_device("eth0"), 2);
  EXPECT_EQ(handlers(), before);
  EXPECT_EQ(errors.text(), "");
}

TEST_F(ImaginedMachine, HwlocIsStartedOnlyWhereThereAreNodesToChooseBetween) {
  // With this, hwloc talks as soon as it is started.
  const auto starts_hwloc = [](bool asked) {
    setenv("HWLOC_COMPONENTS_VERBOSE", "1", 1);
    const CapturedErrors errors;
    const Topology topology;
    if (asked) static_cast<void>(topology.node_of_device("eth0"));
    unsetenv("HWLOC_COMPONENTS_VERBOSE");
    return !errors.text().empty();
  };
  EXPECT_EQ(starts_hwloc(true), access("/sys/devices/system/node/node1", F_OK) == 0);
  imagine("pack:2 [numa] pu:1");
  EXPECT_FALSE(starts_hwloc(false));
  EXPECT_TRUE(starts_hwloc(true));
}

// The thread's, or that of the page at `address`.
int policy_mode(void* address = nullptr) {
  int mode = -1;
  get_mempolicy(&mode, nullptr, 0, address, address == nullptr ? 0 : MPOL_F_ADDR);
  return mode;
}

// The policy that a fresh page has once it is placed.
int mode_after_placing_on(int node) {
  const auto length = static_cast<size_t>(getpagesize());
  void* page = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  place_on_node({static_cast<std::byte*>(page), length}, node);
  const int mode = policy_mode(page);
  munmap(page, length);
  return mode;
}

int own_node() {
  unsigned node = 0;
  getcpu(nullptr, &node);
  return static_cast<int>(node);
}

TEST(Placement, APreferenceLastsForItsScope) {
  const int node = own_node();
  {
    const PreferNode outer(node);
    { const PreferNode inner(node); }
    EXPECT_EQ(policy_mode(), MPOL_PREFERRED);
    EXPECT_EQ(mode_after_placing_on(node), MPOL_PREFERRED);
  }
  EXPECT_EQ(policy_mode(), MPOL_DEFAULT);
  EXPECT_EQ(mode_after_placing_on(node), MPOL_PREFERRED);
}

TEST(Placement, ANodeThatDoesNotExistChangesNothing) {
  for (const int node : {-1, 1000, 100000}) {
    const PreferNode preference(node);
    EXPECT_EQ(policy_mode(), MPOL_DEFAULT);
    EXPECT_EQ(mode_after_placing_on(node), MPOL_DEFAULT);
  }
}

TEST(Placement, TheUsersOwnPolicyIsLeftAlone) {
  on_threads(1, [](int) {
    const int node = own_node();
    const unsigned long all_nodes = ~0UL;
    ASSERT_EQ(set_mempolicy(MPOL_INTERLEAVE, &all_nodes, 64), 0);
    {
      const PreferNode preference(node);
      EXPECT_EQ(policy_mode(), MPOL_INTERLEAVE);
      EXPECT_EQ(mode_after_placing_on(node), MPOL_DEFAULT);
    }
    EXPECT_EQ(policy_mode(), MPOL_INTERLEAVE);
  });
}

}  // namespace
}  // namespace weft::ucs
