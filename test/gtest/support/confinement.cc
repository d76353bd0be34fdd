// Namespaces, seccomp filters and resource limits for a test's processes.
#include "support/confinement.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace weft::test {
namespace {

// Takes the result of a fork, and returns only in the child.
void carry_on_in_child(pid_t child) {
  expect_system(child >= 0);
  if (child == 0) return expect_system(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
  int status = 0;
  expect_system(waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) fail("a process in namespaces was ended by signal " + std::to_string(WTERMSIG(status)));
  _exit(WEXITSTATUS(status));
}

void write_file(const char* path, const std::string& text) {
  const int file = open(path, O_WRONLY);
  expect_system(file >= 0 && write(file, text.data(), text.size()) > 0);
  close(file);
}

void bring_loopback_up() {
  ifreq request = {};
  std::string_view("lo").copy(request.ifr_name, IFNAMSIZ);
  request.ifr_flags = IFF_UP;
  const int control = socket(AF_INET, SOCK_DGRAM, 0);
  expect_system(ioctl(control, SIOCSIFFLAGS, &request) == 0);
  close(control);
}

int install_filter(std::initializer_list<long> numbers, std::uint32_t action, unsigned flags) {
  std::vector<sock_filter> steps = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const long number : numbers) {
    steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(number), 0, 1));
    steps.push_back(BPF_STMT(BPF_RET | BPF_K, action));
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program = {static_cast<unsigned short>(steps.size()), steps.data()};
  expect_system(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

}  // namespace

void enter_namespaces(int clone_flags) {
  if ((clone_flags & CLONE_NEWPID) != 0) clone_flags |= CLONE_NEWNS;
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  // Not unshare, which refuses a user namespace to a process with a second thread, as ThreadSanitizer's is.
  const long child = syscall(SYS_clone, long{clone_flags | SIGCHLD}, 0L, 0L, 0L, 0L);
  if (child < 0) fail("cannot make namespaces: run the tests through test/run or test/isolate");
  carry_on_in_child(static_cast<pid_t>(child));

  if ((clone_flags & CLONE_NEWUSER) != 0) {
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", user + " " + user + " 1");
    write_file("/proc/self/gid_map", group + " " + group + " 1");
  }
  if ((clone_flags & CLONE_NEWNS) != 0) expect_system(mount("none", "/", "", MS_REC | MS_PRIVATE, nullptr) == 0);
  if ((clone_flags & CLONE_NEWPID) != 0)
    expect_system(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0);
  if ((clone_flags & CLONE_NEWNET) != 0) bring_loopback_up();
  // Neither libc nor a sanitizer saw the clone. A real fork puts their records right.
  carry_on_in_child(fork());
}

void mount_tmpfs(const char* directory, unsigned long flags, const char* options) {
  expect_system(mount("tmpfs", directory, "tmpfs", flags, options) == 0);
}

void deny_system_calls(std::initializer_list<long> numbers, int error) {
  expect_system(install_filter(numbers, SECCOMP_RET_ERRNO | error, SECCOMP_FILTER_FLAG_TSYNC) == 0);
}

SystemCallGate::SystemCallGate(long number)
    : listener_(install_filter({number}, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER)) {
  expect_system(listener_ >= 0);
}

SystemCallGate::~SystemCallGate() { close(listener_); }

bool SystemCallGate::catch_call(std::chrono::milliseconds timeout) {
  pollfd source = {listener_, POLLIN, 0};
  if (poll(&source, 1, static_cast<int>(timeout.count())) != 1) return false;
  seccomp_notif call = {};
  expect_system(syscall(SYS_ioctl, listener_, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0);
  call_ = call.id;
  return true;
}

void SystemCallGate::let_through() const {
  seccomp_notif_resp answer = {.id = call_, .val = 0, .error = 0, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  expect_system(syscall(SYS_ioctl, listener_, SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0);
}

std::size_t limit_descriptors(std::size_t limit) {
  rlimit old = {};
  expect_system(getrlimit(RLIMIT_NOFILE, &old) == 0);
  const rlimit wanted = {std::min<rlim_t>(limit, old.rlim_max), old.rlim_max};
  expect_system(setrlimit(RLIMIT_NOFILE, &wanted) == 0);
  return old.rlim_cur;
}

void limit_cores(int count) {
  cpu_set_t cores;
  expect_system(sched_getaffinity(0, sizeof cores, &cores) == 0);
  for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > count; --core) CPU_CLR(core, &cores);
  expect_system(sched_setaffinity(0, sizeof cores, &cores) == 0);
}

}  // namespace weft::test
