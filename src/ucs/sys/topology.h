// Which NUMA node a device or the calling thread is on, and the placing of memory there.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "ucs/sys/bytes.h"

namespace weft::ucs {

using PciSlot = std::array<unsigned, 4>;  // domain, bus, device and function

// Nodes have the kernel's numbers. Any thread may ask.
//
// hwloc describes the machine at the first question, and only if it has several nodes, or HWLOC_XMLFILE,
// HWLOC_SYNTHETIC or HWLOC_FSROOT stands in for it.
class Topology {
 public:
  Topology();
  ~Topology();

  // For a device that hwloc does not know by name. Not once other threads may ask.
  void add_device(std::string name, const PciSlot& slot) { slots_[std::move(name)] = slot; }

  // For "eth0", "mlx5_0" or "mlx5_0:1". It is -1 if the device is unknown, or equally near to all nodes.
  [[nodiscard]] int node_of_device(std::string_view name) const;

  // It is -1 if the calling thread may run on several nodes, or there is only one.
  [[nodiscard]] int node_of_caller() const;

  // The mean over the CPUs that the calling thread may run on, as numactl -H counts: 10 is local. Zero if unknown.
  [[nodiscard]] unsigned distance_from_caller(int node) const;

 private:
  struct Machine;

  [[nodiscard]] const Machine& machine() const;

  std::map<std::string, PciSlot, std::less<>> slots_;
  mutable std::once_flag described_;
  mutable std::unique_ptr<const Machine> machine_;
};

// Both of these state a preference: a node that is full is no error. They do nothing for -1, nor where the user has
// given the thread a memory policy, as numactl does.

// For whole pages, before they are first touched.
void place_on_node(MutableBytes pages, int node);

// For a scope, covers what the calling thread touches first, and what drivers allocate on its behalf. A thread that is
// started meanwhile inherits the preference for good.
class PreferNode {
 public:
  explicit PreferNode(int node);
  PreferNode(const PreferNode&) = delete;
  PreferNode& operator=(const PreferNode&) = delete;
  ~PreferNode();

 private:
  bool changed_policy_;
};

}  // namespace weft::ucs
