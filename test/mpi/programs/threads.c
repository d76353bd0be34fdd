/* 32 threads on each rank put, flush, fetch and exchange messages at once. With the argument "lone-flush", a flush
 * overlaps no other thread's access, for an MPI whose own flush cannot bear that. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>

#include "window.h"

enum { kThreads = 32, kRounds = 12, kBurst = 50, kSlot = 40000, kCounter = kThreads * kSlot };

static const int kSizes[] = {8, 200, 5000, kSlot};

static Window window;
static int flushes_alone;
static pthread_rwlock_t turn = PTHREAD_RWLOCK_INITIALIZER; /* Held around accesses, and shared among them. */

static void begin_accesses(void) { pthread_rwlock_rdlock(&turn); }

static void flush_accesses(void) {
  pthread_rwlock_unlock(&turn);
  if (flushes_alone) pthread_rwlock_wrlock(&turn);
  MPI_Win_flush(right, window.handle);
  if (flushes_alone) pthread_rwlock_unlock(&turn);
}

static size_t seed_of(int thread, int round, int origin) { return (thread * kRounds + round) * ranks + origin; }

static void exchange_messages(int thread, unsigned char* outgoing, unsigned char* incoming) {
  for (int round = 0; round < (int)COUNT(kSizes); ++round) {
    const int size = kSizes[(thread + round) % COUNT(kSizes)];
    fill(outgoing, size, seed_of(thread, round, rank));
    MPI_Sendrecv(outgoing, size, MPI_BYTE, right, thread, incoming, size, MPI_BYTE, left, thread, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_FILLED(incoming, size, seed_of(thread, round, left));
  }
}

/* A burst of small puts, then one large one. Each thread's own flush must cover them, whatever the others post. */
static void put_and_read_back(int thread, unsigned char* outgoing, unsigned char* incoming) {
  const MPI_Aint slot = at(&window, right, (size_t)thread * kSlot);
  for (int round = 0; round < kRounds; ++round) {
    const int small = 8 * kBurst;
    fill(outgoing, kSlot, seed_of(thread, round, rank));
    begin_accesses();
    for (int i = 0; i < small; i += 8) MPI_Put(outgoing + i, 8, MPI_BYTE, right, slot + i, 8, MPI_BYTE, window.handle);
    MPI_Put(outgoing + small, kSlot - small, MPI_BYTE, right, slot + small, kSlot - small, MPI_BYTE, window.handle);
    flush_accesses();
    begin_accesses();
    MPI_Get(incoming, kSlot, MPI_BYTE, right, slot, kSlot, MPI_BYTE, window.handle);
    flush_accesses();
    CHECK_FILLED(incoming, kSlot, seed_of(thread, round, rank));
  }
}

static void* work(void* argument) {
  const int thread = (int)(intptr_t)argument;
  unsigned char* outgoing = zeroed(kSlot);
  unsigned char* incoming = zeroed(kSlot);
  put_and_read_back(thread, outgoing, incoming);
  int64_t old = 0;
  begin_accesses();
  MPI_Fetch_and_op(&(int64_t){1}, &old, MPI_INT64_T, right, at(&window, right, kCounter), MPI_SUM, window.handle);
  flush_accesses();
  exchange_messages(thread, outgoing, incoming);
  free(outgoing);
  free(incoming);
  return NULL;
}

int main(int argc, char** argv) {
  flushes_alone = argc > 1 && strcmp(argv[1], "lone-flush") == 0;
  start(MPI_THREAD_MULTIPLE);
  window = open_window("create", kCounter + sizeof(int64_t));
  MPI_Win_lock_all(0, window.handle);
  pthread_t threads[kThreads];
  for (intptr_t i = 0; i < kThreads; ++i) CHECK_EQUAL(pthread_create(&threads[i], NULL, work, (void*)i), 0);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  settle(&window);

  for (int i = 0; i < kThreads; ++i) CHECK_FILLED(window.bytes + i * kSlot, kSlot, seed_of(i, kRounds - 1, left));
  CHECK_EQUAL(*(int64_t*)(window.bytes + kCounter), kThreads);
  MPI_Win_unlock_all(window.handle);
  close_window(&window);
  return finish();
}
