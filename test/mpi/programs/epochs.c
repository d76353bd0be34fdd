/* Puts and gets under each kind of synchronisation, on the kind of window that the argument names. */
#include "epochs.h"

#include "window.h"

enum { kLargest = (1 << 20) + 3, kIncrements = 100 };

static const int kSizes[] = {1, 8, 127, 128, 129, 4096, 16385, 32769, 100000, kLargest};

static Window window;
static unsigned char local[kLargest];

static void put_then_get(int kind, int size, int target, int origin) {
  static size_t round;
  round += (size_t)ranks;
  const unsigned char beyond = window.bytes[1 + size];

  fill(local, size, round + rank);
  begin(window.handle, kind, target, origin);
  MPI_Put(local, size, MPI_BYTE, target, at(&window, target, 1), size, MPI_BYTE, window.handle);
  end(window.handle, kind, target);
  CHECK_FILLED(window.bytes + 1, size, round + origin);
  CHECK_EQUAL(window.bytes[0], 0);
  CHECK_EQUAL(window.bytes[1 + size], beyond);

  memset(local, 0, size);
  begin(window.handle, kind, target, origin);
  MPI_Get(local, size, MPI_BYTE, target, at(&window, target, 1), size, MPI_BYTE, window.handle);
  end(window.handle, kind, target);
  CHECK_FILLED(local, size, round + rank);
}

/* With requests, into every other byte of the target. */
static void scatter_then_gather(void) {
  enum { kCount = 500 };
  MPI_Datatype spread;
  MPI_Type_vector(kCount, 1, 2, MPI_BYTE, &spread);
  MPI_Type_commit(&spread);
  MPI_Request request;

  begin(window.handle, kLockAll, right, left);
  fill(local, kCount, rank);
  MPI_Rput(local, kCount, MPI_BYTE, right, at(&window, right, 0), 1, spread, window.handle, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  memset(local, 0, kCount);
  settle(&window);
  for (size_t i = 0; i < kCount; ++i) CHECK_EQUAL(window.bytes[2 * i], pattern(left, i));
  MPI_Rget(local, kCount, MPI_BYTE, right, at(&window, right, 0), 1, spread, window.handle, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_FILLED(local, kCount, rank);
  end(window.handle, kLockAll, right);
  MPI_Type_free(&spread);
}

/* An increment is lost if a lock is released before its put has arrived. */
static void increment_under_lock(void) {
  int value = 0;
  memcpy(window.bytes, &value, sizeof value);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kIncrements; ++i) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle);
    MPI_Get(&value, 1, MPI_INT, 0, at(&window, 0, 0), 1, MPI_INT, window.handle);
    MPI_Win_flush(0, window.handle);
    ++value;
    MPI_Put(&value, 1, MPI_INT, 0, at(&window, 0, 0), 1, MPI_INT, window.handle);
    MPI_Win_unlock(0, window.handle);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  memcpy(&value, window.bytes, sizeof value);
  if (rank == 0) CHECK_EQUAL(value, kIncrements * ranks);
}

int main(int argc, char** argv) {
  start(MPI_THREAD_SINGLE);
  CHECK_EQUAL(argc, 2);
  window = open_window(argv[1], kLargest + 2);
  for (int kind = 0; kind < kEpochKinds; ++kind) {
    for (size_t i = 0; i < COUNT(kSizes); ++i) put_then_get(kind, kSizes[i], right, left);
    put_then_get(kind, 1000, rank, rank);
  }
  scatter_then_gather();
  increment_under_lock();
  close_window(&window);
  return finish();
}
