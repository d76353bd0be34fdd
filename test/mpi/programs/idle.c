/* Polls for a message that never comes, and tells how often it gave its core away meanwhile. */
#include "yields.h"

int main(void) {
  start(MPI_THREAD_SINGLE);
  yields = 0;
  for (int poll = 0, has_come = 0; poll < 20000; ++poll) {
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
  }
  printf("it yielded %ld times\n", yields);
  return finish();
}
