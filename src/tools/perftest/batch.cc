// Combines the lines of batch files into tests.
#include "batch.h"

#include <algorithm>

#include "scanner.h"
#include "test_flags.h"

namespace perftest {
namespace {

using weft::text::TypedFile;

constexpr std::size_t kMostTests = 10'000;
constexpr std::size_t kLongestName = 200;

// A test as far as the files until now describe it.
struct Draft {
  std::vector<std::string> names;
  std::vector<TypedFlag> flags;
  std::string places;
};

template <class Step>
auto at(const std::string& places, Step step) {
  try {
    return step();
  } catch (const UsageError& error) {
    throw UsageError(places.empty() ? error.what() : places + ": " + error.what());
  }
}

std::vector<TypedFlag> flags_of(const TypedFile::Line& line) {
  const std::string& name = line.words.front();
  if (name.empty() || name.starts_with('-'))
    throw UsageError("a line starts with the name of its test, and then flags");
  if (name.size() > kLongestName) throw UsageError(format("a name has at most %zu bytes", kLongestName));
  std::vector<TypedFlag> flags = Scanner().accept(test_flags()).scan(line.words);
  if (const auto stray = std::ranges::find(flags, "", &TypedFlag::name); stray != flags.end()) {
    throw UsageError(format(R"("%s" is no flag: put a name with spaces in quotes)", printable(stray->value).c_str()));
  }
  static_cast<void>(read_test_flags(flags));
  return flags;
}

// Only the last of each counts, which also keeps a greeting short.
void add_flags(std::vector<TypedFlag>& flags, const std::vector<TypedFlag>& later) {
  for (const TypedFlag& flag : later) {
    std::erase_if(flags, [&](const TypedFlag& earlier) { return earlier.name == flag.name; });
    flags.push_back(flag);
  }
}

std::vector<Draft> combine(const std::vector<Draft>& drafts, const TypedFile& file) {
  if (drafts.size() * file.lines.size() > kMostTests) {
    throw UsageError(format("the batch files (-b) make more than %zu tests", kMostTests));
  }
  std::vector<Draft> combined;
  for (const Draft& draft : drafts) {
    for (const TypedFile::Line& line : file.lines) {
      Draft& next = combined.emplace_back(draft);
      add_flags(next.flags, at(line.place, [&] { return flags_of(line); }));
      next.names.push_back(line.words.front());
      next.places += (next.places.empty() ? "" : ", with ") + line.place;
    }
  }
  return combined;
}

}  // namespace

std::string Test::name() const { return join(names, "/"); }

std::vector<Test> plan_tests(const std::vector<TypedFlag>& flags, std::span<const TypedFile> files) {
  static_cast<void>(read_test_flags(flags));
  std::vector<Draft> drafts(1);
  add_flags(drafts.front().flags, flags);
  for (const TypedFile& file : files) drafts = combine(drafts, file);

  std::vector<Test> tests;
  tests.reserve(drafts.size());
  for (const Draft& draft : drafts) {
    tests.push_back({draft.names, draft.flags, at(draft.places, [&] { return make_test(draft.flags); }), draft.places});
  }
  return tests;
}

std::vector<TypedFile> read_batch_files(std::span<const std::string> paths) {
  std::vector<TypedFile> files;
  for (const std::string& path : paths) {
    const TypedFile& file = files.emplace_back(TypedFile::read(path));
    if (!file.error.empty()) throw UsageError(file.error);
    if (file.lines.empty()) throw UsageError(path + ": the batch file has no test");
  }
  return files;
}

}  // namespace perftest
