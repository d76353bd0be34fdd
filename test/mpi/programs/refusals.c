/* Rank 0 sends long messages to rank 1, while what the argument names is refused: "registration", "key", "buffer",
 * "address" or "send". With "window", it writes into rank 1's window instead.
 * Linked with -rdynamic, it stands between the BTL and what that calls. Weft's types are opaque here. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "window.h"

enum { kSize = 1 << 20, kRounds = 3 };

static const char* refused = "";
static int refusals;
static __thread int lacks_object;

static int refuses(const char* what) { return strcmp(refused, what) == 0 && ++refusals; }

#define REAL(library, function) ((__typeof__(&(function)))dlsym(dlopen(library, RTLD_NOW | RTLD_NOLOAD), #function))

int weft_memory_register(void* context, void* address, size_t length, const void* params, void* memory) {
  return REAL("libweft.so.1", weft_memory_register)(refuses("registration") ? NULL : context, address, length, params,
                                                    memory);
}

int weft_rkey_unpack(void* endpoint, const void* packed, size_t length, void* rkey) {
  return REAL("libweft.so.1", weft_rkey_unpack)(endpoint, packed, refuses("key") ? 1 : length, rkey);
}

int weft_address_worker_id(const void* address, size_t length, void* id) {
  return REAL("libweft.so.1", weft_address_worker_id)(address, refuses("address") ? 1 : length, id);
}

int weft_am_bcopy(void* endpoint, unsigned id, void* pack, void* arg, size_t length, unsigned flags) {
  return REAL("libweft.so.1", weft_am_bcopy)(refuses("send") ? NULL : endpoint, id, pack, arg, length, flags);
}

/* new (std::nothrow) Object. While `lacks_object` is set, the BTL's next one fails. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming) */
void* _ZnwmRKSt9nothrow_t(size_t size, const void* nothrow) {
  Dl_info caller;
  if (lacks_object && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "mca_btl_weft")) {
    lacks_object = 0;
    return NULL;
  }
  return REAL("libstdc++.so.6", _ZnwmRKSt9nothrow_t)(size, nothrow);
}

/* new (std::nothrow) std::byte[size]. It fails only once, so that the message can go on. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming) */
void* _ZnamRKSt9nothrow_t(size_t size, const void* nothrow) {
  if (refusals == 0 && refuses("buffer")) return NULL;
  return REAL("libstdc++.so.6", _ZnamRKSt9nothrow_t)(size, nothrow);
}

/* The BTL turns down a put for want of memory, and a compare-and-swap for its odd address. Open MPI must do both. */
static int use_window(void) {
  const int64_t zero = 0, first = 5, second = 7;
  int64_t old = 0;
  Window window = open_window("create", 2 * sizeof old);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window.handle);
  if (rank == 0) {
    lacks_object = 1;
    MPI_Put(&first, 1, MPI_INT64_T, 1, 1, 1, MPI_INT64_T, window.handle);
    MPI_Win_flush(1, window.handle);
    CHECK_EQUAL(lacks_object, 0);
    MPI_Compare_and_swap(&second, &first, &old, MPI_INT64_T, 1, 1, window.handle);
  }
  settle(&window);
  CHECK_EQUAL(old, rank == 0 ? first : zero);
  CHECK_EQUAL(memcmp(window.bytes + 1, rank == 1 ? &second : &zero, sizeof old), 0);
  MPI_Win_unlock_all(window.handle);
  close_window(&window);
  return finish();
}

int main(int argc, char** argv) {
  if (argc != 2) return EXIT_FAILURE;
  refused = argv[1];
  start(MPI_THREAD_SINGLE);
  if (strcmp(refused, "window") == 0) return use_window();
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
