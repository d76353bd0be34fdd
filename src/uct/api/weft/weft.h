/* Weft's public API: active messages, put, get and atomics between processes. Tagged messages are in tag.h, and GPU
 * memory in gpu.h. C99.
 *
 * A first message takes a context, a worker, a handler, the peer's address and a connect: see examples/hello.c.
 *
 * Errors.     A call that can fail returns a weft_status_t. Below zero, no completion will be called, and
 *             weft_last_error() says why; a put may still have written to its range, unless it met back-pressure.
 *             Weft never aborts, exits, installs a signal handler or prints to standard output.
 * Structs.    Parameter and attribute structs start with their size, so that they can grow: zero the struct, then set
 *             `size` to its sizeof. A zero field means the default, and so does a null `params`. An attribute that
 *             the library does not know reads as zero, and setting such a parameter gives WEFT_ERR_UNSUPPORTED. Unknown
 *             flags give WEFT_ERR_INVALID. A struct without a size grows only if Weft fills it and its comment says so.
 * Callbacks.  They run only inside weft_worker_progress, weft_worker_destroy and the calls that wait, one at a time for
 *             each worker, with no lock held. They may call anything but a wait on their worker, or its destruction,
 *             and must not throw or jump out. Pack and unpack callbacks only copy, and must not call Weft.
 * Threads.    Any thread may use a context and its memory handles at any time. A worker's thread mode governs the
 *             worker and all that is made from it: interfaces, endpoints, remote keys and kept messages. In every
 *             mode, a handle must not be in use while it is destroyed, closed or released, nor afterwards unless it is
 *             held. With WEFT_THREAD_MULTI, a callback may run on another thread before the call that led to it has
 *             returned.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C */

#define WEFT_VERSION_MAJOR 1
#define WEFT_VERSION_MINOR 0
#define WEFT_VERSION_PATCH 0

#define WEFT_API __attribute__((visibility("default")))

/* Later versions may add values to an enum, which C++ can hold only in one of a fixed type. */
#ifdef __cplusplus
#define WEFT_ENUM_BASE : int
#else
#define WEFT_ENUM_BASE
#endif

/* Settings, devices, registered memory and one background thread. A process may have several. */
typedef struct weft_context weft_context_t;
/* The progress engine and the unit of threading. Peers know it by its address. */
typedef struct weft_worker weft_worker_t;
/* One transport on one device, owned by a worker. */
typedef struct weft_interface weft_interface_t;
/* The way from a worker to one other worker, or to itself. */
typedef struct weft_endpoint weft_endpoint_t;
/* A registered range of this process's memory, with its rights. */
typedef struct weft_memory weft_memory_t;
/* A peer's registered range, as seen through one endpoint. */
typedef struct weft_rkey weft_rkey_t;

/* ---- Status ------------------------------------------------------------------------------------------------------ */

typedef enum weft_status WEFT_ENUM_BASE {
  WEFT_OK = 0,                /* Done. No completion will be called. */
  WEFT_IN_PROGRESS = 1,       /* Started. The completion will be called exactly once. */
  WEFT_NO_RESOURCE = -1,      /* Back-pressure, with no message: progress and try again, or add a pending request. */
  WEFT_BUSY = -2,             /* weft_worker_arm found work to do. No message. */
  WEFT_ERR_INVALID = -3,      /* A bad argument or setting, a call out of place, or a damaged address or key. */
  WEFT_ERR_TOO_LARGE = -4,    /* Past a stated limit, or too large for the buffer given. */
  WEFT_ERR_NO_MEMORY = -5,    /* Memory could not be allocated or registered. */
  WEFT_ERR_SYSTEM = -6,       /* The operating system or a device refused. */
  WEFT_ERR_UNSUPPORTED = -7,  /* Not possible on this path, or in this build. */
  WEFT_ERR_VERSION = -8,      /* An address, key or peer of a format that this library does not know. */
  WEFT_ERR_NO_DEVICE = -9,    /* The settings leave no usable transport, or there is no GPU. */
  WEFT_ERR_UNREACHABLE = -10, /* No interface reaches the peer. */
  WEFT_ERR_ACCESS = -11,      /* A key that is unknown or released, a range outside it, or a right that it lacks. */
  WEFT_ERR_PEER_CLOSED = -12, /* The peer closed its worker or its endpoint. */
  WEFT_ERR_PEER_LOST = -13,   /* The peer died or went silent. */
  WEFT_ERR_PROTOCOL = -14,    /* One side sent what the other cannot take, such as a message with no handler. */
  WEFT_ERR_CANCELED = -15,    /* The endpoint or worker was closed first. */
  WEFT_ERR_TIMED_OUT = -16,   /* A deadline passed. */
  WEFT_ERR_NOT_FOUND = -17,   /* An index past the end of a list, or no such message or receive. */
  WEFT_ERR_EXISTS = -18,      /* A chosen key is already in use. */
  WEFT_ERR_TRUNCATED = -19    /* A tagged message was longer than its receive. */
} weft_status_t;

