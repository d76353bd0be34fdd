// Reads the machine's layout from hwloc, and sets memory policies through libnuma.
#include "ucs/sys/topology.h"

#include <hwloc.h>
#include <numa.h>
#include <numaif.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace weft::ucs {
namespace {

constexpr int kNoNode = -1;
constexpr unsigned kLocalDistance = 10;
constexpr unsigned kRemoteDistance = 20;  // where the firmware gives none

// The kernel's own limits.
constexpr int kMostCpus = 8192;
constexpr int kMostNodes = 1024;

bool is_worth_describing() {
  const auto is_set = [](const char* name) { return secure_getenv(name) != nullptr; };
  return numa_max_node() > 0 || is_set("HWLOC_XMLFILE") || is_set("HWLOC_SYNTHETIC") || is_set("HWLOC_FSROOT");
}

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// Null if hwloc cannot tell.
Hwloc load_hwloc() {
  hwloc_topology_t topology = nullptr;
  Hwloc owner(hwloc_topology_init(&topology) == 0 ? topology : nullptr, hwloc_topology_destroy);
  if (!owner) return owner;

  // The first would move the caller from CPU to CPU. The second adds only vendors' names to what Linux tells, and
  // leaks their table. The rest would wake GPU runtimes, or call an X server.
  for (const char* component : {"x86", "pci", "cuda", "gl", "levelzero", "nvml", "opencl", "rsmi"}) {
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  // A device may be on a node that the job's control group leaves out.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(topology) != 0) owner.reset();
  return owner;
}

std::vector<hwloc_obj_t> objects_of(hwloc_topology_t topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  for (hwloc_obj_t each = nullptr; (each = hwloc_get_next_obj_by_type(topology, type, each)) != nullptr;) {
    objects.push_back(each);
  }
  return objects;
}

int number_of(hwloc_obj_t object) { return static_cast<int>(object->os_index); }

// The nearest memory above a CPU. Of several kinds there, the first is the ordinary one.
int home_of(hwloc_obj_t cpu) {
  hwloc_obj_t holder = cpu;
  while (holder != nullptr && holder->memory_first_child == nullptr) holder = holder->parent;
  return holder == nullptr ? kNoNode : number_of(holder->memory_first_child);
}

// A set of nodes, as the system calls take it.
struct NodeMask {
  static constexpr int kWordBits = sizeof(unsigned long) * CHAR_BIT;
  static constexpr unsigned long kLength = kMostNodes + 1;  // the kernel reads one bit fewer than it is told

  NodeMask() = default;
  explicit NodeMask(int node) { words[node / kWordBits] = 1UL << (node % kWordBits); }
  bool operator==(const NodeMask&) const = default;

  std::array<unsigned long, kMostNodes / kWordBits> words{};
};

bool is_node(int node) { return node >= 0 && node < kMostNodes; }

struct Policy {
  int mode = -1;  // if the call is denied, as in many containers
  NodeMask nodes;
};

Policy policy_of_caller() {
  Policy policy;
  get_mempolicy(&policy.mode, policy.nodes.words.data(), NodeMask::kLength, nullptr, 0);
  return policy;
}

}  // namespace

// All that Weft needs of hwloc's answer, which is far larger. Empty where there is nothing to choose between.
struct Topology::Machine {
  Machine() {
    if (!is_worth_describing()) return;
    const Hwloc hwloc = load_hwloc();
    if (!hwloc || hwloc_get_nbobjs_by_type(hwloc.get(), HWLOC_OBJ_NUMANODE) < 2) return;
    for (hwloc_obj_t cpu : objects_of(hwloc.get(), HWLOC_OBJ_PU)) node_of_cpu[number_of(cpu)] = home_of(cpu);
    read_devices(hwloc.get());
    read_distances(hwloc.get());
  }

  void read_devices(hwloc_topology_t topology) {
    const std::set<int> all = nodes_of(hwloc_get_root_obj(topology)->cpuset);
    const auto node_of = [&](hwloc_obj_t device) {
      const std::set<int> near = nodes_of(hwloc_get_non_io_ancestor_obj(topology, device)->cpuset);
      return near.empty() || near == all ? kNoNode : *near.begin();
    };
    for (hwloc_obj_t device : objects_of(topology, HWLOC_OBJ_OS_DEVICE)) {
      if (device->name != nullptr) node_of_device[device->name] = node_of(device);
    }
    for (hwloc_obj_t card : objects_of(topology, HWLOC_OBJ_PCI_DEVICE)) {
      const auto& slot = card->attr->pcidev;
      node_of_slot[{slot.domain, slot.bus, slot.dev, slot.func}] = node_of(card);
    }
  }

