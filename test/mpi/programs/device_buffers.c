/* Puts and gets between ranks under each kind of synchronisation. The arguments say where the local buffer and the
 * window lie: "host" or "cuda". */
#include <cuda.h>

#include "check.h"
#include "epochs.h"

enum { kLargest = (3 << 20) + 3 };

static const int kSizes[] = {1, 8, 129, 4096, 32769, 100000, kLargest};

static unsigned char draft[kLargest + 2];

static unsigned char* allocate(const char* type) {
  if (strcmp(type, "host") == 0) return zeroed(sizeof draft);
  CUdeviceptr address = 0;
  CHECK_EQUAL(cuMemAlloc(&address, sizeof draft), CUDA_SUCCESS);
  return (unsigned char*)address; /* NOLINT(performance-no-int-to-ptr) */
}

static void copy(void* to, const void* from, size_t size) {
  CHECK_EQUAL(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, size), CUDA_SUCCESS);
  CHECK_EQUAL(cuStreamSynchronize(NULL), CUDA_SUCCESS);
}

static void clear(unsigned char* bytes, size_t size) {
  memset(draft, 0, size);
  copy(bytes, draft, size);
}

static void put_then_get(MPI_Win window, unsigned char* exposed, unsigned char* local, int kind, int size) {
  static size_t round;
  round += (size_t)ranks;

  clear(exposed, size + 2);
  fill(draft, size, round + rank);
  copy(local, draft, size);
  begin(window, kind, right, left);
  MPI_Put(local, size, MPI_BYTE, right, 1, size, MPI_BYTE, window);
  end(window, kind, right);
  copy(draft, exposed, size + 2);
  CHECK_FILLED(draft + 1, size, round + left);
  CHECK_EQUAL(draft[0] + draft[size + 1], 0);

  clear(local, size);
  begin(window, kind, right, left);
  MPI_Get(local, size, MPI_BYTE, right, 1, size, MPI_BYTE, window);
  end(window, kind, right);
  copy(draft, local, size);
  CHECK_FILLED(draft, size, round + rank);
}

int main(int argc, char** argv) {
  start(MPI_THREAD_SINGLE);
  CHECK_EQUAL(argc, 3);
  CUcontext context = NULL;
  CHECK_EQUAL(cuInit(0), CUDA_SUCCESS);
  CHECK_EQUAL(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
  CHECK_EQUAL(cuCtxPushCurrent(context), CUDA_SUCCESS);

  unsigned char* local = allocate(argv[1]);
  unsigned char* exposed = allocate(argv[2]);
  MPI_Win window;
  MPI_Win_create(exposed, sizeof draft, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  for (int kind = 0; kind < kEpochKinds; ++kind) {
    for (size_t i = 0; i < COUNT(kSizes); ++i) put_then_get(window, exposed, local, kind, kSizes[i]);
  }
  MPI_Win_free(&window);
  return finish();
}
