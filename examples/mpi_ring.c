/* A plain MPI program, which knows nothing of Weft: ranks pass blocks round a ring, and check every word.
 * Build with: mpicc mpi_ring.c
 * Run with:   weft_run mpirun -n 2 --mca btl self,weft ./a.out */
#include <mpi.h>
#include <stdio.h>

enum { kMostWords = 1 << 18, kRounds = 100 };

static int outgoing[kMostWords];
static int incoming[kMostWords];

/* Every rank sends to the next and receives from the one before. Returns how many words arrived wrong. */
static int pass_block(int rank, int ranks, int words, int round) {
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  int wrong = 0;
  for (int i = 0; i < words; ++i) outgoing[i] = rank + round + i;
  MPI_Sendrecv(outgoing, words, MPI_INT, next, 0, incoming, words, MPI_INT, previous, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  for (int i = 0; i < words; ++i) wrong += incoming[i] != previous + round + i;
  return wrong;
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  int wrong = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  for (int words = 1; words <= kMostWords && wrong == 0; words *= 64) {
    for (int round = 0; round < kRounds; ++round) wrong += pass_block(rank, ranks, words, round);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank != 0) continue;
    printf("%d ranks passed %d blocks of %zu bytes each: %d wrong words\n", ranks, kRounds, words * sizeof(int), wrong);
  }

  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
