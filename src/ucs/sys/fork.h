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

}  // namespace weft::ucs
