/* Messages whose layouts have gaps: at the sender, at the receiver, and at both. */
#include "check.h"

enum { kBlock = 3, kMostBlocks = 50000, kGap = -1 };

/* Blocks of three ints, `stride` ints apart. With a stride of three there is no gap. */
static MPI_Datatype layout(int blocks, int stride) {
  MPI_Datatype type;
  MPI_Type_vector(blocks, kBlock, stride, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

static int value_at(int index, int stride, int sender) {
  return index % stride < kBlock ? (index / stride * kBlock + index % stride) * ranks + sender : kGap;
}

static void exchange(int blocks, int send_stride, int receive_stride) {
  int* outgoing = zeroed(sizeof(int) * blocks * send_stride);
  int* incoming = zeroed(sizeof(int) * blocks * receive_stride);
  for (int i = 0; i < blocks * send_stride; ++i) outgoing[i] = value_at(i, send_stride, rank);
  for (int i = 0; i < blocks * receive_stride; ++i) incoming[i] = kGap;

  MPI_Datatype sent = layout(blocks, send_stride);
  MPI_Datatype received = layout(blocks, receive_stride);
  MPI_Sendrecv(outgoing, 1, sent, right, 0, incoming, 1, received, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < blocks * receive_stride; ++i) CHECK_EQUAL(incoming[i], value_at(i, receive_stride, left));

  MPI_Type_free(&sent);
  MPI_Type_free(&received);
  free(outgoing);
  free(incoming);
}

static void exchange_every_pairing(int blocks) {
  exchange(blocks, 5, kBlock);
  exchange(blocks, kBlock, 4);
  exchange(blocks, 5, 4);
}

int main(void) {
  start(MPI_THREAD_SINGLE);
  for (int blocks = 1; blocks < 50; ++blocks) exchange_every_pairing(blocks);
  for (int bytes = 1024; bytes <= 64 << 10; bytes *= 2) {
    const int at_limit = bytes / (kBlock * (int)sizeof(int));
    for (int blocks = at_limit - 11; blocks <= at_limit + 1; ++blocks) exchange_every_pairing(blocks);
  }
  exchange_every_pairing(kMostBlocks);
  return finish();
}
