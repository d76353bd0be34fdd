// The tests of a run: the command line's one, or those that its batch files make of it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "flag.h"
#include "test_spec.h"
#include "text/typed_file.h"

namespace perftest {

struct Test {
  // "put/small". Empty without a batch file.
  [[nodiscard]] std::string name() const;

  std::vector<std::string> names;  // One from each batch file.
  std::vector<TypedFlag> flags;
  TestSpec spec;
  std::string places;  // The file and line of each name.
};

// Each line of a file is a name and flags, which add to those before. Several files give every combination of their
// lines. All flags are checked here, so that only what depends on the machine can fail after an hour.
[[nodiscard]] std::vector<Test> plan_tests(const std::vector<TypedFlag>& flags,
                                           std::span<const weft::text::TypedFile> files);

[[nodiscard]] std::vector<weft::text::TypedFile> read_batch_files(std::span<const std::string> paths);

}  // namespace perftest
