// Takes rights away from one of a test's processes, as a container or a locked-down machine would.
#pragma once

#include "support/basics.h"

namespace weft::test {

// Carries on in a descendant that has the new namespaces of `clone_flags`; the calling process ends as that one does.
// Call it before there is a context. A new PID namespace gets its own /proc, and a new network has loopback up.
void enter_namespaces(int clone_flags);

// In a mount namespace from enter_namespaces.
void mount_tmpfs(const char* directory, unsigned long flags = 0, const char* options = "");

// From now on these system calls fail with `error`, on every thread.
void deny_system_calls(std::initializer_list<long> numbers, int error);

// Holds the thread that made it at the entry of one system call, before the kernel has read any argument.
class SystemCallGate {
 public:
  explicit SystemCallGate(long number);
  SystemCallGate(const SystemCallGate&) = delete;
  SystemCallGate& operator=(const SystemCallGate&) = delete;
  ~SystemCallGate();

  // For another thread: whether a call has come within `timeout`. It then waits until let_through().
  bool catch_call(std::chrono::milliseconds timeout);
  void let_through() const;

 private:
  int listener_;
  std::uint64_t call_ = 0;
};

// Returns the limit that there was.
std::size_t limit_descriptors(std::size_t limit);

// Confines this thread to the first `count` of its cores.
void limit_cores(int count);

}  // namespace weft::test
