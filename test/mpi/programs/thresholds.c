/* Rank 0 accumulates 32 integers and then 33 into rank 1's window, and puts one byte less than 32 KiB and then 32 KiB.
 */
#include "window.h"

enum { kWords = 32, kBytes = 32 << 10, kFirstByte = 1024 };

int main(void) {
  start(MPI_THREAD_SINGLE);
  static unsigned char bytes[kBytes];
  int64_t ones[kWords + 1];
  fill(bytes, kBytes, 1);
  for (size_t i = 0; i < COUNT(ones); ++i) ones[i] = 1;
  Window window = open_window("create", kFirstByte + kBytes);

  MPI_Win_fence(0, window.handle);
  for (int more = 0; more < 2; ++more) {
    const int words = kWords + more, size = kBytes - 1 + more;
    if (rank == 0) {
      MPI_Accumulate(ones, words, MPI_INT64_T, 1, 0, words, MPI_INT64_T, MPI_SUM, window.handle);
      MPI_Put(bytes, size, MPI_BYTE, 1, kFirstByte, size, MPI_BYTE, window.handle);
    }
    MPI_Win_fence(0, window.handle);
  }
  if (rank == 1) {
    for (int i = 0; i <= kWords; ++i) CHECK_EQUAL(((int64_t*)window.bytes)[i], i < kWords ? 2 : 1);
    CHECK_FILLED(window.bytes + kFirstByte, kBytes, 1);
  }
  close_window(&window);
  return finish();
}