/* A few words for a status, such as "peer lost". Never null. */
WEFT_API const char* weft_status_string(weft_status_t status);

/* The message of this thread's latest WEFT_ERR_ status: what was tried, the cause and the likely mend. In a callback
 * that is given an error, it is the message of that error. Never null; the thread's next call may overwrite it.
 * A probe that finds no message leaves none. */
WEFT_API const char* weft_last_error(void);

/* The version of the library that is loaded, such as "1.0.0". */
WEFT_API const char* weft_version(void);

/* How the library was built, as lines of "name: value". */
WEFT_API const char* weft_build_info(void);

/* ---- Context ----------------------------------------------------------------------------------------------------- */

typedef struct weft_context_params {
  size_t size;
  /* A null-terminated list of "WEFT_NAME=value", which wins over the environment, as that does over weft.conf.
   * An unknown name is an error. */
  const char* const* settings;
} weft_context_params_t;

/* Reads the settings, finds the devices and starts the background thread. A forked child may create its own.
 * It must not use its parent's, though destroying, closing or releasing their handles there is harmless, and does
 * nothing. */
WEFT_API weft_status_t weft_context_create(const weft_context_params_t* params, weft_context_t** context);

/* Releases the memory handles that are left. Refused while the context has a worker. Null is ignored. */
WEFT_API weft_status_t weft_context_destroy(weft_context_t* context);

typedef struct weft_setting_attr {
  size_t size;
  const char* name;          /* "WEFT_SHM_RING_SIZE" */
  const char* syntax;        /* What it accepts, in words. */
  const char* help;          /* One paragraph. */
  const char* default_value; /* As a user would type it. */
  const char* value;         /* The value in force, in the same form. */
  const char* given_as;      /* The variable that holds it: `name`, or the one of UCX's that stands in for it. */
  const char* origin;        /* "default", "the program", "the environment", or a file and its line. */
} weft_setting_attr_t;

/* Describes the setting at `index`, from 0 until WEFT_ERR_NOT_FOUND. The strings last as long as the context. */
WEFT_API weft_status_t weft_context_query_setting(weft_context_t* context, size_t index, weft_setting_attr_t* attr);

typedef struct weft_device_attr {
  size_t size;
  const char* transport; /* A name that WEFT_TLS takes, such as "shm". */
  const char* device;    /* Empty where the transport has no device here. */
  const char* carrier;   /* For a path of another transport, as "cma" is of "shm", that transport; else null. */
  const char* unusable;  /* Why it is not used; null if it is. */
  const char* detail;    /* What it is, in words, such as "RoCE v2, 100 Gb/s, MTU 4096"; may be empty. */
  int numa_node;         /* The node that it is attached to; -1 if that is unknown, or all are as near. */
  unsigned distance;     /* To it from the calling thread's CPUs, as numactl -H counts: 10 is local. Zero if unknown. */
} weft_device_attr_t;

/* Describes the device at `index`, from 0 until WEFT_ERR_NOT_FOUND. Every transport that Weft knows appears at least
 * once, usable or not. The strings last as long as the context. */
WEFT_API weft_status_t weft_context_query_device(weft_context_t* context, size_t index, weft_device_attr_t* attr);

/* ---- Worker ------------------------------------------------------------------------------------------------------ */

typedef enum weft_thread_mode WEFT_ENUM_BASE {
  WEFT_THREAD_SINGLE = 0,     /* Only the thread that created the worker. */
  WEFT_THREAD_SERIALIZED = 1, /* Any thread, one at a time: the caller orders them, with a mutex for example. */
  WEFT_THREAD_MULTI = 2       /* Any thread at any time. */
} weft_thread_mode_t;

/* Called once when an endpoint fails, after its operations and pending requests have been told. Every later operation
 * on it returns `status`, and it must still be closed. A reply endpoint is reported only while it is held. */
typedef void (*weft_error_callback_t)(void* arg, weft_endpoint_t* endpoint, weft_status_t status, const char* message);

typedef struct weft_worker_params {
  size_t size;
  weft_thread_mode_t thread_mode;
  weft_error_callback_t on_error; /* Without one, a failure other than WEFT_ERR_PEER_CLOSED is logged. */
  void* on_error_arg;
} weft_worker_params_t;

WEFT_API weft_status_t weft_worker_create(weft_context_t* context, const weft_worker_params_t* params,
                                          weft_worker_t** worker);

/* Closes the worker's endpoints by force, runs the callbacks that are still owed, and frees its remote keys and kept
 * messages. Sends that reported done are still delivered: over a network, it waits up to WEFT_CLOSE_TIMEOUT for that.
 * Null is ignored. From one of the worker's own callbacks it is refused with WEFT_ERR_INVALID, and the worker goes on.
 */
