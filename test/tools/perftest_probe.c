/* Preloaded into weft_perftest by its tests: stands between it and the real library, to inject one fault and to say
 * what it saw. It is for one thread.
 *
 * PROBE_FAULT   "corrupt", "drop" or "shorten": what befalls one operation
 *               "drop_notice" or "shorten_notice": what befalls each notice
 *               "slow_flush": each flush takes 0.3 s longer; "bad_receive": Weft refuses each tagged receive
 *               "slow_operation": each takes 2 ms longer
 *               "no_patience": each second that a poll waits in vain passes in 5 ms
 *               "late_answer": the key is provisional for 0.3 s
 *               "no_threads", "no_ipv6" or "no_resolver": what the machine lacks
 * PROBE_VICTIM  the number of that operation, from 1
 * PROBE_BYTE    the byte of it to corrupt
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <weft/weft.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

enum { kFirstNoticeId = 128 };

static uint64_t operations, zcopy_pieces, gets_in_flight, most_gets_in_flight, most_messages_ahead;

static double first_query_at, last_operation_at;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int is_fault(const char* name) {
  const char* fault = getenv("PROBE_FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static uint64_t number(const char* variable) {
  const char* value = getenv(variable);
  return value == NULL ? 0 : strtoull(value, NULL, 10);
}

static int strikes(const char* fault) { return is_fault(fault) && operations == number("PROBE_VICTIM"); }

/* Counts an operation, and tells whether it is to be lost. */
static int drops_next(void) {
  ++operations;
  if (is_fault("slow_operation")) usleep(2000);
  last_operation_at = now();
  return strikes("drop");
}

static void corrupt(const void* data) {
  if (strikes("corrupt")) ((unsigned char*)data)[number("PROBE_BYTE")] ^= 0x10;
}

static weft_counters_t counters_of(weft_interface_t* iface) {
  weft_counters_t counters = {.size = sizeof counters};
  REAL(weft_interface_counters)(iface, &counters);
  return counters;
}

weft_status_t weft_am_short(weft_endpoint_t* endpoint, unsigned id, const void* data, size_t length, unsigned flags) {
  if (id < kFirstNoticeId) {
    if (drops_next()) return WEFT_OK;
    corrupt(data);
    if (strikes("shorten")) --length;
  } else {
    if (is_fault("drop_notice")) return WEFT_OK;
    if (is_fault("shorten_notice")) --length;
  }
  const weft_status_t status = REAL(weft_am_short)(endpoint, id, data, length, flags);

  /* In loopback, one interface counts both ends. */
  weft_endpoint_attr_t attr = {.size = sizeof attr};
  REAL(weft_endpoint_query)(endpoint, &attr);
  const weft_counters_t counters = counters_of(attr.iface);
  if (counters.am_sent > counters.am_received + most_messages_ahead) {
    most_messages_ahead = counters.am_sent - counters.am_received;
  }
  return status;
}

weft_status_t weft_tag_send_short(weft_endpoint_t* endpoint, const weft_envelope_t* envelope, const void* data,
                                  size_t length, unsigned flags) {
  if (drops_next()) return WEFT_OK;
  corrupt(data);
  return REAL(weft_tag_send_short)(endpoint, envelope, data, length, flags);
}

weft_status_t weft_tag_send(weft_endpoint_t* endpoint, const weft_envelope_t* envelope, const weft_iov_t* iov,
                            size_t iov_count, unsigned flags, weft_completion_t* completion) {
  if (iov_count != 0) { /* else it is a marker */
    if (drops_next()) return WEFT_OK;
    corrupt(iov->buffer);
  }
  return REAL(weft_tag_send)(endpoint, envelope, iov, iov_count, flags, completion);
}

weft_status_t weft_tag_receive(weft_worker_t* worker, const weft_tag_filter_t* filter, const weft_iov_t* iov,
                               size_t iov_count, unsigned flags, weft_receive_t* receive) {
  return REAL(weft_tag_receive)(worker, is_fault("bad_receive") ? NULL : filter, iov, iov_count, flags, receive);
}

weft_status_t weft_put_short(weft_endpoint_t* endpoint, const void* data, size_t length, uint64_t remote_address,
                             weft_rkey_t* rkey, unsigned flags) {
  if (drops_next()) return WEFT_OK;
  corrupt(data);
  return REAL(weft_put_short)(endpoint, data, length, remote_address, rkey, flags);
}

weft_status_t weft_put_zcopy(weft_endpoint_t* endpoint, const weft_iov_t* iov, size_t iov_count,
                             uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                             weft_completion_t* completion) {
  if (drops_next()) return WEFT_OK;
  corrupt(iov->buffer);
  zcopy_pieces += iov_count;
  return REAL(weft_put_zcopy)(endpoint, iov, iov_count, remote_address, rkey, flags, completion);
}

static weft_completion_t* get_completion;

