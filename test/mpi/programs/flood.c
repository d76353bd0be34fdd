/* Every rank floods every other with messages that no receive waits for. They must arrive whole and in order. */
#define _POSIX_C_SOURCE 200809L
#include <time.h>

#include "check.h"

/* In all, more than the 16 bits in which Open MPI numbers the messages to one peer. */
enum { kRounds = 2, kMessages = 35000, kLargest = 100000 };

static int size_of(int message) {
  return message % 1000 == 999 ? kLargest : message % 100 == 99 ? 3000 : message % 300;
}

static void flood(const unsigned char* source, MPI_Request* requests, unsigned char* incoming) {
  /* Rank 0 starts late, so the others run out of room however fast the machine is. */
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) nanosleep(&(struct timespec){0, 200000000}, NULL);

  int count = 0;
  for (int message = 0; message < kMessages; ++message) {
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer == rank) continue;
      MPI_Isend(source + message, size_of(message), MPI_BYTE, peer, message % 32768, MPI_COMM_WORLD,
                &requests[count++]);
    }
  }
  for (int peer = 0; peer < ranks; ++peer) {
    for (int message = 0; peer != rank && message < kMessages; ++message) {
      MPI_Status status;
      int received = 0;
      MPI_Recv(incoming, kLargest, MPI_BYTE, peer, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
      MPI_Get_count(&status, MPI_BYTE, &received);
      CHECK_EQUAL(status.MPI_TAG, message % 32768);
      CHECK_EQUAL(received, size_of(message));
      CHECK_EQUAL(memcmp(incoming, source + message, received), 0);
    }
  }
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

int main(void) {
  start(MPI_THREAD_SINGLE);
  static unsigned char source[kMessages + kLargest], incoming[kLargest];
  fill(source, sizeof source, 0);
  MPI_Request* requests = zeroed(sizeof(MPI_Request) * kMessages * ranks);
  for (int round = 0; round < kRounds; ++round) flood(source, requests, incoming);
  free(requests);
  return finish();
}
