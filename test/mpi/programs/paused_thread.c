/* One thread gets and flushes, while another is paused in the middle of its own gets. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "window.h"

/* Open MPI counts short gets in another way. */
enum { kSize = 40000, kPausedGets = 20, kPauseMicroseconds = 30000 };

static Window window;
static int has_ended;
static __thread int is_slow;

/* Stands before the C library's. The scheduler could pause a thread here too, but too seldom for a test. */
int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  static __thread int (*real)(pthread_mutex_t*);
  if (real == NULL) real = (int (*)(pthread_mutex_t*))dlsym(RTLD_NEXT, "pthread_mutex_unlock");
  const int result = real(mutex);
  if (is_slow) usleep(kPauseMicroseconds);
  return result;
}

static void get(unsigned char* bytes) {
  MPI_Get(bytes, kSize, MPI_BYTE, right, at(&window, right, 0), kSize, MPI_BYTE, window.handle);
}

static void* get_slowly(void* slots) {
  is_slow = 1;
  for (int i = 0; i < kPausedGets; ++i) get((unsigned char*)slots + i * kSize);
  is_slow = 0;
  __atomic_store_n(&has_ended, 1, __ATOMIC_RELEASE);
  return NULL;
}

int main(void) {
  static unsigned char slots[kPausedGets * kSize], incoming[kSize];
  start(MPI_THREAD_MULTIPLE);
  window = open_window("create", kSize);
  fill(window.bytes, kSize, rank);
  MPI_Win_lock_all(0, window.handle);
  settle(&window);
  if (rank == 0) {
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, get_slowly, slots), 0);
    while (!__atomic_load_n(&has_ended, __ATOMIC_ACQUIRE)) {
      memset(incoming, 0, kSize);
      get(incoming);
      MPI_Win_flush(right, window.handle);
      CHECK_FILLED(incoming, kSize, right);
    }
    pthread_join(thread, NULL);
  }
  MPI_Win_unlock_all(window.handle);
  close_window(&window);
  return finish();
}
