/* Preloaded into weft_info --check by its tests, to inject the faults that FAULT lists.
 *
 * lose, crash, hang  what befalls each put
 * seccomp            a filter denies cma and userfaultfd, as a container's may
 * card               the machine has an RDMA port too, which is down
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <weft/weft.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))
#define DENY(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

static int is_fault(const char* name) {
  const char* faults = getenv("FAULT");
  return faults != NULL && strstr(faults, name) != NULL;
}

__attribute__((constructor)) static void confine(void) {
  if (!is_fault("seccomp")) return;
  struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                 DENY(SYS_process_vm_readv), DENY(SYS_process_vm_writev), DENY(SYS_userfaultfd),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog program = {sizeof filter / sizeof filter[0], filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) abort();
}

weft_status_t weft_put_zcopy(weft_endpoint_t* endpoint, const weft_iov_t* iov, size_t iov_count,
                             uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                             weft_completion_t* completion) {
  if (is_fault("crash")) raise(SIGKILL);
  if (is_fault("hang")) return WEFT_IN_PROGRESS;
  if (is_fault("lose")) return WEFT_OK;
  return REAL(weft_put_zcopy)(endpoint, iov, iov_count, remote_address, rkey, flags, completion);
}

weft_status_t weft_context_query_device(weft_context_t* context, size_t index, weft_device_attr_t* attr) {
  const weft_status_t status = REAL(weft_context_query_device)(context, index, attr);
  if (status == WEFT_OK && is_fault("card") && strcmp(attr->transport, "rc") == 0) {
    attr->device = "card0:1";
    attr->unusable = "the port is down";
  }
  return status;
}
