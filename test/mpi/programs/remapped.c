/* Long messages from read-only memory, between buffers that get new pages at the same address every time. */
#define _DEFAULT_SOURCE
#include <sys/mman.h>

#include "check.h"

/* More rounds than a peer caches keys. */
enum { kRounds = 300, kSize = 160 << 10 };

static unsigned char* map_at(void* address) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address != NULL ? MAP_FIXED : 0);
  void* pages = mmap(address, kSize, PROT_READ | PROT_WRITE, flags, -1, 0);
  CHECK_EQUAL(pages != MAP_FAILED, 1);
  return pages;
}

int main(void) {
  start(MPI_THREAD_SINGLE);
  unsigned char* outgoing = NULL;
  unsigned char* incoming = NULL;
  for (int round = 0; round < kRounds; ++round) {
    outgoing = map_at(outgoing);
    incoming = map_at(incoming);
    fill(outgoing, kSize, round * ranks + rank);
    CHECK_EQUAL(mprotect(outgoing, kSize, PROT_READ), 0);
    MPI_Sendrecv(outgoing, kSize, MPI_BYTE, right, 0, incoming, kSize, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_FILLED(incoming, kSize, round * ranks + left);
  }
  return finish();
}
