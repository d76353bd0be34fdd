// Keeps a forked child out of its parent's affairs.
#pragma once

#include <cstdint>

namespace weft::ucs {

// Remembers the process that made it, with no system call.
class Birthplace {
 public:
  Birthplace();
  [[nodiscard]] bool is_this_process() const;

 private:
  uint32_t forks_;
};

// Has the child of a fork close its copy of a descriptor, or no longer. A copy of a TCP socket would otherwise keep a
// dead parent's peers waiting, as its kernel would go on answering them.
void close_in_children(int fd, bool wanted);

// A mapping holds a file open just as a descriptor does. This has the child of a fork put plain pages in the place of
// every mapped file whose path contains the text, which must last. There is room for one such text.
void unmap_in_children(const char* path_part);

}  // namespace weft::ucs
