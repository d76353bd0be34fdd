// weft_info --json: the same reports, for programs. Later versions may add members.
#include "tools/json.h"

#include <cstdio>
#include <sstream>

#include "info.h"

namespace weft::info {
namespace {

using tools::Json;

constexpr int kFormatVersion = 1;

Json text_or_null(const char* text) { return text == nullptr || *text == '\0' ? Json() : Json(text); }

// "locked-memory limit" is locked_memory_limit.
std::string key_for(std::string name) {
  for (char& letter : name) letter = std::isalnum(letter) != 0 ? static_cast<char>(std::tolower(letter)) : '_';
  return name;
}

Json describe_build() {
  Json build = Json::object();
  std::istringstream lines(weft_build_info());
  for (std::string name, value; std::getline(lines, name, ':') && std::getline(lines.ignore(), value);)
    build[name] = value;
  return build;
}

Json describe_system() {
  Json system = Json::object();
  for (const Fact& fact : system_facts())
    system[key_for(fact.name)] = fact.number ? Json(*fact.number) : Json(fact.text);
  return system;
}

Json describe_check(const Findings& findings) {
  constexpr std::array kVerdicts{"ok", "note", "warning", "failed"};
  Json all = Json::array();
  for (const Findings::Finding& finding : findings.all()) {
    all.push_back({{"verdict", kVerdicts.at(static_cast<std::size_t>(finding.verdict))},
                   {"section", key_for(finding.section)},
                   {"subject", finding.subject},
                   {"text", finding.text},
                   {"mend", text_or_null(finding.mend.c_str())}});
  }
  return all;
}

Json describe_capabilities(const weft_interface_attr_t& attr) {
  return {{"latency_seconds", attr.latency},
          {"bytes_per_second", attr.bandwidth},
          {"max_short", attr.max_short},
          {"max_bcopy", attr.max_bcopy},
          {"max_am_zcopy", attr.max_am_zcopy},
          {"max_tag_short", attr.max_tag_short},
          {"native_allocated", operation_names(attr.native_allocated)},
          {"native_registered", operation_names(attr.native_registered)}};
}

Json describe_devices(const Context& context) {
  const Worker worker(context);
  Json all = Json::array();
  for (const weft_device_attr_t& device : context.devices()) {
    const std::optional<weft_interface_attr_t> capabilities = capabilities_of(device, worker);
    all.push_back({{"transport", device.transport},
                   {"device", text_or_null(device.device)},
                   {"carrier", text_or_null(device.carrier)},
                   {"unusable", text_or_null(device.unusable)},
                   {"detail", text_or_null(device.detail)},
                   {"numa_node", device.numa_node >= 0 ? Json(device.numa_node) : Json()},
                   {"distance", device.distance != 0 ? Json(device.distance) : Json()},
                   {"capabilities", capabilities ? describe_capabilities(*capabilities) : Json()}});
  }
  return all;
}

Json describe_gpus(const Context& context) {
  Json gpus = {{"unusable", nullptr}, {"devices", Json::array()}};
  try {
    for (const weft_gpu_attr_t& gpu : context.gpus())
      gpus["devices"].push_back({{"name", gpu.name}, {"pci_address", gpu.bus_id}, {"memory", gpu.memory}});
  } catch (const Error& error) {
    gpus["unusable"] = error.what();
  }
  return gpus;
}

Json describe_settings(const Context& context) {
  Json all = Json::object();
  for (const weft_setting_attr_t& setting : context.settings()) {
    all[setting.name] = {{"value", setting.value},           {"given_as", setting.given_as}, {"origin", setting.origin},
                         {"default", setting.default_value}, {"syntax", setting.syntax},     {"help", setting.help}};
  }
  return all;
}

}  // namespace

void print_json(std::string_view letters, const Findings& findings, const Context* context) {
  const auto has = [&](const char* any) { return letters.find_first_of(any) != std::string_view::npos; };
  Json document = {{"format", "weft_info"}, {"format_version", kFormatVersion}};
  if (has("v")) document["version"] = weft_version();
  if (has("b")) document["build"] = describe_build();
  if (has("s")) document["system"] = describe_system();
  if (has("k")) document["check"] = describe_check(findings);
  if (context != nullptr && has("d")) {
    document["devices"] = describe_devices(*context);
    document["gpus"] = describe_gpus(*context);
    document["registration_cache"] = {{"unusable", text_or_null(query_cache(*context).unusable)}};
  }
  if (context != nullptr && has("cf")) document["settings"] = describe_settings(*context);
  std::fputs(tools::to_text(document).c_str(), stdout);
}

}  // namespace weft::info
