// The parts of weft_info --check.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "info.h"
#include "tools/descriptor.h"

namespace weft::info {

using tools::Descriptor;

// A copy of weft_device_attr_t that outlives its context.
struct Device {
  [[nodiscard]] std::string label() const { return name.empty() ? transport : transport + "/" + name; }
  [[nodiscard]] bool is_left_out() const { return unusable.starts_with("left out by"); }
  [[nodiscard]] bool is_rdma() const { return (transport == "rc" || transport == "ud") && !name.empty(); }
  [[nodiscard]] bool is_cuda() const { return transport.starts_with("cuda"); }
  [[nodiscard]] bool is_fabric() const;  // an ofi device in use, with a card behind it

  std::string transport;
  std::string name;
  std::string unusable;
  std::string detail;
};

// What a context finds with the user's settings.
struct Survey {
  std::vector<Device> devices;
  std::string cache_unusable;
  bool transports_are_named = false;  // WEFT_TLS lists those to use
};

// The limits and the kernel's policies, each judged by whether a transport in use depends on it.
void check_system(const Survey& survey, Findings& findings);

// Sends messages, puts, gets and does atomics between two new processes, over one device. Gives what went wrong.
// The caller must have no context.
[[nodiscard]] std::optional<std::string> try_device(const Device& device, std::chrono::seconds time_limit);

// Why there is no GPU, though there is a driver. A new process finds out, as the children of one that has started the
// driver cannot use it.
[[nodiscard]] std::optional<std::string> lack_of_gpus(std::chrono::seconds time_limit);

// For a scope, collects the standard error of this process and its children, which is where the library warns.
class CapturedWarnings {
 public:
  // `settings`, and those under which a context warns there.
  [[nodiscard]] static std::vector<std::string> with_settings(std::vector<std::string> settings = {});

  CapturedWarnings();
  ~CapturedWarnings();

  // Without the library's prefix.
  [[nodiscard]] std::vector<std::string> lines() const;

 private:
  Descriptor original_;
  Descriptor file_;
};

}  // namespace weft::info
