/* Once every rank has heard from every other, rank 0 runs a command that should cut the network. The ranks then wait
 * ("idle") or go on sending ("busy"), so only a failure can end the job. Usage: cut_off idle|busy COMMAND */
#include "check.h"

enum { kSize = 256 << 10 };

int main(int argc, char** argv) {
  start(MPI_THREAD_SINGLE);
  CHECK_EQUAL(argc, 3);
  unsigned char* out = zeroed((size_t)kSize * ranks);
  unsigned char* in = zeroed((size_t)kSize * ranks);
  MPI_Alltoall(out, kSize, MPI_BYTE, in, kSize, MPI_BYTE, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  /* NOLINTNEXTLINE(bugprone-command-processor): running it is the point */
  if (rank == 0) CHECK_EQUAL(system(argv[2]), 0);

  if (strcmp(argv[1], "idle") == 0) MPI_Recv(in, 1, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  while (1) MPI_Alltoall(out, kSize, MPI_BYTE, in, kSize, MPI_BYTE, MPI_COMM_WORLD);
}