WEFT_API weft_status_t weft_worker_destroy(weft_worker_t* worker);

typedef struct weft_worker_attr {
  size_t size;
  uint64_t id; /* Random and never zero. It is part of the address, and handlers learn it as the sender. */
  weft_thread_mode_t thread_mode;
  size_t address_length; /* Of the whole address. */
  size_t interface_count;
  int fd; /* Becomes readable after weft_worker_arm when there is work. Only poll it: never read or close it. */
  uint32_t reserved;
} weft_worker_attr_t;

WEFT_API weft_status_t weft_worker_query(weft_worker_t* worker, weft_worker_attr_t* attr);

#define WEFT_ADDRESS_MAX 1024   /* This much room is always enough for a whole address. */
#define WEFT_ADDRESS_COMPACT 64 /* Every worker's address can be packed into this. */

/* Packs the worker's address. `*length` is the room in `buffer` going in, and the bytes used coming out. With less
 * room than the whole address needs, the least useful paths are left out. Whoever has the address can connect, so
 * pass it only to peers. */
WEFT_API weft_status_t weft_worker_address(weft_worker_t* worker, void* buffer, size_t* length);

/* Checks a packed address and gives the id of its worker. */
WEFT_API weft_status_t weft_address_worker_id(const void* address, size_t length, uint64_t* id);

/* Receives what has arrived, continues what is under way and runs the callbacks that are due. Returns how many things
 * happened. It waits for no peer: from a callback, or while another thread is progressing the worker, it returns 0.
 * Only when an endpoint fails may it wait, for seconds, until a device has given back the buffers. */
WEFT_API unsigned weft_worker_progress(weft_worker_t* worker);

/* Prepares to sleep on the worker's descriptor. After WEFT_OK, whatever needs progress makes it readable: a message, a
 * completion, a failure, or room after back-pressure. WEFT_BUSY means that there is such work already: progress, then
 * arm again. Arm before every sleep. A peer's native put or atomic needs no progress, so it may not wake anybody. */
WEFT_API weft_status_t weft_worker_arm(weft_worker_t* worker);

/* Returns non-zero when a wait is over. It runs on the waiting thread with no lock held, and may call Weft. */
typedef int (*weft_condition_t)(void* arg);

#define WEFT_FOREVER (-1)

/* Progresses the worker until `done(arg)` holds: it spins briefly, then yields, then sleeps. The condition is tried
 * first, and again after anything happens on the worker, on whichever thread. With a null condition, the wait ends
 * once anything has happened, which is of no use if another thread may have seen it first.
 * Returns WEFT_ERR_TIMED_OUT after `timeout_ns`, unless that is WEFT_FOREVER.
 * A callback cannot wait for later callbacks: there the result is WEFT_ERR_INVALID, unless the condition holds. */
WEFT_API weft_status_t weft_worker_wait(weft_worker_t* worker, weft_condition_t done, void* arg, int64_t timeout_ns);

/* Makes something happen: sleepers wake, and arming gives WEFT_BUSY until a progress call has counted it. Any thread
 * may call it in any thread mode, and so may a signal handler. */
WEFT_API weft_status_t weft_worker_signal(weft_worker_t* worker);

/* Writes the worker's state as text for a person: each endpoint, its path, what it has queued and what it waits for.
 * Any thread may call it in any thread mode. `*length` is the room going in, and the bytes needed coming out, the
 * final zero included; with too little room the text is cut short, and the result is WEFT_ERR_TOO_LARGE. */
WEFT_API weft_status_t weft_worker_describe(weft_worker_t* worker, char* buffer, size_t* length);

/* ---- Interfaces -------------------------------------------------------------------------------------------------- */

/* Every operation works on every endpoint. These bits tell which of them a path does natively; the rest are emulated
 * over messages. */
enum weft_operation_bits {
  WEFT_OP_PUT_SHORT = 1 << 0,
  WEFT_OP_PUT_BCOPY = 1 << 1,
  WEFT_OP_PUT_ZCOPY = 1 << 2,
  WEFT_OP_GET_SHORT = 1 << 3,
  WEFT_OP_GET_BCOPY = 1 << 4,
  WEFT_OP_GET_ZCOPY = 1 << 5,
  WEFT_OP_ATOMIC = 1 << 6
};

#define WEFT_IOV_MAX 16 /* The most pieces in one zcopy operation. */

