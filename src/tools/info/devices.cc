// weft_info -d: transports and devices, with their capabilities or the reason that they are not used.
#include <cmath>
#include <cstdio>

#include "info.h"

namespace weft::info {
namespace {

constexpr std::pair<std::uint32_t, const char*> kOperations[] = {
    {WEFT_OP_PUT_SHORT, "put_short"}, {WEFT_OP_PUT_BCOPY, "put_bcopy"}, {WEFT_OP_PUT_ZCOPY, "put_zcopy"},
    {WEFT_OP_GET_SHORT, "get_short"}, {WEFT_OP_GET_BCOPY, "get_bcopy"}, {WEFT_OP_GET_ZCOPY, "get_zcopy"},
    {WEFT_OP_ATOMIC, "atomics"}};

std::string operations_text(std::uint32_t native_bits) {
  const std::vector<std::string> names = operation_names(native_bits);
  if (names.empty()) return "all operations emulated";
  if (names.size() == std::size(kOperations)) return "all operations native";
  return text::join(names, ", ") + " native; the rest emulated";
}

void print_capabilities(const weft_interface_attr_t& attr) {
  constexpr double kMegabyte = 1 << 20;  // as weft_perftest counts it
  print_field("latency", "about " + std::to_string(std::llround(attr.latency * 1e9)) + " ns");
  print_field("bandwidth", "about " + std::to_string(std::llround(attr.bandwidth / kMegabyte)) + " MB/s");
  print_field("longest short", text::format_size(attr.max_short));
  print_field("longest bcopy", text::format_size(attr.max_bcopy));
  print_field("longest zcopy message", text::format_size(attr.max_am_zcopy));
  print_field("on allocated memory", operations_text(attr.native_allocated));
  print_field("on registered memory", operations_text(attr.native_registered));
}

void print_device(const weft_device_attr_t& device, const Worker& worker) {
  std::printf("Transport %s%s%s\n", device.transport, *device.device == '\0' ? "" : ", device ", device.device);
  if (device.carrier != nullptr) print_field("a path of", device.carrier);
  if (*device.detail != '\0') print_field("what it is", device.detail);
  if (device.numa_node >= 0) print_field("NUMA node", std::to_string(device.numa_node));
  if (device.distance != 0) print_field("distance from here", std::to_string(device.distance) + " (10 is local)");
  if (device.unusable != nullptr) print_field("not usable", device.unusable);
  if (const auto attr = capabilities_of(device, worker)) print_capabilities(*attr);
}

void print_gpus(const Context& context) {
  try {
    std::size_t index = 0;
    for (const weft_gpu_attr_t& gpu : context.gpus()) {
      std::printf("GPU %zu\n", index++);
      print_field("name", gpu.name);
      print_field("PCI address", gpu.bus_id);
      print_field("memory", std::to_string(gpu.memory >> 20) + " MiB");
      std::puts("");
    }
  } catch (const Error& error) {
    std::puts("GPUs");
    print_field("none", error.what());
    std::puts("");
  }
}

}  // namespace

std::vector<std::string> operation_names(std::uint32_t bits) {
  std::vector<std::string> names;
  for (const auto& [bit, name] : kOperations) {
    if ((bits & bit) != 0) names.emplace_back(name);
  }
  return names;
}

std::optional<weft_interface_attr_t> capabilities_of(const weft_device_attr_t& device, const Worker& worker) {
  if (device.unusable != nullptr) return std::nullopt;
  for (const Interface& iface : worker.interfaces()) {
    const weft_interface_attr_t attr = iface.query();
    if (std::string_view(attr.transport) == device.transport && std::string_view(attr.device) == device.device)
      return attr;
  }
  return std::nullopt;
}

weft_cache_attr_t query_cache(const Context& context) {
  auto attr = sized<weft_cache_attr_t>();
  check(weft_context_query_cache(context.get(), &attr));
  return attr;
}

void print_devices(const Context& context) {
  const Worker worker(context);
  for (const weft_device_attr_t& device : context.devices()) {
    print_device(device, worker);
    std::puts("");
  }

  print_gpus(context);
  std::puts("Registration cache");
  const char* unusable = query_cache(context).unusable;
  print_field(unusable == nullptr ? "state" : "not usable", unusable == nullptr ? "usable" : unusable);
}

}  // namespace weft::info
