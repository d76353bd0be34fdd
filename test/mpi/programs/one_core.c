/* Ranks 0 and 1 move to one core behind the launcher's back and play ping-pong. Each must hand the core over rather
 * than spin until the scheduler takes it. How soon the other then runs is up to the kernel, so this counts, and leaves
 * the time to bench/run. */
#include "yields.h"

enum { kRounds = 300 };

int main(void) {
  start(MPI_THREAD_SINGLE);
  int core = sched_getcpu();
  MPI_Bcast(&core, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (rank > 1) return finish();
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  CHECK_EQUAL(sched_setaffinity(0, sizeof cores, &cores), 0);
  MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 0, NULL, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

  int handed_over = 0;
  for (int round = 0, ball = 0; round < kRounds; ++round) {
    yields = 0;
    if (rank == 0) MPI_Send(&round, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&ball, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(ball, round);
    if (rank == 1) MPI_Send(&ball, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    handed_over += yields != 0;
  }
  printf("it yielded in %d of %d rounds\n", handed_over, kRounds);
  CHECK_EQUAL(handed_over >= kRounds / 2, 1); /* a tick may come first */
  return finish();
}