typedef struct weft_interface_attr {
  size_t size;
  const char* transport; /* These two last as long as the worker. */
  const char* device;
  size_t max_short;           /* The longest short operation: at least 128 bytes. */
  size_t max_bcopy;           /* The longest bcopy operation: at least max_short. */
  size_t max_am_zcopy;        /* The longest zcopy message: at least 1 MiB. A zcopy put or get takes any length. */
  uint32_t native_allocated;  /* WEFT_OP_ bits that can be native on memory from weft_memory_allocate... */
  uint32_t native_registered; /* ...and on any other. weft_rkey_query has the last word for one peer and range. */
  double latency;             /* Estimated, in seconds, one way. */
  double bandwidth;           /* Estimated, in bytes a second. */
  size_t max_tag_short;       /* The longest weft_tag_send_short: at least 64 bytes. */
  int has_atomics;            /* Whether its device can be the atomics_device of a registration. */
  uint32_t reserved;
} weft_interface_attr_t;

/* Totals since the worker was created, over all the interface's endpoints. Only accepted operations count, and
 * tagged messages count as messages. */
typedef struct weft_counters {
  size_t size;
  uint64_t am_sent;
  uint64_t am_sent_bytes;
  uint64_t am_received;
  uint64_t am_received_bytes;
  uint64_t puts;
  uint64_t put_bytes;
  uint64_t gets;
  uint64_t get_bytes;
  uint64_t atomics;
  uint64_t emulated;    /* Of the puts, gets and atomics, those that went as messages. */
  uint64_t no_resource; /* Times that WEFT_NO_RESOURCE was returned. */
  uint64_t pending;     /* Pending requests added. */
} weft_counters_t;

/* The interface at `index`, best first, from 0 until WEFT_ERR_NOT_FOUND. It lasts as long as the worker. */
WEFT_API weft_status_t weft_worker_interface(weft_worker_t* worker, size_t index, weft_interface_t** iface);
WEFT_API weft_status_t weft_interface_query(weft_interface_t* iface, weft_interface_attr_t* attr);
WEFT_API weft_status_t weft_interface_counters(weft_interface_t* iface, weft_counters_t* counters);

/* ---- Completions ------------------------------------------------------------------------------------------------- */

/* Owned by the caller, usually as a member of its own request. The callback runs exactly once for each call that was
 * given the completion and returned WEFT_IN_PROGRESS, also on failure and on forced close. It must last until then, and
 * the callback may free it. Weft never writes to it, so one completion can serve many operations at once. Wherever one
 * is taken it may be null: a later flush then tells when the operation is over, and returns its error. */
typedef struct weft_completion weft_completion_t;
struct weft_completion {
  void (*callback)(weft_completion_t* self, weft_status_t status);
};

/* ---- Endpoints --------------------------------------------------------------------------------------------------- */

enum weft_connect_flags {
  /* If the peer cannot be reached, give an endpoint that has failed, rather than an error. A tagged receive can name
   * it, and so still get what a peer sent before it ended. */
  WEFT_CONNECT_ANYWAY = 1 << 0
};

typedef struct weft_endpoint_params {
  size_t size;
  weft_interface_t* iface; /* Use this interface of the worker, instead of the best one that reaches the peer. */
  void* user_data;         /* Given back by weft_endpoint_query. */
  uint64_t flags;          /* WEFT_CONNECT_ bits. */
} weft_endpoint_params_t;

/* Makes an endpoint to the worker that packed `address`; bytes after the address are ignored. The peer does nothing,
 * and need not be progressing. If no interface reaches it, the message lists each with its reason. A refusal that only
 * the peer can make fails the endpoint later. */
WEFT_API weft_status_t weft_connect(weft_worker_t* worker, const void* address, size_t length,
                                    const weft_endpoint_params_t* params, weft_endpoint_t** endpoint);

enum weft_close_flags {
  /* Cancel the operations under way. Their buffers are not touched once the call has returned. Where a device or a
   * peer must first let go of them, the call waits for that, within WEFT_CLOSE_TIMEOUT and a few seconds. */
  WEFT_CLOSE_FORCE = 1 << 0
};

/* Closes an endpoint from weft_connect, whose handle is gone when the call returns, unless it is held. Its pending
 * requests are called with WEFT_ERR_CANCELED, and its error callback no longer runs. Operations under way get
 * WEFT_CLOSE_TIMEOUT to finish; after that they are canceled, and the close completes with WEFT_ERR_TIMED_OUT. Sends
 * that reported done are still delivered, but replies that arrive later are dropped.
 * Returns WEFT_IN_PROGRESS while the endpoint still owes any callback; the completion is then the last of them. */
WEFT_API weft_status_t weft_endpoint_close(weft_endpoint_t* endpoint, unsigned flags, weft_completion_t* completion);

/* Keeps the handle valid until a matching release: that of a reply endpoint past the handler, even when the peer has
 * gone, and any other past its close, after which its operations fail. A reply endpoint belongs to Weft, and is never
 * closed by the caller. */
