/* Messages around a ring and to the rank itself, in every send mode, at sizes around every switch of protocol. */
#include "check.h"

enum { kLargest = 4 << 20, kGuard = 0x5a };

typedef int (*Send)(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

static unsigned char *outgoing, *incoming;

static void exchange(Send send, int size, int to, int from) {
  static size_t round;
  round += (size_t)ranks;
  fill(outgoing, size, round + rank);
  incoming[size] = kGuard;

  MPI_Request request;
  MPI_Status status;
  int received = 0;
  send(outgoing, size, MPI_BYTE, to, 0, MPI_COMM_WORLD, &request);
  MPI_Recv(incoming, size + 1, MPI_BYTE, from, 0, MPI_COMM_WORLD, &status);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Get_count(&status, MPI_BYTE, &received);
  CHECK_EQUAL(received, size);
  CHECK_FILLED(incoming, size, round + from);
  CHECK_EQUAL(incoming[size], kGuard);
}

static void exchange_in_every_mode(int size) {
  exchange(MPI_Issend, size, right, left);
  exchange(MPI_Ibsend, size, right, left);
  exchange(MPI_Isend, size, rank, rank);
}

int main(void) {
  start(MPI_THREAD_SINGLE);
  outgoing = (unsigned char*)zeroed(kLargest + 2) + 1; /* At an odd address. */
  incoming = (unsigned char*)zeroed(kLargest + 4) + 3;
  /* A rank can be a lap of the ring ahead of the one that it sends to. */
  const int buffered = (ranks + 1) * (kLargest + 1 + MPI_BSEND_OVERHEAD);
  MPI_Buffer_attach(zeroed(buffered), buffered);

  for (int size = 0; size < 600; ++size) exchange(MPI_Isend, size, right, left);
  /* Limits are powers of two, less the headers of MPI and of the transport. */
  for (int power = 1024; power <= 64 << 10; power *= 2) {
    for (int size = power - 136; size <= power + 8; ++size) exchange(MPI_Isend, size, right, left);
  }
  exchange_in_every_mode(0);
  for (int power = 2; power <= kLargest; power *= 2) {
    for (int size = power - 1; size <= power + 1; ++size) exchange(MPI_Isend, size, right, left);
    exchange_in_every_mode(power + 1);
  }
  return finish();
}
