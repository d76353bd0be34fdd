/* Long messages between the same two buffers, and then a window over a third. */
#include "check.h"

enum { kRounds = 10, kSize = 1 << 20 };

int main(void) {
  start(MPI_THREAD_SINGLE);
  unsigned char* outgoing = malloc(kSize);
  unsigned char* incoming = malloc(kSize);
  unsigned char* exposed = malloc(kSize);
  for (int round = 0; round < kRounds; ++round) {
    fill(outgoing, kSize, round * ranks + rank);
    MPI_Sendrecv(outgoing, kSize, MPI_BYTE, right, 0, incoming, kSize, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_FILLED(incoming, kSize, round * ranks + left);
  }
  MPI_Win window;
  MPI_Win_create(exposed, kSize, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_free(&window);
  free(outgoing);
  free(incoming);
  free(exposed);
  return finish();
}
