/* Each kind of synchronisation of a window. */
#ifndef EPOCHS_H
#define EPOCHS_H

#include <mpi.h>

enum { kFence, kPostStart, kLockExclusive, kLockShared, kLockAll, kEpochKinds };

static inline MPI_Group group_of(int member) {
  MPI_Group world, group;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 1, &member, &group);
  MPI_Group_free(&world);
  return group;
}

/* Opens an epoch in which this rank reaches `target` and is reached by `origin`. */
static inline void begin(MPI_Win window, int kind, int target, int origin) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (kind == kFence) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
  } else if (kind == kPostStart) {
    MPI_Group origins = group_of(origin), targets = group_of(target);
    MPI_Win_post(origins, 0, window);
    MPI_Win_start(targets, 0, window);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
  } else if (kind == kLockAll) {
    MPI_Win_lock_all(0, window);
  } else {
    MPI_Win_lock(kind == kLockShared ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window);
  }
}

static inline void end(MPI_Win window, int kind, int target) {
  if (kind == kFence) {
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  } else if (kind == kPostStart) {
    MPI_Win_complete(window);
    MPI_Win_wait(window);
  } else {
    if (kind == kLockAll) {
      MPI_Win_unlock_all(window);
    } else {
      MPI_Win_unlock(target, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

#endif