  void read_distances(hwloc_topology_t topology) {
    unsigned count = 1;
    hwloc_distances_s* matrix = nullptr;
    hwloc_distances_get_by_type(topology, HWLOC_OBJ_NUMANODE, &count, &matrix, HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0);
    const std::vector<hwloc_obj_t> nodes = objects_of(topology, HWLOC_OBJ_NUMANODE);
    for (hwloc_obj_t from : nodes) {
      for (hwloc_obj_t to : nodes) {
        hwloc_uint64_t there = from == to ? kLocalDistance : kRemoteDistance;
        hwloc_uint64_t back = 0;
        if (matrix != nullptr) hwloc_distances_obj_pair_values(matrix, from, to, &there, &back);
        distances[{number_of(from), number_of(to)}] = static_cast<unsigned>(there);
      }
    }
    if (matrix != nullptr) hwloc_distances_release(topology, matrix);
  }

  [[nodiscard]] std::set<int> nodes_of(hwloc_const_cpuset_t cpus) const {
    std::set<int> nodes;
    for (const auto& [cpu, node] : node_of_cpu) {
      if (hwloc_bitmap_isset(cpus, cpu) != 0) nodes.insert(node);
    }
    return nodes;
  }

  // One for each CPU. The kernel is asked, as hwloc tells no binding on a machine that it has read from a file.
  [[nodiscard]] std::vector<int> nodes_of_caller() const {
    std::array<cpu_set_t, kMostCpus / CPU_SETSIZE> allowed{};
    if (node_of_cpu.empty() || sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return {};
    std::vector<int> nodes;
    for (const auto& [cpu, node] : node_of_cpu) {
      if (CPU_ISSET_S(cpu, sizeof allowed, allowed.data())) nodes.push_back(node);
    }
    return nodes;
  }

  std::map<int, int> node_of_cpu;
  std::map<std::string, int, std::less<>> node_of_device;
  std::map<PciSlot, int> node_of_slot;
  std::map<std::pair<int, int>, unsigned> distances;
};

Topology::Topology() = default;
Topology::~Topology() = default;

const Topology::Machine& Topology::machine() const {
  std::call_once(described_, [this] { machine_ = std::make_unique<Machine>(); });
  return *machine_;
}

int Topology::node_of_device(std::string_view name) const {
  const auto look_up = [](const auto& nodes, const auto& key) {
    const auto found = nodes.find(key);
    return found == nodes.end() ? kNoNode : found->second;
  };
  if (const auto slot = slots_.find(name); slot != slots_.end()) return look_up(machine().node_of_slot, slot->second);
  return look_up(machine().node_of_device, name.substr(0, name.find(':')));
}

int Topology::node_of_caller() const {
  const std::vector<int> nodes = machine().nodes_of_caller();
  if (nodes.empty()) return kNoNode;
  return std::ranges::count(nodes, nodes.front()) == std::ssize(nodes) ? nodes.front() : kNoNode;
}

unsigned Topology::distance_from_caller(int node) const {
  if (node == kNoNode) return 0;
  const std::vector<int> homes = machine().nodes_of_caller();
  size_t sum = 0;
  for (const int home : homes) {
    const auto found = machine().distances.find({home, node});
    if (found == machine().distances.end()) return 0;
    sum += found->second;
  }
  return homes.empty() ? 0 : static_cast<unsigned>(sum / homes.size());
}

void place_on_node(MutableBytes pages, int node) {
  if (!is_node(node)) return;
  const NodeMask wanted(node);
  const Policy policy = policy_of_caller();
  const bool agrees = policy.mode == MPOL_PREFERRED && policy.nodes == wanted;  // as within a PreferNode
  if (policy.mode != MPOL_DEFAULT && !agrees) return;
  mbind(pages.data(), pages.size(), MPOL_PREFERRED, wanted.words.data(), NodeMask::kLength, 0);
}

PreferNode::PreferNode(int node)
    : changed_policy_(is_node(node) && policy_of_caller().mode == MPOL_DEFAULT &&
                      set_mempolicy(MPOL_PREFERRED, NodeMask(node).words.data(), NodeMask::kLength) == 0) {}

PreferNode::~PreferNode() {
  if (changed_policy_) set_mempolicy(MPOL_DEFAULT, nullptr, 0);
}

}  // namespace weft::ucs
