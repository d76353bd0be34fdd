/* Rank 0 sends long messages to rank 1, while what the argument names is refused: "registration", "key" or "buffer".
 * Linked with -rdynamic, it stands between the BTL and what that calls. Weft's types are opaque here. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

enum { kSize = 1 << 20, kRounds = 3 };

static const char* refused = "";
static int refusals;

static int refuses(const char* what) { return strcmp(refused, what) == 0 && ++refusals; }

#define REAL(library, function) ((__typeof__(&(function)))dlsym(dlopen(library, RTLD_NOW | RTLD_NOLOAD), #function))

int weft_memory_register(void* context, void* address, size_t length, const void* params, void* memory) {
  return REAL("libweft.so.1", weft_memory_register)(refuses("registration") ? NULL : context, address, length, params,
                                                    memory);
}

int weft_rkey_unpack(void* endpoint, const void* packed, size_t length, void* rkey) {
  return REAL("libweft.so.1", weft_rkey_unpack)(endpoint, packed, refuses("key") ? 1 : length, rkey);
}

/* new (std::nothrow) std::byte[size]. It fails only once, so that the message can go on. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming) */
void* _ZnamRKSt9nothrow_t(size_t size, const void* nothrow) {
  if (refusals == 0 && refuses("buffer")) return NULL;
  return REAL("libstdc++.so.6", _ZnamRKSt9nothrow_t)(size, nothrow);
}

int main(int argc, char** argv) {
  start(MPI_THREAD_SINGLE);
  CHECK_EQUAL(argc, 2);
  refused = argv[1];
  unsigned char* bytes = zeroed(kSize);
  MPI_Datatype type = MPI_BYTE;
  int count = kSize;
  if (strcmp(refused, "buffer") == 0) { /* Only scattered data needs one. */
    MPI_Type_indexed(2, (int[]){kSize / 2, kSize / 2}, (int[]){kSize / 2, 0}, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    count = 1;
  }
  for (int round = 0; round < kRounds; ++round) {
    if (rank == 0) fill(bytes, kSize, round);
    if (rank == 0) MPI_Send(bytes, count, type, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(bytes, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_FILLED(bytes, kSize, round);
  }
  if (rank == 0) CHECK_EQUAL(refusals > 0, 1);
  free(bytes);
  return finish();
}
