/* Two ranks speak. Rank 0 then finalizes and exits, while rank 1 goes on calling MPI until after it has gone. That
 * takes an MPI_Finalize which does not wait for the others. */
#define _POSIX_C_SOURCE 200809L
#include <unistd.h>

#include "check.h"

static void poll_for_nothing(void) {
  int arrived = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
  CHECK_EQUAL(arrived, 0);
}

int main(void) {
  start(MPI_THREAD_SINGLE);
  const int mine = getpid();
  int theirs = 0;
  MPI_Sendrecv(&mine, 1, MPI_INT, right, 0, &theirs, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) {
    char link[64]; /* It leads nowhere once the process has ended, even if its launcher has not collected it. */
    snprintf(link, sizeof link, "/proc/%d/exe", theirs);
    while (access(link, F_OK) == 0) poll_for_nothing();
    for (const double end = MPI_Wtime() + 0.2; MPI_Wtime() < end;) poll_for_nothing();
  }
  return finish();
}
