/* Puts under way in more regions at once than a rank caches keys for, while regions come and go. */
#include "window.h"

enum { kWindows = 5, kRegions = 60, kSize = 16, kSpacing = 3 * 4096, kRounds = 2 };

static size_t seed_of(int round, int window, int region, int origin) {
  return ((round * kWindows + window) * kRegions + region) * ranks + origin;
}

int main(void) {
  start(MPI_THREAD_SINGLE);
  /* Open MPI merges regions that share a page, and takes 64 to a window. */
  static unsigned char targets[kWindows][kRegions][kSpacing], sources[kWindows][kRegions][kSize];
  MPI_Aint mine = 0, theirs = 0;
  MPI_Get_address(targets, &mine);
  MPI_Sendrecv(&mine, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Win windows[kWindows];
  for (int w = 0; w < kWindows; ++w) MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &windows[w]);

  for (int round = 0; round < kRounds; ++round) {
    for (int w = 0; w < kWindows; ++w) {
      for (int r = 0; r < kRegions; ++r) MPI_Win_attach(windows[w], targets[w][r], kSize);
      MPI_Win_fence(0, windows[w]);
    }
    for (int r = 0; r < kRegions; ++r) {
      for (int w = 0; w < kWindows; ++w) {
        fill(sources[w][r], kSize, seed_of(round, w, r, rank));
        const MPI_Aint where = theirs + (MPI_Aint)(w * kRegions + r) * kSpacing;
        MPI_Put(sources[w][r], kSize, MPI_BYTE, right, where, kSize, MPI_BYTE, windows[w]);
      }
    }
    for (int w = 0; w < kWindows; ++w) {
      MPI_Win_fence(0, windows[w]);
      for (int r = 0; r < kRegions; ++r) {
        CHECK_FILLED(targets[w][r], kSize, seed_of(round, w, r, left));
        MPI_Win_detach(windows[w], targets[w][r]);
      }
    }
  }
  for (int w = 0; w < kWindows; ++w) MPI_Win_free(&windows[w]);
  return finish();
}
