/* Ranks 0 and 1 move to one core behind the launcher's back and play ping-pong. Each must hand the core over rather
 * than spin until the scheduler takes it, which costs a millisecond or more of CPU time however loaded the machine.
 * The dearest round is left out: a rank is charged for the time that a host stops its virtual CPU. */
#define _GNU_SOURCE
#include <sched.h>
#include <time.h>

#include "check.h"

enum { kRounds = 300, kMostCpuMicrosecondsPerRound = 300 };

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

  clock_t total = 0;
  clock_t dearest = 0;
  for (int round = 0, ball = 0; round < kRounds; ++round) {
    const clock_t begun = clock();
    if (rank == 0) MPI_Send(&round, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&ball, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(ball, round);
    if (rank == 1) MPI_Send(&ball, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    const clock_t cost = clock() - begun;
    total += cost;
    if (cost > dearest) dearest = cost;
  }
  const double spent = (double)(total - dearest) * 1e6 / CLOCKS_PER_SEC / (kRounds - 1);
  printf("%.1f us of CPU time a round, and %ld us in the dearest\n", spent, (long)dearest);
  CHECK_EQUAL(spent < kMostCpuMicrosecondsPerRound, 1);
  return finish();
}
