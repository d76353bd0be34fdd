/* GPU memory. C99. weft.h includes this file.
 *
 * Every operation takes GPU memory on every endpoint, as its local buffers and as the registered range, with no call
 * from here. These rules hold:
 *   - Weft does not wait for the program's kernels and streams: a buffer must be ready when it is passed. After a
 *     completion, any stream may use it.
 *   - The pieces of one operation may mix host memory with that of one CUDA context. The calling thread needs no
 *     context, and keeps the one that it has.
 *   - A short send from GPU memory needs WEFT_ANY_BUFFER, and blocks for its copy.
 *   - Only a tagged receive's own completion tells that its data is in GPU memory: the sender's may come before.
 *   - Handlers, and pack and unpack callbacks, always get host memory.
 *   - An atomic on GPU memory is a kernel on the target's GPU, and atomic with that GPU's own.
 * Until the program or one of the calls that say so has started a GPU's driver, all memory is the host's.
 */
#ifndef WEFT_GPU_H
#define WEFT_GPU_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C */

typedef struct weft_gpu_attr {
  size_t size;
  weft_memory_type_t type; /* Of its own memory. */
  const char* name;        /* These two last as long as the context. */
  const char* bus_id;
  uint64_t memory; /* In bytes. */
} weft_gpu_attr_t;

/* Describes the GPU at `index`, from 0 until WEFT_ERR_NOT_FOUND; WEFT_ERR_NO_DEVICE says why there is none at all. It
 * starts the driver, as allocating GPU memory does, after which a forked child cannot use GPUs. */
WEFT_API weft_status_t weft_context_query_gpu(weft_context_t* context, size_t index, weft_gpu_attr_t* attr);

/* Tells what lies at an address, and unless `gpu` is null, on which GPU. */
WEFT_API weft_status_t weft_memory_detect(weft_context_t* context, const void* address, weft_memory_type_t* type,
                                          unsigned* gpu);

/* Copies between any two types of memory, and returns when the bytes are there. The ranges must not overlap. */
WEFT_API weft_status_t weft_memory_copy(weft_context_t* context, void* to, const void* from, size_t length);

/* How a worker has moved GPU memory, as initiator and as target. All but the last are totals since it was created. */
typedef struct weft_gpu_counters {
  size_t size;
  uint64_t direct_bytes;  /* Between GPU buffers, or by an RDMA device. */
  uint64_t staged_bytes;  /* Through host memory, counted as they enter or leave a GPU. */
  uint64_t staging_waits; /* Times that a transfer found all of WEFT_GPU_STAGING_BUFFERS in use. */
  uint64_t pinned_bytes;  /* Of staging buffers. */
} weft_gpu_counters_t;

WEFT_API weft_status_t weft_worker_gpu_counters(weft_worker_t* worker, weft_gpu_counters_t* counters);

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
