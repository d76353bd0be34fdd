// What settings accept, where their values come from, and what they say of bad ones.
#include <sys/syscall.h>

#include <array>

#include "cache_support.h"
#include "support/confinement.h"
#include "ucs/config/settings.h"
#include "ucs/sys/log.h"
#include "ucs/sys/text.h"

namespace weft::ucs {
namespace {

constexpr CountSetting kCount{{"WEFT_COUNT", "16", ""}, 2, 4096};
constexpr SizeSetting kSize{{"WEFT_SIZE", "12KiB", ""}, 128, uint64_t{1} << 40};
constexpr TimeSetting kTime{{"WEFT_TIME", "10ms", ""}};
constexpr FlagSetting kFlag{{"WEFT_FLAG", "no", ""}};
constexpr ChoiceSetting kLevel{{"WEFT_LEVEL", "warn", ""}, kLogLevelNames};
constexpr ListSetting kList{{"WEFT_LIST", "all", "", "UCX_LIST"}};
constexpr PathSetting kPath{{"WEFT_PATH", "", ""}};
constexpr auto kDeclared = std::to_array<const Setting*>({&kCount, &kSize, &kTime, &kFlag, &kLevel, &kList, &kPath});

Result<Settings> read(std::vector<const char*> overrides, std::vector<const char*> environment) {
  overrides.push_back(nullptr);
  environment.push_back(nullptr);
  return Settings::read(kDeclared, WEFT_TRY(gather_sources(overrides.data(), environment.data(), "")));
}

Result<Settings> read(const Setting& setting, const std::string& text) {
  return read({}, {(setting.name + ("=" + text)).c_str()});
}

template <class TypedSetting>
typename TypedSetting::Value parse(const TypedSetting& setting, const std::string& text) {
  return value_of(read(setting, text)).get(setting);
}

std::string parse_list(const std::string& text) {
  const NameList list = parse(kList, text);
  return (list.denies ? "all but " : "only ") + join(list.names, "+");
}

// The message names the variable and the value, and then gives the advice.
void expect_refusals(const Setting& setting, const std::vector<std::string>& texts, const std::string& advice) {
  for (const std::string& text : texts) {
    EXPECT_TRUE(fails_with(read(setting, text).status(), Status::kInvalid,
                           format("%s=%s is not valid: %s", setting.name, text.c_str(), advice.c_str())))
        << text;
  }
}

TEST(Setting, CountIsAWholeNumberInItsRange) {
  EXPECT_EQ(parse(kCount, "2"), 2U);
  EXPECT_EQ(parse(kCount, "4096"), 4096U);
  EXPECT_EQ(parse(kCount, "0x10"), 16U);  // as partition keys are written
  expect_refusals(kCount, {"1", "4097", "-3", "2.5", "4k", "0x", "abc", "18446744073709551618"},
                  "it must be a whole number from 2 to 4096");
}

TEST(Setting, SizeTakesUnitsThatArePowersOf1024) {
  for (const char* text : {"4096", "4096b", "4k", "4K", "4kB", "4 KiB"}) EXPECT_EQ(parse(kSize, text), 4096U) << text;
  EXPECT_EQ(parse(kSize, "1.5M"), 3U << 19);
  EXPECT_EQ(parse(kSize, "8GiB"), uint64_t{8} << 30);
  EXPECT_EQ(parse(kSize, "1t"), uint64_t{1} << 40);
  expect_refusals(kSize, {"127", "1025g", "-4k", "k", "4x", "4kk", "1e3", "inf", "nan", "16777216t"},
                  "it must be a size from 128B to 1TiB");
}

TEST(Setting, SizeTakesAutoOnlyIfItCanBeDerivedAndKeepsItInRange) {
  constexpr SizeSetting kDerived{{"WEFT_DERIVED", "auto", ""}, 128, 4096, [] { return uint64_t{8192}; }};
  EXPECT_EQ(std::get<uint64_t>(value_of(kDerived.parse("Auto"))), 4096U);
  EXPECT_EQ(std::get<uint64_t>(value_of(kDerived.parse("1k"))), 1024U);
  EXPECT_TRUE(fails_with(kDerived.parse("8k").status(), Status::kInvalid, "from 128B to 4KiB, or auto"));
  expect_refusals(kSize, {"auto"}, "it must be a size from 128B to 1TiB");
}

TEST(Setting, TimeNeedsItsUnitUnlessItIsZeroOrNever) {
  const std::pair<const char*, Duration> cases[] = {
      {"7ns", 7ns}, {"50us", 50us}, {"10 MS", 10ms}, {"0.5s", 500ms},
      {"2m", 2min}, {"1h", 1h},     {"0", 0s},       {"Never", Duration::max()}};
  for (const auto& [text, time] : cases) EXPECT_EQ(parse(kTime, text), time) << text;
  expect_refusals(kTime, {"10", "-1s", "0.4ns", "-0.4ns", "s", "1d", "9999999h"}, "it must be a time with its unit");
}

TEST(Setting, FlagTakesTheUsualWords) {
  for (const char* text : {"y", "YES", "on", "True", "1"}) EXPECT_TRUE(parse(kFlag, text)) << text;
  for (const char* text : {"n", "NO", "off", "False", "0"}) EXPECT_FALSE(parse(kFlag, text)) << text;
  expect_refusals(kFlag, {"yse"}, "did you mean \"yes\"? It must be yes or no");
}

TEST(Setting, ChoiceIsAnIndexAndASlipNamesTheNearest) {
  EXPECT_EQ(parse(kLevel, "Debug"), uint64_t(LogLevel::kDebug));
  expect_refusals(kLevel, {"ifno", "INF"}, "did you mean \"info\"? It must be one of error, warn, info, debug");
}

TEST(Setting, ListIgnoresCaseSpacesQuotesAndStrayCommas) {
  for (const char* text : {"sm,tcp", " SM , tcp ,", "'sm,tcp'", "\" sm,,tcp \"\r"}) {
    EXPECT_EQ(parse_list(text), "only sm+tcp") << text;
  }
  EXPECT_EQ(parse_list("^ sm, tcp"), "all but sm+tcp");
  for (const char* text : {"all", "ALL", ",", "''"}) EXPECT_EQ(parse_list(text), "all but ") << text;
  expect_refusals(kList, {"sm,^tcp", "^^sm"}, "^ can only stand first");
  expect_refusals(kList, {"^all", "all,tpc"}, "\"all\" can only stand alone");
}

TEST(Setting, PathKeepsItsCaseAndInnerCharacters) { EXPECT_EQ(parse(kPath, " '/My Dir/a=b' "), "/My Dir/a=b"); }

TEST(Settings, WithNothingGivenEachHasItsDefault) {
  const Settings settings = value_of(Settings::read(kDeclared, {}));
  EXPECT_EQ(settings.entries().size(), kDeclared.size());
  EXPECT_EQ(settings.get(kSize), 12U << 10);
  EXPECT_EQ(settings.get(kPath), "");
}

TEST(Settings, CallerBeatsEnvironmentWhichBeatsFallbackAndEmptyMeansUnset) {
  const auto winner = [](const std::vector<const char*>& overrides, const std::vector<const char*>& environment) {
    const Settings settings = value_of(read(overrides, environment));
    return settings.entry(kList).describe();
  };
  EXPECT_EQ(winner({"WEFT_LIST=x", "WEFT_LIST=a"}, {"WEFT_LIST=b", "UCX_LIST=c"}), "WEFT_LIST=a");
  EXPECT_EQ(winner({"WEFT_LIST="}, {"WEFT_LIST=b", "UCX_LIST=c"}), "WEFT_LIST=b");
  EXPECT_EQ(winner({}, {"WEFT_LIST= ", "UCX_LIST=c"}), "UCX_LIST=c");
  EXPECT_EQ(winner({}, {"UCX_LIST="}), "WEFT_LIST=all");
}

TEST(Settings, BadFallbackIsBlamedUnderItsOwnName) {
  EXPECT_TRUE(fails_with(read({}, {"UCX_LIST=^all"}).status(), Status::kInvalid, "UCX_LIST=^all is not valid"));
}

TEST(Settings, UnknownNameWarnsInTheEnvironmentAndFailsFromTheCaller) {
  const std::string advice = "WEFT_SZIE is not a setting: did you mean WEFT_SIZE?";
  const Settings settings = value_of(read({}, {"WEFT_SZIE=1", "UCX_OTHER=1", "SHELL=/", "no equals sign", ""}));
  EXPECT_EQ(join(settings.warnings(), "|"), advice);
  EXPECT_TRUE(fails_with(read({"WEFT_SZIE=1"}, {}).status(), Status::kInvalid, advice));
  EXPECT_TRUE(fails_with(read({"WEFT_SIZE"}, {}).status(), Status::kInvalid, "must have the form WEFT_NAME=value"));
}

TEST(Settings, AHomeThatIsBarredHasNoFileButOneThatIsBrokenIsAnError) {
  for (const int error : {EACCES, EPERM, EKEYEXPIRED, EIO}) {
    in_new_process([&] {
      test::deny_system_calls({SYS_newfstatat, SYS_openat}, error);
      const Status status = read({}, {"HOME=/home/user"}).status();
      EXPECT_EQ(status, error == EIO ? Status::kInvalid : Status::kOk);
    });
  }
}

TEST(Settings, OverlongValueIsRefusedAndControlCharactersAreNotEchoed) {
  EXPECT_EQ(parse(kPath, std::string(Settings::kMaxValueLength, 'x')).size(), Settings::kMaxValueLength);
  EXPECT_TRUE(fails_with(read(kPath, std::string(Settings::kMaxValueLength + 1, 'x')).status(), Status::kInvalid,
                         "WEFT_PATH is 4097 bytes long; the limit is 4096"));
  EXPECT_TRUE(fails_with(read(kCount, "1\n\x1b[2J").status(), Status::kInvalid, "WEFT_COUNT=1??[2J is not valid"));
}

}  // namespace
}  // namespace weft::ucs
