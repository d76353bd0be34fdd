// Reads the process's map from /proc.
#include "ucs/memory/address_space.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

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

// `details` is " rw-p OFFSET DEVICE INODE NAME". Anonymous huge pages have a file, but one that nobody can open.
bool is_private_anonymous(const char* details) {
  char sharing = 0;
  uint64_t inode = 0;
  int name = 0;
  if (std::sscanf(details, " %*3c%c %*s %*s %" SCNu64 " %n", &sharing, &inode, &name) != 2) return false;
  return sharing == 'p' && (inode == 0 || std::string_view(details + name) == "/anon_hugepage (deleted)\n");
}

}  // namespace

Result<std::vector<MappedArea>> mapped_areas(AddressRange range) {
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
  LineReader setting("/proc/sys/vm/max_map_count");
  const char* line = setting.next();
  return line != nullptr ? std::strtoull(line, nullptr, 10) : kUsualMaxAreas;
}

}  // namespace weft::ucs