WEFT_API weft_status_t weft_endpoint_hold(weft_endpoint_t* endpoint);
WEFT_API weft_status_t weft_endpoint_release(weft_endpoint_t* endpoint);

typedef struct weft_endpoint_attr {
  size_t size;
  uint64_t peer;           /* The id of the peer's worker. */
  void* user_data;         /* Null for a reply endpoint. */
  weft_status_t status;    /* WEFT_OK, or what it failed with. */
  weft_interface_t* iface; /* That it was connected through. A later version may use others beside it. */
  const char* path;        /* In words: what was chosen, and why the rest was not. Lasts as long as the endpoint. */
  size_t max_short;        /* The limits of weft_interface_attr_t, for this endpoint. */
  size_t max_bcopy;
  size_t max_am_zcopy;
  size_t max_tag_short;
  const char* gpu_path; /* In words: whether GPU memory is moved directly, or staged and why. Lasts as the worker. */
} weft_endpoint_attr_t;

WEFT_API weft_status_t weft_endpoint_query(weft_endpoint_t* endpoint, weft_endpoint_attr_t* attr);

/* ---- Back-pressure ----------------------------------------------------------------------------------------------- */

/* A request that waits for room on an endpoint. The caller owns it, zeroes it before its first use, and keeps it alive
 * while it is queued.
 *
 * With WEFT_OK, the callback tries its operations. If it returns WEFT_NO_RESOURCE, the request stays first in the queue
 * and is called again. Any other result removes it, and Weft does not touch it again: the callback may have freed it.
 * With an error, the endpoint has failed or was closed: the request is removed whatever the callback returns, and the
 * callback must not use the endpoint. Once removed, a request can be added again, to any endpoint. */
typedef struct weft_pending weft_pending_t;
struct weft_pending {
  weft_status_t (*callback)(weft_pending_t* self, weft_status_t status);
  void* reserved[3];
};

/* Queues a request. It always succeeds, with or without earlier back-pressure: on a failed endpoint the request gets
 * the error through its callback. Only a null argument or a request that is already queued is refused, and a lack of
 * memory beyond WEFT_AWAKE_ENDPOINTS. An endpoint's requests run in order, and endpoints take turns. So that nothing
 * overtakes them, operations from outside these callbacks get WEFT_NO_RESOURCE while any is queued. A request
 * keeps a reply endpoint valid until it is removed. */
WEFT_API weft_status_t weft_pending_add(weft_endpoint_t* endpoint, weft_pending_t* request);

/* ---- Operations --------------------------------------------------------------------------------------------------
 *
 * Messages, puts and gets come in three layouts:
 *   short  one plain buffer, of at most max_short bytes;
 *   bcopy  a callback copies at most max_bcopy bytes straight to or from the transport's own buffer;
 *   zcopy  up to WEFT_IOV_MAX pieces, which belong to Weft until the operation completes (the array itself does not).
 *
 * Completion means that the local buffer is free again, or holds the data. A send that has completed is delivered even
 * if the sender never calls Weft again, so long as it stays alive. Messages on one endpoint arrive once and in order.
 * So do its atomics through one key. Nothing else is ordered, unless a fence says so. */

enum weft_operation_flags {
  /* A hint that another operation follows at once, so that the transport may send them together. */
  WEFT_MORE = 1 << 0,
  /* For zcopy messages and puts, and tagged sends: complete only when the target has the data, as a flush would. */
  WEFT_REMOTE_COMPLETE = 1 << 1,
  /* For tagged sends: complete only when a receive has the data, as MPI_Ssend does. */
  WEFT_MATCH_COMPLETE = 1 << 2,
  /* For any call with local buffers: they are host memory, so spare the look-up. A debug build checks.
   * It wins over WEFT_ANY_BUFFER. */
  WEFT_HOST_BUFFER = 1 << 3,
  /* For the short layout and an atomic's result, which otherwise count as host memory: look the buffer up. */
  WEFT_ANY_BUFFER = 1 << 4,
  /* For a flush, which then takes no completion: wait for it as weft_worker_wait would, and return its result. */
  WEFT_WAIT = 1 << 5
};

typedef struct weft_iov {
  void* buffer;
  size_t length;
  weft_memory_t* memory; /* Null, or a registration of this context that covers the piece and outlasts the operation. */
} weft_iov_t;

/* Writes at most `length` bytes to `destination` and returns how many. It runs at most once, inside the call that was
 * given it, and only when there is room. */
typedef size_t (*weft_pack_t)(void* arg, void* destination, size_t length);

/* Takes all the bytes of a get at once. It runs at most once, in the get or in a later progress call, so `arg` must
 * last until the get completes. */
typedef void (*weft_unpack_t)(void* arg, const void* data, size_t length);

/* ---- Active messages --------------------------------------------------------------------------------------------- */

#define WEFT_HANDLER_COUNT 256

