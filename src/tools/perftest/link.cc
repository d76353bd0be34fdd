// Connects over the transport and the device that the flags name, and over no other.
#include "link.h"

#include "cpus.h"

namespace perftest {
namespace {

constexpr const char* kLocalDevice = "memory";

// Far longer than a peer with a CPU of its own takes to answer, or else hardly any.
constexpr unsigned kSpinsAlone = 8192;
constexpr unsigned kSpinsInCrowd = 16;

// Leaves room for the other side, which may be on the same CPUs.
bool is_crowded(const TestSpec& spec) { return spec.threads > 1 && 2 * spec.threads > usable_cpu_count(); }

void raise_failure(Alarm& alarm, const char* message) { alarm.raise(format("the test broke off: %s", message)); }

weft_worker_params_t worker_params(const TestSpec& spec, Alarm& alarm) {
  auto params = weft::sized<weft_worker_params_t>();
  params.thread_mode = spec.thread_mode;
  params.on_error_arg = &alarm;
  params.on_error = [](void* arg, weft_endpoint_t* /*endpoint*/, weft_status_t /*status*/, const char* message) {
    raise_failure(*static_cast<Alarm*>(arg), message);
  };
  return params;
}

// "mlx5_2" stands for each of its ports.
bool names_device(const std::string& name, const std::string& device) {
  return name.empty() || (to_lower(device) + ":").starts_with(to_lower(name) + ":");
}

}  // namespace

std::vector<std::string> settings_for(const TestSpec& spec) {
  std::vector<std::string> settings;
  if (!spec.transport.empty()) settings.push_back("WEFT_TLS=" + spec.transport);
  if (!spec.device.empty() && to_lower(spec.device) != kLocalDevice)
    settings.push_back("WEFT_NET_DEVICES=" + spec.device);
  return settings;
}

WaitMode wait_mode_for(const TestSpec& spec) {
  // Sleeping adds a message to each iteration of these tests, so only the user may choose it.
  const bool watches_memory = spec.is_ping_pong() && !is_message(spec.kind.operation);
  return spec.wait_mode.value_or(is_crowded(spec) && !watches_memory ? WaitMode::kSleep : WaitMode::kPoll);
}

Link::Link(const weft::Context& context, const TestSpec& spec, Alarm& alarm)
    : spec_(spec),
      alarm_(alarm),
      sleeps_(wait_mode_for(spec) == WaitMode::kSleep),
      spins_before_yield_(is_crowded(spec) ? kSpinsInCrowd : kSpinsAlone),
      worker_(context, worker_params(spec, alarm)) {}

void Link::raise_last_error(Alarm& alarm) { raise_failure(alarm, weft_last_error()); }

// Null leaves the choice to Weft. The settings have closed the other transports, but for self, which is always open
// and would win in loopback.
weft_interface_t* Link::demanded_interface(bool loopback) const {
  if (spec_.device.empty() && (spec_.transport.empty() || !loopback)) return nullptr;
  const bool self_allowed = loopback && (spec_.transport.empty() || spec_.transport == "self");
  std::string others;
  for (const weft::Interface& iface : worker_.interfaces()) {
    const weft_interface_attr_t attr = iface.query();
    if (attr.transport == std::string_view("self") && !self_allowed) continue;
    if (names_device(spec_.device, attr.device)) return iface.get();
    others += format(", only %s on %s", attr.transport, attr.device);
  }
  throw Failure(
      format(R"(found no usable interface with transport "%s" (-x) and device "%s" (-d)%s. See weft_info -d.)",
             spec_.transport.empty() ? "any" : printable(spec_.transport).c_str(),
             spec_.device.empty() ? "any" : printable(spec_.device).c_str(), others.c_str()));
}

void Link::connect(const weft::Bytes& address, const weft::Bytes& key, bool loopback) {
  auto params = weft::sized<weft_endpoint_params_t>();
  params.iface = demanded_interface(loopback);
  endpoint_ = weft::Endpoint(worker_, address, &params);
  key_ = weft::RemoteKey(endpoint_, key);
}

bool Link::settles_within(Duration patience) const {
  return worker_.wait_for(patience, [&] { return (key_.query().flags & WEFT_RKEY_PROVISIONAL) == 0; });
}

Path Link::path() const {
  const weft_endpoint_attr_t endpoint = endpoint_.query();
  const weft_interface_attr_t iface = weft::Interface(endpoint.iface).query();
  const weft_rkey_attr_t key = key_.query();
  return {iface.transport,
          iface.device,
          endpoint.max_short,
          endpoint.max_bcopy,
          endpoint.max_am_zcopy,
          endpoint.max_tag_short,
          is_on_gpu(spec_.local_type) ? key.gpu_native : key.native,
          endpoint.gpu_path};
}

}  // namespace perftest
