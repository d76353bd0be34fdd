/* A zeroed window of any kind, addressed by byte offsets. */
#ifndef WINDOW_H
#define WINDOW_H

#include "check.h"

typedef struct {
  MPI_Win handle;
  unsigned char* bytes;
  MPI_Aint* starts; /* The displacement of each rank's first byte. */
  int dynamic;
  int ours; /* Whether we allocated the bytes. */
} Window;

/* `kind` is "create", "allocate" or "dynamic". */
static inline Window open_window(const char* kind, size_t size) {
  Window window = {MPI_WIN_NULL, NULL, zeroed(sizeof(MPI_Aint) * ranks), strcmp(kind, "dynamic") == 0,
                   strcmp(kind, "allocate") != 0};
  if (window.ours) window.bytes = zeroed(size);
  MPI_Aint first = 0;
  if (window.dynamic) {
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
    MPI_Win_attach(window.handle, window.bytes, (MPI_Aint)size);
    MPI_Get_address(window.bytes, &first);
  } else if (window.ours) {
    CHECK_EQUAL(strcmp(kind, "create"), 0);
    MPI_Win_create(window.bytes, (MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
  } else {
    MPI_Win_allocate((MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.bytes, &window.handle);
    memset(window.bytes, 0, size);
  }
  MPI_Allgather(&first, 1, MPI_AINT, window.starts, 1, MPI_AINT, MPI_COMM_WORLD);
  return window;
}

static inline MPI_Aint at(const Window* window, int target, size_t offset) {
  return window->starts[target] + (MPI_Aint)offset;
}

static inline void close_window(Window* window) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (window->dynamic) MPI_Win_detach(window->handle, window->bytes);
  MPI_Win_free(&window->handle);
  if (window->ours) free(window->bytes);
  free(window->starts);
}

/* Within MPI_Win_lock_all: afterwards, each rank sees in its own bytes all that the others did before. */
static inline void settle(const Window* window) {
  MPI_Win_flush_all(window->handle);
  MPI_Win_sync(window->handle);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_sync(window->handle);
}

#endif