/* Filled by Weft; later versions may add fields at the end. All of it is valid until the handler returns. */
typedef struct weft_message {
  const void* data; /* In one piece, aligned to 8 bytes. */
  size_t length;
  uint64_t sender; /* The id of the sender's worker. */
  /* The way back, which takes every operation. It has its own queues, so replies never wait behind this worker's
   * requests, and are ordered only among themselves. The `reply` of a reply is the endpoint that made the request. */
  weft_endpoint_t* reply;
  unsigned id;
} weft_message_t;

typedef void (*weft_handler_t)(void* arg, const weft_message_t* message);

/* Sets the handler for `id`, or removes it if null. Set it before progressing: a message that finds no handler fails
 * its sender's endpoint with WEFT_ERR_PROTOCOL. On another thread, the old one may still run once afterwards. */
WEFT_API weft_status_t weft_worker_set_handler(weft_worker_t* worker, unsigned id, weft_handler_t handler, void* arg);

/* From a handler: makes `*kept` a message with the same contents, `reply` included, that is valid until it is released.
 * Its `data` may lie elsewhere. While a worker keeps more than WEFT_KEEP_LIMIT, its senders get back-pressure.
 * Both calls take the very pointer that Weft gave, never that of a copy. */
WEFT_API weft_status_t weft_message_keep(const weft_message_t* message, const weft_message_t** kept);
WEFT_API weft_status_t weft_message_release(const weft_message_t* kept);

WEFT_API weft_status_t weft_am_short(weft_endpoint_t* endpoint, unsigned id, const void* data, size_t length,
                                     unsigned flags);
WEFT_API weft_status_t weft_am_bcopy(weft_endpoint_t* endpoint, unsigned id, weft_pack_t pack, void* arg, size_t length,
                                     unsigned flags);
WEFT_API weft_status_t weft_am_zcopy(weft_endpoint_t* endpoint, unsigned id, const weft_iov_t* iov, size_t iov_count,
                                     unsigned flags, weft_completion_t* completion);

/* ---- Memory ------------------------------------------------------------------------------------------------------ */

/* Every registration can be the source of a local operation. */
enum weft_access_bits {
  WEFT_ACCESS_LOCAL_READ = 1 << 0, /* Alone, it asks for nothing more. */
  WEFT_ACCESS_LOCAL_WRITE = 1 << 1,
  WEFT_ACCESS_REMOTE_READ = 1 << 2,
  WEFT_ACCESS_REMOTE_WRITE = 1 << 3,
  WEFT_ACCESS_REMOTE_ATOMIC = 1 << 4,
  WEFT_ACCESS_ALL = (1 << 5) - 1
};

enum weft_memory_flags {
  /* Use `key` from the parameters instead of a random one. Any connected peer can guess such a key. */
  WEFT_MEMORY_CHOSEN_KEY = 1 << 0,
  /* Peers address the range by offsets from 0, instead of by this process's addresses. */
  WEFT_MEMORY_ZERO_BASED = 1 << 1,
  /* Pin nothing. The range may have holes, and may be the whole address space (null, SIZE_MAX). An access that meets a
   * hole fails with WEFT_ERR_ACCESS. */
  WEFT_MEMORY_UNPINNED = 1 << 2,
  /* Take a device's registration from the cache, and leave it there, which makes registering a buffer again cheap. The
   * device then guards only whole pages, or a GPU's whole allocation, and may let peers reach them after the release.
   */
  WEFT_MEMORY_CACHED = 1 << 3
};

/* Later versions may add types, for other makes of GPU. */
typedef enum weft_memory_type WEFT_ENUM_BASE {
  WEFT_MEMORY_TYPE_UNKNOWN = 0,
  WEFT_MEMORY_TYPE_HOST = 1, /* Also when a GPU's driver has pinned it. */
  WEFT_MEMORY_TYPE_CUDA = 2,
  WEFT_MEMORY_TYPE_CUDA_MANAGED = 3
} weft_memory_type_t;

typedef struct weft_memory_params {
  size_t size;
  uint32_t access; /* WEFT_ACCESS_ bits. The default is all that the memory allows. */
  uint32_t flags;  /* WEFT_MEMORY_ bits. */
  uint64_t key;
  /* Null has the CPU do the range's atomics, which peers on a network reach by messages. Naming a device, such as
   * "mlx5_0:1", has that do them all instead, with no help from this process for the peers that it connects. They are
   * then not atomic with the CPU's own, and one of 4 bytes rewrites the 8 around it. The range must be aligned to 8. */
  const char* atomics_device;
  /* To register: what the memory is, which Weft otherwise finds out. To allocate: what it is to be, by default host. */
  weft_memory_type_t type;
  unsigned gpu; /* To allocate GPU memory: on which, as its driver counts them. Otherwise zero. */
} weft_memory_params_t;

