// Reads the process's map from /proc.
#include "ucs/memory/address_space.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "ucs/sys/kernel_file.h"

namespace weft::ucs {
namespace {

// /proc/self has no map once the main thread has ended.
constexpr const char* kMapPath = "/proc/thread-self/maps";
constexpr size_t kUsualMaxAreas = 65530;

class LineReader {
 public:
  explicit LineReader(const char* path) : file_(std::fopen(path, "re")) {}
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader() {
    std::free(line_);
    if (file_ != nullptr) std::fclose(file_);
  }

  // Null at the end, and after an error.
  const char* next() { return file_ != nullptr && getline(&line_, &capacity_, file_) > 0 ? line_ : nullptr; }
  [[nodiscard]] bool reached_end() const { return file_ != nullptr && std::feof(file_) != 0; }

 private:
  std::FILE* file_;
  char* line_ = nullptr;
  size_t capacity_ = 0;
};

// Anonymous huge pages have a file, but one that nobody can open.
bool is_anonymous(uint64_t inode, std::string_view name) {
  return inode == 0 || name.substr(0, name.find('\n')) == "/anon_hugepage (deleted)";
}

// The argument of PROCMAP_QUERY, which Linux has had since 6.11.
struct AreaQuery {
  static constexpr uint64_t kShared = 0x08;
  static constexpr uint64_t kAtOrAfter = 0x10;

  uint64_t size = sizeof(AreaQuery);
  uint64_t options = kAtOrAfter;
  uint64_t address = 0;
  AddressRange range{};
  uint64_t flags = 0, page_size = 0, offset = 0, inode = 0;
  uint32_t device_major = 0, device_minor = 0, name_size = 0, build_id_size = 0;
  char* name = nullptr;
  char* build_id = nullptr;
};

// Empty where the kernel cannot answer.
std::optional<std::vector<MappedArea>> query_areas(AddressRange range) {
  const Descriptor map(open(kMapPath, O_RDONLY | O_CLOEXEC));
  std::vector<MappedArea> areas;
  std::array<char, PATH_MAX> name;
  for (uintptr_t next = range.begin; next < range.end; next = areas.back().range.end) {
    name[0] = '\0';
    AreaQuery query{.address = next, .name_size = name.size(), .name = name.data()};
    if (ioctl(map.get(), _IOWR('f', 17, AreaQuery), &query) != 0) {
      if (errno == ENOENT) break;
      return std::nullopt;
    }
    if (query.range.begin >= range.end) break;
    areas.push_back({query.range, (query.flags & AreaQuery::kShared) == 0 && is_anonymous(query.inode, name.data())});
  }
  return areas;
}

// `details` is " rw-p OFFSET DEVICE INODE NAME".
bool is_private_anonymous(const char* details) {
  char sharing = 0;
  uint64_t inode = 0;
  int name = 0;
  if (std::sscanf(details, " %*3c%c %*s %*s %" SCNu64 " %n", &sharing, &inode, &name) != 2) return false;
  return sharing == 'p' && is_anonymous(inode, details + name);
}

}  // namespace

Result<std::vector<MappedArea>> mapped_areas(AddressRange range) {
  if (auto areas = query_areas(range)) return std::move(*areas);
  return parse_mapped_areas(range);
}

Result<std::vector<MappedArea>> parse_mapped_areas(AddressRange range) {
  std::vector<MappedArea> areas;
  LineReader map(kMapPath);
  while (const char* line = map.next()) {
    char* rest = nullptr;
    const uintptr_t begin = std::strtoull(line, &rest, 16);
    const uintptr_t end = std::strtoull(rest + 1, &rest, 16);
    if (range.overlaps({begin, end})) areas.push_back({{begin, end}, is_private_anonymous(rest)});
    if (end >= range.end) return areas;
  }
  if (!map.reached_end()) return fail_errno("cannot read %s", kMapPath);
  return areas;
}

size_t max_mapped_areas() {
  std::array<char, 24> space;
  const std::string_view setting = read_kernel_file("/proc/sys/vm/max_map_count", space);
  size_t count = kUsualMaxAreas;
  std::from_chars(setting.begin(), setting.end(), count);
  return count;
}

}  // namespace weft::ucs
