/* Rank 0 sends one message to rank 1, and nobody else speaks. With an argument, the rank that it names is then killed,
 * while the other of the two waits for it. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>

#include "check.h"

int main(int argc, char** argv) {
  start(MPI_THREAD_SINGLE);
  int value = rank == 0 ? 42 : 0;
  if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank <= 1) CHECK_EQUAL(value, 42);

  if (argc > 1) {
    const int victim = atoi(argv[1]);
    if (rank == victim) raise(SIGKILL);
    MPI_Recv(&value, 1, MPI_INT, victim, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  return finish();
}
