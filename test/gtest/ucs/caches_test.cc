// The sizes of the caches, from folders laid out as sysfs has them.
#include "ucs/sys/caches.h"

#include <filesystem>
#include <fstream>

#include "support.h"
#include "ucp/settings.h"

namespace weft::ucs {
namespace {

Caches read_from(std::initializer_list<std::pair<const char*, const char*>> types_and_sizes) {
  std::string folder = testing::TempDir() + "caches-XXXXXX";
  EXPECT_NE(mkdtemp(folder.data()), nullptr);
  int index = 0;
  for (const auto& [type, size] : types_and_sizes) {
    const std::filesystem::path cache = folder + "/index" + std::to_string(index++);
    std::filesystem::create_directory(cache);
    std::ofstream(cache / "type") << type << '\n';
    if (size != nullptr) std::ofstream(cache / "size") << size << '\n';
  }
  const Caches caches = Caches::read(folder);
  std::filesystem::remove_all(folder);
  return caches;
}

TEST(Caches, AreTheNearestAndTheFarthestThatHoldData) {
  const Caches caches =
      read_from({{"Instruction", "16K"}, {"Data", "48K"}, {"Unified", "1024K"}, {"Unified", "8192K"}});
  EXPECT_EQ(caches.first_level, 48U << 10);
  EXPECT_EQ(caches.last_level, 8U << 20);
}

TEST(Caches, AreACommonServersWhereTheKernelGivesNoSizes) {
  for (const Caches& caches : {read_from({}), read_from({{"Data", nullptr}, {"Unified", nullptr}})}) {
    EXPECT_EQ(caches.first_level, 32U << 10);
    EXPECT_EQ(caches.last_level, 32U << 20);
  }
}

TEST(Caches, TaggedMessagesGoByCmaFromAnEighthOfTheLastLevel) {
  EXPECT_EQ(std::get<uint64_t>(value_of(ucp::kCmaSize.parse("auto"))), Caches::here().last_level / 8);
}

}  // namespace
}  // namespace weft::ucs
