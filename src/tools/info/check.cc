// weft_info --check: judges the settings and each device, and says how to mend what would hurt a job.
#include "check.h"

#include <strings.h>

#include <algorithm>
#include <set>

#include "info.h"

namespace weft::info {
namespace {

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

bool lists_what_to_use(std::string value) {
  std::erase_if(value, [](char letter) { return letter == ' ' || letter == ','; });
  return !value.starts_with('^') && strcasecmp(value.c_str(), "all") != 0;
}

Survey take_survey() {
  const Context context(CapturedWarnings::with_settings());
  Survey survey;
  for (const weft_device_attr_t& attr : context.devices()) {
    survey.devices.push_back({attr.transport, attr.device, text_or_empty(attr.unusable), attr.detail});
  }
  for (const weft_setting_attr_t& attr : context.settings()) {
    if (std::string_view(attr.name) == "WEFT_TLS") survey.transports_are_named = lists_what_to_use(attr.value);
  }
  survey.cache_unusable = text_or_empty(query_cache(context).unusable);
  return survey;
}

class Doctor {
 public:
  Doctor(std::chrono::seconds time_limit, Findings& findings) : time_limit_(time_limit), findings_(findings) {}

  void examine() {
    findings_.begin_section("Settings");
    check_settings();
    if (!survey_.devices.empty()) findings_.begin_section("Transports");
    for (const Device& device : survey_.devices) {
      if (device.unusable.empty()) {
        check_usable(device);
      } else if (!device.is_left_out()) {
        explain_unusable(device);
      }
    }
    findings_.begin_section("System");
    check_system(survey_, findings_);
    findings_.finish();
  }

 private:
  static constexpr std::string_view kAddressMend =
      "give the port's network interface an IP address (rdma link names it; ip address add), or leave the port out of "
      "WEFT_NET_DEVICES";

  // The library knows best what its settings ask for, so its own complaints are the findings.
  void check_settings() {
    constexpr std::string_view kMend =
        "weft_info -f describes the settings; WEFT_TLS=all weft_info -d lists the devices";
    const CapturedWarnings captured;
    try {
      survey_ = take_survey();
    } catch (const Error& error) {
      findings_.add(Verdict::kFailure, "no job can start", error.what(), kMend);
    }
    if (!survey_.devices.empty()) check_log_file(kMend);
    for (const std::string& warning : new_warnings(captured)) {
      if (warning.starts_with("going on without")) {
        findings_.add(Verdict::kFailure, "a job would warn", warning, kMend);
      } else {
        findings_.add(Verdict::kWarning, "a job would warn", warning);
      }
    }
    if (seen_warnings_.empty() && !findings_.has_failure()) findings_.add(Verdict::kOk, "all", "known and valid");
  }

  // The survey has logged elsewhere.
  void check_log_file(std::string_view mend) {
    try {
      const Context context({"WEFT_LOG_LEVEL=error", "WEFT_TLS=self"});
    } catch (const Error& error) {
      findings_.add(Verdict::kFailure, "no job can start", error.what(), mend);
    }
  }

  void check_usable(const Device& device) {
    if (const auto lack = device.is_cuda() ? lack_of_gpus(time_limit_) : std::nullopt) {
      return findings_.add(contains(*lack, "has no device") ? Verdict::kNote : Verdict::kWarning, device.label(),
                           *lack);
    }
    const CapturedWarnings captured;
    const std::optional<std::string> trouble = try_device(device, time_limit_);
    std::vector<std::string> warnings = new_warnings(captured);
    const auto about_cma = std::ranges::find_if(warnings, [](auto& text) { return text.starts_with("cma does not"); });

    if (trouble) {
      const std::string other_way = device.is_rdma() ? "the device out of WEFT_NET_DEVICES" : "it out of WEFT_TLS";
      findings_.add(Verdict::kFailure, device.label(), *trouble,
                    "see to that and the warnings below, or leave " + other_way);
    } else if (about_cma != warnings.end()) {
      findings_.add(survey_.transports_are_named ? Verdict::kFailure : Verdict::kWarning, device.label(), *about_cma,
                    "allow process_vm_readv and process_vm_writev in the seccomp filter, and see Yama below");
      warnings.erase(about_cma);
    } else {
      findings_.add(Verdict::kOk, device.label(), "messages, put, get and atomics work");
    }
    for (const std::string& warning : warnings) findings_.add(Verdict::kWarning, device.label(), warning);
    if (device.is_rdma() && contains(device.detail, "link-local")) {
      findings_.add(Verdict::kWarning, device.label(),
                    "it has no routable GID, so it reaches only hosts on its own Ethernet segment", kAddressMend);
    }
  }

  // If the settings asked for it, that has been counted as their failure.
  void explain_unusable(const Device& device) {
    std::string_view mend;
    if (contains(device.unusable, "GID")) mend = kAddressMend;
    if (contains(device.unusable, "down")) {
      mend =
          "see to the cable and the switch; on RoCE bring the interface up (ip link set), and on InfiniBand start a "
          "subnet manager; or leave the port out of WEFT_NET_DEVICES";
    }
    if (device.is_rdma()) return findings_.add(Verdict::kWarning, device.label(), device.unusable, mend);
    findings_.add(Verdict::kNote, device.label(), device.unusable);
  }

  // Every context repeats those about the settings.
  std::vector<std::string> new_warnings(const CapturedWarnings& captured) {
    std::vector<std::string> fresh;
    for (const std::string& line : captured.lines()) {
      if (seen_warnings_.insert(line).second) fresh.push_back(line);
    }
    return fresh;
  }

  std::chrono::seconds time_limit_;
  Survey survey_;
  Findings& findings_;
  std::set<std::string> seen_warnings_;
};

}  // namespace

void run_check(std::chrono::seconds time_limit, Findings& findings) { Doctor(time_limit, findings).examine(); }

}  // namespace weft::info