/* Lets the peers of all the context's workers reach a range, which must stay mapped, with its protection, until it is
 * released. */
WEFT_API weft_status_t weft_memory_register(weft_context_t* context, void* address, size_t length,
                                            const weft_memory_params_t* params, weft_memory_t** memory);

/* Allocates and registers zeroed memory, aligned to a page, or on a GPU to 256 bytes. Peers on this machine map it,
 * which is the fastest path. */
WEFT_API weft_status_t weft_memory_allocate(weft_context_t* context, size_t length, const weft_memory_params_t* params,
                                            weft_memory_t** memory);

/* Ends the registration, and frees the memory if Weft allocated it. Operations that start later fail with
 * WEFT_ERR_ACCESS; peers must have finished those that they started before. Null is ignored. */
WEFT_API weft_status_t weft_memory_release(weft_memory_t* memory);

typedef struct weft_memory_attr {
  size_t size;
  void* address;
  size_t length;
  uint32_t access;
  uint64_t key; /* For weft_rkey_from_key. */
  weft_memory_type_t type;
  unsigned gpu; /* Zero for host memory. */
} weft_memory_attr_t;

WEFT_API weft_status_t weft_memory_query(weft_memory_t* memory, weft_memory_attr_t* attr);

/* Tells the registration cache that a range has new pages, or is about to. The cache watches the address space itself
 * where it can: only a program that sets WEFT_CACHE_MONITOR=caller must call this. */
WEFT_API weft_status_t weft_context_invalidate(weft_context_t* context, const void* address, size_t length);

/* The cache of registrations with devices, over all of them. The first four are totals since the context was made. */
typedef struct weft_cache_attr {
  size_t size;
  uint64_t hits;
  uint64_t misses;
  uint64_t evictions;
  uint64_t invalidations;
  uint64_t entries;
  uint64_t bytes;
  const char* unusable; /* Why nothing can be cached; null if it can. It lasts as long as the context. */
} weft_cache_attr_t;

WEFT_API weft_status_t weft_context_query_cache(weft_context_t* context, weft_cache_attr_t* attr);

#define WEFT_PACKED_KEY_MAX 1024    /* No key is longer. */
#define WEFT_PACKED_KEY_COMPACT 248 /* Every key can be packed into this. */

/* Packs what a peer needs to reach the range. `*length` is the room going in, and the bytes used coming out. From
 * WEFT_PACKED_KEY_COMPACT on, devices that do not fit are left out, and peers that come by them get emulation. With
 * less room, the result is WEFT_ERR_TOO_LARGE unless all of the key fits. */
WEFT_API weft_status_t weft_memory_pack_key(weft_memory_t* memory, void* buffer, size_t* length);

/* Makes a remote key for use on `endpoint` from a key that its peer packed; bytes after the key are ignored. The first
 * key of a peer, and on this machine the first of each allocation, may wait for that peer's background thread: about
 * 0.1 ms over shm, and at most a second. Until it answers, the key is provisional, and its operations are emulated. */
WEFT_API weft_status_t weft_rkey_unpack(weft_endpoint_t* endpoint, const void* packed, size_t length,
                                        weft_rkey_t** rkey);

/* Makes a remote key from the 64-bit key alone, at once. Its operations are emulated until the peer, asked on first
 * use, has described the range. If the peer releases a chosen key and registers it again, the remote key follows: an
 * RDMA device could not, so there such a key stays emulated. */
WEFT_API weft_status_t weft_rkey_from_key(weft_endpoint_t* endpoint, uint64_t key, weft_rkey_t** rkey);

/* Operations under way go on. A remote key may be released before or after its endpoint is closed. Null is ignored. */
WEFT_API weft_status_t weft_rkey_release(weft_rkey_t* rkey);

enum weft_rkey_flags {
  /* The peer has yet to answer, so more may become native. It ends with the answer, or when the endpoint fails. A key
   * from weft_rkey_from_key asks only when it is used. */
  WEFT_RKEY_PROVISIONAL = 1 << 0
};

typedef struct weft_rkey_attr {
  size_t size;
  uint64_t address; /* The remote address of the first byte. These three are zero until the range is known. */
  uint64_t length;
  uint32_t access;
  uint32_t native;         /* WEFT_OP_ bits of the operations that are native. */
  uint32_t needs_progress; /* WEFT_OP_ bits of those that take effect only when the target calls progress. */
  void* pointer;           /* The first byte, if mapped here; valid while key and registration last. */
  weft_memory_type_t type;
  uint32_t gpu_native; /* As `native`, for local buffers in GPU memory. The others need the target's progress. */
  uint64_t flags;      /* WEFT_RKEY_ bits. */
} weft_rkey_attr_t;

