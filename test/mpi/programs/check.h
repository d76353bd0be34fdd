/* What the self-checking MPI programs share. They use standard MPI only, so that any implementation can run them. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(misc-definitions-in-headers): each program is one file */
static int rank, ranks;
static int left, right; /* The neighbours in a ring. */
/* NOLINTEND(misc-definitions-in-headers) */

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

#define CHECK_EQUAL(actual, expected) check_equal((long long)(actual), (long long)(expected), #actual, __LINE__)

static inline void check_equal(long long actual, long long expected, const char* what, int line) {
  if (actual == expected) return;
  fprintf(stderr, "rank %d, line %d: %s is %lld, not %lld\n", rank, line, what, actual, expected);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static inline void* zeroed(size_t size) {
  void* memory = calloc(size + 1, 1);
  if (memory == NULL) abort();
  return memory;
}

/* Depends on every bit of the offset, so that a fragment in the wrong place shows. */
static inline unsigned char pattern(size_t seed, size_t offset) {
  return (unsigned char)(((seed * 7919 + offset + 1) * UINT64_C(0x9e3779b97f4a7c15)) >> 56);
}

static inline void fill(unsigned char* bytes, size_t size, size_t seed) {
  for (size_t i = 0; i < size; ++i) bytes[i] = pattern(seed, i);
}

static inline size_t matching_bytes(const unsigned char* bytes, size_t size, size_t seed) {
  size_t i = 0;
  while (i < size && bytes[i] == pattern(seed, i)) ++i;
  return i;
}

#define CHECK_FILLED(bytes, size, seed) CHECK_EQUAL(matching_bytes(bytes, size, seed), size)

static inline void start(int thread_level) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, thread_level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK_EQUAL(provided >= thread_level, 1);
  left = (rank + ranks - 1) % ranks;
  right = (rank + 1) % ranks;
}

/* The tests want this line from every rank. */
static inline int finish(void) {
  MPI_Finalize();
  printf("rank %d passed\n", rank);
  return 0;
}

#endif
