/* A stand-in for the CUDA driver, for machines without a GPU. It is stricter than a real one:
 *
 *   - Device memory faults when the CPU touches it. Other processes reach it by IPC handles.
 *   - Work on a stream is done as late as it may be: only when an event or a wait asks for it, and never at once.
 *   - A call without the right current context fails, and so does a range that leaves its allocation.
 *
 * It does not run PTX: it takes any kernel for Weft's atomic.
 *
 * STAND_IN_DEVICES says how many GPUs it has (2), and STAND_IN_FAIL=cuMemcpyAsync:700 is a call to stand_in_fail.
 */
#pragma once

extern "C" {

// After `good_calls` more, every call of the function gives that CUresult. Zero ends it. Names have no _v2.
void stand_in_fail(const char* function, int error, int good_calls);

// How often the function has been called in this process.
long stand_in_calls(const char* function);

// While it is held, only a wait gets work done.
void stand_in_hold(bool is_held);

// Copies and kernels that have been asked for, and not done.
long stand_in_unfinished();

// Copies on streams that a real driver would have blocked for, as their host memory was not pinned.
long stand_in_pageable_copies();

// A dma-buf of its own holds no data, but the address at which a device finds the bytes.
}