WEFT_API weft_status_t weft_rkey_query(weft_rkey_t* rkey, weft_rkey_attr_t* attr);

/* ---- Put, get and atomics ----------------------------------------------------------------------------------------
 *
 * An access that the key is known to forbid returns WEFT_ERR_ACCESS, and the endpoint goes on. One that only the target
 * can refuse fails the endpoint with that status, as it would on RDMA hardware. No byte outside the range is touched.
 */

WEFT_API weft_status_t weft_put_short(weft_endpoint_t* endpoint, const void* data, size_t length,
                                      uint64_t remote_address, weft_rkey_t* rkey, unsigned flags);
WEFT_API weft_status_t weft_put_bcopy(weft_endpoint_t* endpoint, weft_pack_t pack, void* arg, size_t length,
                                      uint64_t remote_address, weft_rkey_t* rkey, unsigned flags);
WEFT_API weft_status_t weft_put_zcopy(weft_endpoint_t* endpoint, const weft_iov_t* iov, size_t iov_count,
                                      uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                                      weft_completion_t* completion);

/* A get of any layout may return WEFT_OK, with the data already there, or WEFT_IN_PROGRESS. */
WEFT_API weft_status_t weft_get_short(weft_endpoint_t* endpoint, void* buffer, size_t length, uint64_t remote_address,
                                      weft_rkey_t* rkey, unsigned flags, weft_completion_t* completion);
WEFT_API weft_status_t weft_get_bcopy(weft_endpoint_t* endpoint, weft_unpack_t unpack, void* arg, size_t length,
                                      uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                                      weft_completion_t* completion);
WEFT_API weft_status_t weft_get_zcopy(weft_endpoint_t* endpoint, const weft_iov_t* iov, size_t iov_count,
                                      uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                                      weft_completion_t* completion);

typedef enum weft_atomic_op WEFT_ENUM_BASE {
  WEFT_ATOMIC_ADD = 0,
  WEFT_ATOMIC_AND = 1,
  WEFT_ATOMIC_OR = 2,
  WEFT_ATOMIC_XOR = 3,
  WEFT_ATOMIC_SWAP = 4,
  WEFT_ATOMIC_COMPARE_SWAP = 5 /* Stores `operand` if the word equals `compare`. */
} weft_atomic_op_t;

typedef struct weft_atomic {
  weft_atomic_op_t op;
  uint32_t width; /* 4 or 8 bytes; the word must be aligned to it. With 4, the high halves below are ignored. */
  uint64_t operand;
  uint64_t compare;
} weft_atomic_t;

/* Atomic with respect to every Weft atomic on the word, whichever transport it came by; and to the CPU's own, unless
 * the range has an atomics_device. */
WEFT_API weft_status_t weft_atomic_post(weft_endpoint_t* endpoint, const weft_atomic_t* atomic, uint64_t remote_address,
                                        weft_rkey_t* rkey, unsigned flags);

/* The same, and by completion `result` holds the `width` bytes that the word had before. */
WEFT_API weft_status_t weft_atomic_fetch(weft_endpoint_t* endpoint, const weft_atomic_t* atomic, void* result,
                                         uint64_t remote_address, weft_rkey_t* rkey, unsigned flags,
                                         weft_completion_t* completion);

/* ---- Flush and fence ---------------------------------------------------------------------------------------------
 *
 * Both cover the operations that were accepted, on any thread, before the call. They do not cover later ones, so they
 * finish though other threads keep posting; nor pending requests, which are not operations yet. Neither ever returns
 * WEFT_NO_RESOURCE. A flush takes the flag WEFT_WAIT, and a fence none yet. The worker's forms cover each of its
 * endpoints, reply endpoints too. */

/* Completes when the target has it all: puts and atomics are in its memory, and its handlers have returned from the
 * messages. By then, every covered operation has completed. Messages and emulated operations need the target to call
 * progress. Fails if the peer is gone. */
WEFT_API weft_status_t weft_endpoint_flush(weft_endpoint_t* endpoint, unsigned flags, weft_completion_t* completion);

/* Passes over endpoints that have nothing to flush. If several fail, it gives the first error. An endpoint that
 * has failed fails one such flush, and no later one; a reply endpoint whose peer has closed fails none. */
WEFT_API weft_status_t weft_worker_flush(weft_worker_t* worker, unsigned flags, weft_completion_t* completion);

/* Operations after the fence take effect at the target only after those before it on the same endpoint. The call does
 * not wait; where it takes waiting, later operations get back-pressure. */
WEFT_API weft_status_t weft_endpoint_fence(weft_endpoint_t* endpoint, unsigned flags);
WEFT_API weft_status_t weft_worker_fence(weft_worker_t* worker, unsigned flags);

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

/* Last, as they build on all of the above. */
#include <weft/gpu.h>
#include <weft/tag.h>

#endif
