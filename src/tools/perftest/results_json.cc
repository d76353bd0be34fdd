// The file of --json. docs/perftest.md describes it. Later versions may add members.
#include "results.h"
#include "tcp.h"
#include "tools/json.h"

namespace perftest {
namespace {

using weft::tools::Json;

constexpr int kFormatVersion = 1;

Json describe(const Point& point) {
  Json latency = {{"mean", point.speed.latency}};
  for (const auto& [rank, value] : point.percentiles) latency[format("p%g", rank)] = value;
  const std::size_t size = point.round.slots.size();
  return {{"bytes", size},
          {"layout", kLayoutNames.at(static_cast<std::size_t>(point.round.layout))},
          {"path", point.round.emulated ? "emulated" : "native"},
          {"iterations", point.totals.iterations},
          {"seconds", point.totals.seconds},
          {"latency_us", latency},
          {"bytes_per_second", point.speed.rate * static_cast<double>(size)},
          {"messages_per_second", point.speed.rate},
          {"slowest_thread_messages_per_second", point.slowest_thread_rate},
          {"fastest_thread_messages_per_second", point.fastest_thread_rate}};
}

Json describe(const TestResult& result) {
  const TestSpec& spec = result.test->spec;
  Json points = Json::array();
  for (const Point& point : result.points) points.push_back(describe(point));
  return {{"names", result.test->names},
          {"test", spec.kind.name},
          {"transport", result.setup.path.transport},
          {"device", result.setup.path.device},
          {"loopback", result.setup.loopback},
          {"registered", spec.registered},
          {"sender_memory", kMemoryTypeNames.at(spec.local_type - WEFT_MEMORY_TYPE_HOST)},
          {"receiver_memory", kMemoryTypeNames.at(spec.exposed_type - WEFT_MEMORY_TYPE_HOST)},
          {"threads", spec.threads},
          {"thread_mode", kThreadModeNames.at(spec.thread_mode)},
          {"wait_mode", kWaitModeNames.at(static_cast<std::size_t>(result.setup.wait_mode))},
          {"outstanding", spec.outstanding},
          {"window", spec.window != 0 ? Json(spec.window) : Json()},
          {"pieces", spec.pieces},
          {"verified", spec.verify},
          {"results", points}};
}

}  // namespace

std::string results_as_json(std::span<const TestResult> results, const std::string& error) {
  Json tests = Json::array();
  for (const TestResult& result : results) tests.push_back(describe(result));
  return weft::tools::to_text({{"format", "weft_perftest"},
                               {"format_version", kFormatVersion},
                               {"version", weft_version()},
                               {"host", host_name()},
                               {"error", error.empty() ? Json() : Json(error)},
                               {"tests", tests}});
}

}  // namespace perftest
