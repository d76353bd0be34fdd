/* Every rank issues 200,000 small gets before one fence, while it is the target of as many. */
#include "window.h"

enum { kGets = 200000, kSize = 8 };

int main(void) {
  start(MPI_THREAD_SINGLE);
  static unsigned char fetched[kGets * kSize];
  Window window = open_window("create", sizeof fetched);
  fill(window.bytes, sizeof fetched, rank);

  MPI_Win_fence(0, window.handle);
  for (size_t offset = 0; offset < sizeof fetched; offset += kSize) {
    MPI_Get(fetched + offset, kSize, MPI_BYTE, right, at(&window, right, offset), kSize, MPI_BYTE, window.handle);
  }
  MPI_Win_fence(0, window.handle);
  CHECK_FILLED(fetched, sizeof fetched, right);
  close_window(&window);
  return finish();
}
