// Files that people type, such as settings and batches: lines of words, quoted as in a shell.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace weft::text {

struct TypedFile {
  static constexpr size_t kMostBytes = 1 << 20;

  struct Line {
    std::string place;               // "PATH, line 3", for messages
    std::vector<std::string> words;  // valid UTF-8, without their quotes; at least one
  };

  // UTF-8, or UTF-16 with a byte-order mark, and any line ending. A # at the start of a word begins a comment.
  // Nothing is expanded or escaped, so what a shell would take for that is refused.
  static TypedFile parse(const std::string& path, std::string_view bytes);
  static TypedFile read(const std::string& path);

  std::vector<Line> lines;  // but for blank ones and comments
  std::string error;        // with the file, the line and the cause; empty if there is none
};

}  // namespace weft::text
