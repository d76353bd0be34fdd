/* Rank 0 puts, gets and flushes while rank 1 stays out of MPI, with a message that it has not yet looked at. */
#include <sched.h>

#include "window.h"

enum { kSize = 1 << 20, kAway = kSize, kDone };

int main(void) {
  start(MPI_THREAD_SINGLE);
  static unsigned char local[kSize];
  Window window = open_window("create", kDone + 1);
  volatile unsigned char* own = window.bytes;
  int note = 0;

  if (rank == 0) {
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.handle);
    for (unsigned char away = 0; !away;) {
      MPI_Get(&away, 1, MPI_BYTE, 1, kAway, 1, MPI_BYTE, window.handle);
      MPI_Win_flush(1, window.handle);
    }
    MPI_Send(&note, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    fill(local, kSize, 1);
    MPI_Put(local, kSize, MPI_BYTE, 1, 0, kSize, MPI_BYTE, window.handle);
    MPI_Win_flush(1, window.handle);
    MPI_Put(&(unsigned char){1}, 1, MPI_BYTE, 1, kDone, 1, MPI_BYTE, window.handle);
    MPI_Win_unlock(1, window.handle);
  } else if (rank == 1) {
    own[kAway] = 1;
    while (!own[kDone]) sched_yield();
    __sync_synchronize();
    CHECK_FILLED(window.bytes, kSize, 1);
    MPI_Recv(&note, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  close_window(&window);
  return finish();
}
