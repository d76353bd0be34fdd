// Settings, from the environment and through the API, and the devices that they leave.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <weft/weft.hpp>

#include "support/harness.h"

namespace weft::test {
namespace {

using List = std::vector<std::string>;

// Runs `check` in a process whose environment has these "NAME=value" entries.
void with_environment(const List& entries, Call<void()> check) {
  SCOPED_TRACE(entries.empty() ? "" : entries.back());
  run_process([&] {
    unsetenv("WEFT_LOG_LEVEL");
    for (const std::string& entry : entries) {
      const std::size_t equals = entry.find('=');
      setenv(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str(), 1);
    }
    check();
  });
}

// Of shm and cma, which every machine has, those that are in use.
std::string local_transports(const List& settings = {}) {
  std::string names;
  const Context context(settings);
  for (const std::string name : {"shm", "cma"}) {
    for (const weft_device_attr_t& device : context.devices()) {
      if (device.transport == name && device.unusable == nullptr) names += (names.empty() ? "" : ",") + name;
    }
  }
  return names;
}

std::string value_of(const std::string& name, const List& settings = {}) {
  const Context context(settings);
  for (const weft_setting_attr_t& setting : context.settings()) {
    if (setting.name == name) return setting.value;
  }
  fail("there is no setting " + name);
}

std::size_t logged_lines() { return std::ranges::count(logged_text(), '\n'); }

void expect_refused(const List& settings, weft_status_t status, Words words, Where where = {}) {
  weft_context_t* context = nullptr;
  expect_error(create_context(settings, &context), status, words, where);
}

TEST(Settings, ListsOfTransportsTakeAliasesExclusionsAndUntidyText) {
  const std::map<std::string, std::string> expected = {
      {"all", "shm,cma"},        {"", "shm,cma"},    {"sm", "shm,cma"},
      {"cma", "shm,cma"},        {"shm", "shm"},     {"posix", "shm"},
      {"sysv", "shm"},           {"mm", "shm"},      {"self", ""},
      {"^cma", "shm"},           {"^sm", ""},        {"^tcp,cma", "shm"},
      {" SHM , self ,", "shm"},  {"\"shm\"", "shm"}, {"'shm,cma'\r", "shm,cma"},
      {" SM , tcp ,", "shm,cma"}};
  for (const auto& entry : expected) {
    with_environment({"WEFT_TLS=" + entry.first}, [&] { EXPECT_EQ(local_transports(), entry.second); });
  }
}

TEST(Settings, AnUnknownValueIsAnErrorThatNamesTheVariableTheValueAndTheNearest) {
  with_environment({"WEFT_TLS=sm,tpc"}, [] { expect_refused({}, WEFT_ERR_INVALID, {"WEFT_TLS", "tpc", "tcp"}); });
  with_environment({"WEFT_LOG_LEVEL=debgu"}, [] {
    expect_refused({}, WEFT_ERR_INVALID, {"WEFT_LOG_LEVEL", "debgu", "debug"});
  });
  with_environment({"UCX_TLS=sm,tpc"}, [] { expect_refused({}, WEFT_ERR_INVALID, {"UCX_TLS", "tpc", "tcp"}); });
  with_environment({"WEFT_TLS=knem"}, [] { expect_refused({}, WEFT_ERR_INVALID, {"WEFT_TLS", "knem"}); });
}

TEST(Settings, AMalformedOrImpossibleNumberIsAnErrorThatNamesIt) {
  const std::multimap<std::string, std::string> bad = {
      {"WEFT_KEEP_LIMIT", "4 apples"},     {"WEFT_KEEP_LIMIT", "-1"},    {"WEFT_KEEP_LIMIT", "99999999999999999999"},
      {"WEFT_KEEP_LIMIT", "99999999999G"}, {"WEFT_CLOSE_TIMEOUT", "4k"}, {"WEFT_CLOSE_TIMEOUT", "nan"},
      {"WEFT_MAX_OUTSTANDING", "0"},       {"WEFT_SHM_RING_SIZE", "64"}, {"WEFT_EMULATE", "maybe"}};
  with_environment({}, [&] {
    for (const auto& [name, value] : bad)
      expect_refused({std::string(name).append("=").append(value)}, WEFT_ERR_INVALID, {name, value});
  });
}

TEST(Settings, SizesAndTimesTakeUnits) {
  with_environment({}, [] {
    const auto expect_taken = [](const std::string& name, const std::string& text) {
      EXPECT_NE(value_of(name, {name + "=" + text}), value_of(name)) << name << "=" << text;
    };
    // Without their units, these would be below the least size of a ring.
    for (const char* size : {"1k", "1KiB", " 1m ", "'1MiB'"}) expect_taken("WEFT_SHM_RING_SIZE", size);
    for (const char* time : {"700ns", "7us", "7ms", "7S"}) expect_taken("WEFT_CLOSE_TIMEOUT", time);
  });
}

TEST(Settings, TheApiWinsOverTheEnvironmentWhichWinsOverUcxsVariables) {
  with_environment({"UCX_TLS=self"}, [] { EXPECT_EQ(local_transports(), ""); });
  with_environment({"UCX_TLS=self", "WEFT_TLS="}, [] { EXPECT_EQ(local_transports(), ""); });
  with_environment({"UCX_TLS=self", "WEFT_TLS=shm"}, [] {
    EXPECT_EQ(local_transports(), "shm");
    EXPECT_EQ(local_transports({"WEFT_TLS=sm"}), "shm,cma");
  });
}

TEST(Settings, AnUnknownNameIsAWarningInTheEnvironmentAndAnErrorInTheApi) {
  with_environment({"WEFT_LOG_LEVL=info"}, [] {
    const Context context;
    EXPECT_EQ(logged_lines(), 1U);
    expect_words(logged_text(), {"WEFT_LOG_LEVL", "WEFT_LOG_LEVEL"});
  });
  with_environment({}, [] {
    expect_refused({"WEFT_TSL=sm"}, WEFT_ERR_INVALID, {"WEFT_TSL", "WEFT_TLS"});
    expect_refused({"WEFT_TLS"}, WEFT_ERR_INVALID, {"WEFT_TLS"});
  });
}

TEST(Settings, AJobScriptForAnotherMachineRunsOnSharedMemoryWithOneWarning) {
  with_environment({"UCX_TLS=sm,rc_x", "UCX_NET_DEVICES=mlx5_2:1"}, [] {
    EXPECT_EQ(local_transports(), "shm,cma");
    EXPECT_EQ(logged_lines(), 1U) << logged_text();
    expect_words(logged_text(), {"rc"});
  });
}

TEST(Settings, UcxsNamesThatWeftLacksArePassedOverQuietly) {
  with_environment({"UCX_TLS=posix,knem,xpmem,self"}, [] {
    EXPECT_EQ(local_transports(), "shm");
    EXPECT_EQ(logged_text(), "");
  });
}

TEST(Settings, AMissingTransportIsAnErrorOnlyIfNothingIsLeft) {
  with_environment({"WEFT_NET_DEVICES=absent_9:1"}, [] {
    expect_refused({"WEFT_TLS=rc"}, WEFT_ERR_NO_DEVICE, {"rc"});
    EXPECT_EQ(local_transports({"WEFT_TLS=rc,shm"}), "shm");
  });
}

TEST(Settings, EachSettingDescribesItselfAndTakesItsOwnDefault) {
  with_environment({}, [] {
    const Context context;
    std::set<std::string> names;
    for (const weft_setting_attr_t& setting : context.settings()) {
      const std::string name = setting.name;
      SCOPED_TRACE(name);
      EXPECT_TRUE(name.starts_with("WEFT_") && names.insert(name).second);
      EXPECT_TRUE(*setting.syntax != '\0' && *setting.help != '\0');
      EXPECT_STREQ(setting.value, setting.default_value);
      EXPECT_EQ(value_of(name, {name + "=" + setting.default_value}), setting.default_value);
    }
    for (const char* name : {"WEFT_TLS", "WEFT_NET_DEVICES", "WEFT_LOG_LEVEL"}) EXPECT_TRUE(names.contains(name));
    EXPECT_EQ(logged_text(), "");
  });
}

TEST(Settings, EveryTransportIsListedWithTheReasonIfItIsNotUsed) {
  with_environment({"WEFT_TLS=shm"}, [] {
    const Context context;
    const std::vector<weft_device_attr_t> devices = context.devices();
    for (const std::string name : {"self", "shm", "cma", "tcp", "rc", "ud", "ofi", "cuda_copy", "cuda_ipc"}) {
      SCOPED_TRACE(name);
      const auto device =
          std::find_if(devices.begin(), devices.end(), [&](const auto& one) { return one.transport == name; });
      ASSERT_TRUE(device != devices.end());
      EXPECT_EQ(device->unusable == nullptr, name == "self" || name == "shm");
      EXPECT_STRNE(device->unusable, "");
      if (name == "cma" || name == "shm") {
        EXPECT_STREQ(device->carrier, name == "cma" ? "shm" : nullptr);
      }
    }
  });
}

}  // namespace
}  // namespace weft::test
