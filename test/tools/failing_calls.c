/* Preloaded into a tool by its tests. The call that FAILING_CALL names fails, with the errno in FAILING_CODE. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <ifaddrs.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

#define MAY_FAIL(Result, function, parameters, ...) \
  Result function parameters { return fails(#function) ? -1 : REAL(function)(__VA_ARGS__); }

static int fails(const char* function) {
  const char* failing = getenv("FAILING_CALL");
  const char* code = getenv("FAILING_CODE");
  if (failing == NULL || code == NULL || strcmp(failing, function) != 0) return 0;
  errno = (int)strtol(code, NULL, 10);
  return 1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

MAY_FAIL(int, eventfd, (unsigned count, int flags), count, flags)
MAY_FAIL(pid_t, fork, (void), )
MAY_FAIL(int, getifaddrs, (struct ifaddrs * *found), found)
MAY_FAIL(int, poll, (struct pollfd * watched, nfds_t count, int timeout), watched, count, timeout)
MAY_FAIL(int, sched_getaffinity, (pid_t pid, size_t size, cpu_set_t* set), pid, size, set)
MAY_FAIL(int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t* set), pid, size, set)
MAY_FAIL(ssize_t, send, (int fd, const void* data, size_t length, int flags), fd, data, length, flags)
MAY_FAIL(int, setenv, (const char* name, const char* value, int replaces), name, value, replaces)
MAY_FAIL(int, socket, (int family, int type, int protocol), family, type, protocol)
MAY_FAIL(int, socketpair, (int family, int type, int protocol, int ends[2]), family, type, protocol, ends)
MAY_FAIL(pid_t, waitpid, (pid_t pid, int* status, int options), pid, status, options)

/* The code becomes the status, as when a leak checker objects at the end. A return from main does not come here. */
void exit(int status) {
  REAL(exit)(fails("exit") ? errno : status);
  abort();
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