static void finish_get(weft_completion_t* self, weft_status_t status) {
  (void)self;
  --gets_in_flight;
  get_completion->callback(get_completion, status);
}

weft_status_t weft_get_short(weft_endpoint_t* endpoint, void* buffer, size_t length, uint64_t remote_address,
                             weft_rkey_t* rkey, unsigned flags, weft_completion_t* completion) {
  static weft_completion_t counting = {finish_get};
  if (drops_next()) return WEFT_OK;
  get_completion = completion;
  const weft_status_t status = REAL(weft_get_short)(endpoint, buffer, length, remote_address, rkey, flags, &counting);
  if (status == WEFT_OK) corrupt(buffer);
  if (status == WEFT_IN_PROGRESS && ++gets_in_flight > most_gets_in_flight) most_gets_in_flight = gets_in_flight;
  return status;
}

weft_status_t weft_atomic_post(weft_endpoint_t* endpoint, const weft_atomic_t* atomic, uint64_t remote_address,
                               weft_rkey_t* rkey, unsigned flags) {
  weft_atomic_t copy = *atomic;
  if (drops_next()) return WEFT_OK;
  corrupt(&copy.operand);
  return REAL(weft_atomic_post)(endpoint, &copy, remote_address, rkey, flags);
}

weft_status_t weft_atomic_fetch(weft_endpoint_t* endpoint, const weft_atomic_t* atomic, void* result,
                                uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                                weft_completion_t* completion) {
  if (drops_next()) return WEFT_OK;
  const weft_status_t status =
      REAL(weft_atomic_fetch)(endpoint, atomic, result, remote_address, rkey, flags, completion);
  if (status == WEFT_OK) corrupt(result);
  return status;
}

weft_status_t weft_endpoint_flush(weft_endpoint_t* endpoint, unsigned flags, weft_completion_t* completion) {
  if (is_fault("slow_flush")) usleep(300000);
  return REAL(weft_endpoint_flush)(endpoint, flags, completion);
}

weft_status_t weft_rkey_query(weft_rkey_t* rkey, weft_rkey_attr_t* attr) {
  if (first_query_at == 0) first_query_at = now();
  const weft_status_t status = REAL(weft_rkey_query)(rkey, attr);
  if (is_fault("late_answer") && now() < first_query_at + 0.3) {
    attr->native = 0;
    attr->flags = WEFT_RKEY_PROVISIONAL;
  }
  return status;
}

/* Prints a line for each interface that was given an operation. */
weft_status_t weft_worker_destroy(weft_worker_t* worker) {
  weft_interface_t* iface = NULL;
  for (size_t index = 0; worker != NULL && REAL(weft_worker_interface)(worker, index, &iface) == WEFT_OK; ++index) {
    weft_interface_attr_t attr = {.size = sizeof attr};
    REAL(weft_interface_query)(iface, &attr);
    const weft_counters_t used = counters_of(iface);
    const uint64_t accepted = used.am_sent + used.puts + used.gets + used.atomics;
    if (accepted == 0) continue;
    fprintf(stderr,
            "probe: transport=%s operations=%" PRIu64 " bytes=%" PRIu64 " emulated=%" PRIu64 " pieces=%" PRIu64
            " gets_in_flight=%" PRIu64 " messages_ahead=%" PRIu64 " milliseconds=%.0f\n",
            attr.transport, accepted, used.am_sent_bytes + used.put_bytes + used.get_bytes, used.emulated, zcopy_pieces,
            most_gets_in_flight, most_messages_ahead, 1e3 * (last_operation_at - first_query_at));
  }
  return REAL(weft_worker_destroy)(worker);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

/* The first two start: the library's own, and one of the crew. */
int pthread_create(pthread_t* thread, const pthread_attr_t* attr, void* (*body)(void*), void* argument) {
  static int started;
  if (is_fault("no_threads") && ++started > 2) return EAGAIN;
  return REAL(pthread_create)(thread, attr, body, argument);
}

int socket(int family, int type, int protocol) {
  if (family != AF_INET6 || !is_fault("no_ipv6")) return REAL(socket)(family, type, protocol);
  errno = EAFNOSUPPORT;
  return -1;
}

int getaddrinfo(const char* host, const char* service, const struct addrinfo* hints, struct addrinfo** found) {
  return is_fault("no_resolver") ? EAI_AGAIN : REAL(getaddrinfo)(host, service, hints, found);
}

static _Thread_local time_t skipped_seconds;

int poll(struct pollfd* watched, nfds_t count, int timeout) {
  if (!is_fault("no_patience") || timeout < 1000) return REAL(poll)(watched, count, timeout);
  const int ready = REAL(poll)(watched, count, 5);
  if (ready == 0) skipped_seconds += timeout / 1000;
  return ready;
}

/* Not by dlsym, as a sanitizer may read the clock while it starts. */
int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  if (result == 0) time->tv_sec += skipped_seconds;
  return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
